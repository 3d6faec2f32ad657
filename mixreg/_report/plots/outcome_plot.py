"""The survival curve of an outcome in each component."""

from collections.abc import Mapping
from typing import Any

from ..._inference.latent.relation import Relation
from .canvas import colour, panels, text


def draw(relation: Relation, alpha: float, labels: Mapping[str, str], ax: Any) -> Any:
    if relation.curves is None:
        raise ValueError("plot_survival needs an outcome such as 'survival(time, event)'.")
    times, band = relation.curves
    count = len(relation.components)
    chances = band.value.reshape(count, -1)
    ends = band.interval(alpha).reshape(count, -1, 2)
    ax = ax or panels(1, 1, (6.4, 4.2))[1][0, 0]
    for k, name in enumerate(relation.components):
        ax.fill_between(times, *ends[k].T, color=colour(k), alpha=0.18, linewidth=0)
        label = text(name) if isinstance(name, str) else f"Component {name}"
        ax.plot(times, chances[k], color=colour(k), label=label)
    time = labels.get(relation.outcome, relation.outcome)
    ax.set(xlabel=text(time), ylabel="Probability of no event yet")
    ax.set(xlim=(0, times[-1]), ylim=(0, 1.03))
    ax.legend(title=f"With {100 * (1 - alpha):g}% bands", frameon=False, alignment="left")
    return ax.figure
