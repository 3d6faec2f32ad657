"""Figures, colours and labels that all plots share."""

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


def text(name: str) -> str:
    """The user's text, kept out of matplotlib's mathematics."""
    return name.replace("$", r"\$")


def dots(count: int) -> dict[str, Any]:
    """Scatter options under which this many points stay legible."""
    size, alpha = (16, 0.85) if count < 500 else (7, 0.55) if count < 5000 else (2, 0.3)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count >= 5000}
