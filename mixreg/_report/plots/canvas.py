"""Figures, colours and labels that all plots share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "Plots need matplotlib: run `pip install matplotlib`, or install mixreg's extra `plot`."
    ) from None

__all__ = ["Axes", "Figure", "plt"]  # so that each plot meets the message above first

# Okabe and Ito's palette, which colour-blind readers can tell apart, less its yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK = "0.2"
_LABELS: ContextVar[Mapping[str, str] | None] = ContextVar("labels", default=None)


def colour(position: int) -> Any:
    if position < len(_COLOURS):
        return _COLOURS[position]
    return plt.get_cmap("tab20b")((position - len(_COLOURS)) * 7 % 20)


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    """A figure and its axes as a matrix."""
    figure, axes = plt.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


@contextmanager
def labelled(labels: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile, `text` gives these labels for the user's names."""
    token = _LABELS.set(labels)
    try:
        yield
    finally:
        _LABELS.reset(token)


def text(name: str) -> str:
    """The user's text, kept out of matplotlib's mathematics.

    A name gets its label if it stands alone, leads as in "item: level", or is set as in "x = 1".
    """
    if labels := _LABELS.get():
        names = "|".join(re.escape(str(known)) for known in sorted(labels, key=len, reverse=True))
        pattern = rf"^(?:{names})(?=$|, |: )|(?<!\S)(?:{names})(?= = )"
        name = re.sub(pattern, lambda found: labels[found[0]], name)
    return name.replace("$", r"\$")


def dots(count: int) -> dict[str, Any]:
    """Scatter options under which this many points stay legible."""
    size, alpha = (16, 0.85) if count < 500 else (7, 0.55) if count < 5000 else (2, 0.3)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count >= 5000}
