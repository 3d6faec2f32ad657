"""The plot of a selection."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._inference.criteria.comparison import Comparison
from ..._model.specification import NAMED_STRUCTURES, STRUCTURES
from ..._support.checks import one_of
from ..tables.selection_summary import TITLES, shown_picks
from .canvas import INK, Axes, colour, panels

_DASHES = "-", "--", ":", "-."  # with a small shift, so that equal criteria both show


def _criteria(selection: Comparison, ax: Axes, names: Sequence[str]) -> None:
    """Each criterion above its pick, for the best model of each K."""
    table = selection.table
    picks = selection.picks()
    sound = table["status"] != "degenerate"
    lines = []
    reaches = []
    for name in names:
        excess = table[name] - table[name][picks[name]]
        rows = excess.dropna().sort_values().index
        rows = rows[np.argsort(~sound[rows].to_numpy(), kind="stable")]
        rows = table["k_components"][rows].drop_duplicates().sort_values().index
        lines.append((name, table["k_components"][rows], excess[rows], sound[rows]))
        reaches.append(excess[rows][lines[-1][1] >= table["k_components"][picks["bic"]] - 1].max())
    # The smallest K, or one wild calibration, can be thousands above and flatten the rest.
    reach = max(min(max(reaches), 2 * np.median(reaches)), 1.0)
    low = max(min(line[2].min() for line in lines), -reach)
    top = 1.08 * reach
    for position, (name, k, excess, filled) in enumerate(lines):
        shade = colour(list(TITLES).index(name))
        at = k + 0.07 * (position - (len(lines) - 1) / 2)
        label = f"{TITLES[name]}: K = {table['k_components'][picks[name]]}"
        clipped = (excess > top) | (excess < low)
        ax.plot(
            at,
            excess.clip(low, top),
            _DASHES[position % len(_DASHES)],
            color=shade,
            linewidth=1.2,
            label=label,
        )
        ax.scatter(
            at[~clipped],
            excess[~clipped],
            18,
            np.where(filled[~clipped], shade, "w"),
            edgecolors=shade,
            zorder=3,
        )
        for beyond, end, marker in ((excess > top, top, "^"), (excess < low, low, "v")):
            ax.scatter(at[beyond], np.full(beyond.sum(), end), 30, [shade], marker=marker, zorder=3)
    if any(((line[2] > top) | (line[2] < low)).any() for line in lines):
        ax.scatter([], [], 30, INK, marker="^", label="Off the scale")
    if not sound.all():
        ax.scatter([], [], 18, "w", edgecolors=INK, label="Degenerate")
    ax.set_ylim(low - 0.05 * reach, top + 0.05 * reach)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Components K", ylabel="Criterion above its pick")
    ax.legend(
        frameon=False,
        fontsize="small",
        ncols=3,
        columnspacing=1,
        handlelength=2,
        loc="lower left",
        bbox_to_anchor=(0, 1),
    )


def _structures(selection: Comparison, ax: Axes) -> None:
    """The criterion of each covariance structure. Those that differ in volume share a colour."""
    table = selection.table
    name = selection.criterion
    name = name if name in selection.picks() and name in TITLES else "bic"
    table["excess"] = (table[name] - table[name][selection.pick(name)]).where(
        table["status"] != "degenerate"
    )
    lines = table.pivot_table("excess", "k_components", "covariance", "min")
    for structure in lines.min().sort_values().index:
        code = NAMED_STRUCTURES.get(structure, structure)
        position = [code[1:] for code in STRUCTURES].index(code[1:]) // 2
        style = "o--" if code[0] == "E" else "o-"
        ax.plot(
            lines[structure],
            style,
            color=colour(position),
            linewidth=1.1,
            markersize=3,
            label=structure,
        )
    # Poor structures can be hundreds above the rest, so the scale is linear only near the pick.
    ax.set_yscale("symlog", linthresh=10, linscale=0.7)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.locator_params(axis="x", integer=True)
    ax.set(
        xlabel="Components K",
        ylabel=f"{TITLES[str(name)]} above its pick",
        title="Structures, best first",
        ylim=(-1, None),
    )
    ax.legend(
        frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), labelspacing=0.3
    )


def _slope(selection: Comparison, ax: Axes) -> None:
    models = selection.best_by_shape
    found = selection.calibrations["slope"]
    line = found.path[found.path["slope"] == found.kappa_min].iloc[0]
    used = (models.shape >= line["shape"]) & (models.shape <= line.get("last_shape", np.inf))
    ends = models.shape[[0, -1]]
    ax.scatter(models.shape[~used], models.llf[~used], 18, "0.6")
    ax.scatter(models.shape[used], models.llf[used], 18, colour(0), label="Used for the slope")
    heights = line["intercept"] + line["slope"] * ends
    ax.plot(ends, heights, color=colour(1), linewidth=1.2, label=f"Slope {found.kappa_min:.3g}")
    pick = selection.pick("slope")
    point = selection.shape[pick], selection.table["llf"][pick]
    ax.scatter(*point, 90, "none", edgecolors=INK, label="Pick")
    rise = max(np.ptp(heights), models.llf.max() - point[1])
    if models.llf.min() < heights[0] - 3 * rise:
        ax.set_ylim(min(heights[0], point[1]) - 1.5 * rise, models.llf.max() + 0.2 * rise)
    size = "Penalty shape" if selection.has_shape else "Dimension"
    ax.set(xlabel=size, ylabel="Log-likelihood", title="Slope heuristic")
    ax.legend(frameon=False, fontsize="small", loc="lower right")


def _jump(selection: Comparison, ax: Axes) -> None:
    found = selection.calibrations["jump"]
    end = 2 * found.kappa
    path = found.path[found.path["kappa"] < end]
    ax.stairs(path["dim"], [*path["kappa"], end], baseline=None, color=colour(0), linewidth=1.5)
    for kappa, name, style in ((found.kappa_min, "Jump", ":"), (found.kappa, "Twice that", "--")):
        ax.axvline(
            kappa, color=colour(1), linestyle=style, linewidth=1.2, label=f"{name}: {kappa:.3g}"
        )
    ax.set(
        xlabel="κ",
        ylabel="Selected dimension",
        title="Dimension jump",
        xlim=(0, end),
        ylim=(0, None),
    )
    ax.legend(frameon=False, fontsize="small", loc="upper right", handlelength=1.5)


def draw(selection: Comparison, criteria: Any) -> Any:
    names = [name for name in TITLES if name in shown_picks(selection)]
    if criteria is not None:
        known = [name for name in TITLES if name in selection.picks()]
        names = [
            one_of(criterion, "Each of criteria", known)
            for criterion in np.ravel(criteria).tolist() or [None]
        ]
    painters: list[Any] = [partial(_criteria, names=names)]
    painters += [paint for name, paint in (("slope", _slope), ("jump", _jump)) if name in names]
    painters[1:1] = [_structures] if selection.table["covariance"].nunique() > 2 else []
    rows = 1 + len(painters) // 4
    columns = len(painters) // rows
    figure, axes = panels(
        rows, columns, (1.8 + (3.2 + (_structures in painters)) * columns, 3.6 * rows)
    )
    for paint, ax in zip(painters, axes.flat, strict=True):
        paint(selection, ax)
    return figure


def draw_picks(selection: Comparison, picks: Any) -> Any:
    figure, axes = panels(1, 1, (6.8, 3.4))
    shares = picks[[name for name in picks if name in shown_picks(selection)]]
    shares = shares.groupby(selection.table["k_components"]).sum()
    ax = axes[0, 0]
    width = 0.8 / shares.shape[1]
    for position, (name, share) in enumerate(shares.items()):
        places = share.index + width * (position + 0.5) - 0.4
        ax.bar(places, share, width, color=colour(position), label=TITLES.get(name, "Given"))
    ax.set(xlabel="Components K", ylabel="Share of the resamples", xticks=shares.index)
    ax.legend(title="Picked by", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
