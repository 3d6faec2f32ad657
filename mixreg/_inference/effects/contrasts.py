"""A change in a prediction as differences between designs, with its slopes in the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._laws.mixtures import in_blocks
from ..._likelihood.model.links import IDENTITY, INVERSE
from ..._likelihood.model.sample import Sample
from ..fitted.density import Density
from .delta import quantities

_STEP = 1e-5  # on a link's scale, where a central difference is then exact to about 1e-10
_PARAMETER_STEP = 1e-3  # in standard errors


class Difference(NamedTuple):
    """(prediction at `after` - prediction at `before`) / `run`, in each row."""

    before: Sample
    after: Sample
    run: np.ndarray | float = 1.0
    relative: bool = False  # whether it is of the prediction's logarithm

    def rise(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(after / before) if self.relative else after - before


class Contrast(NamedTuple):
    """The change from the designs `start` to `end`; or, without a `run`, the derivative at `start`
    where the designs change at the rates `end`."""

    start: Sample
    end: Sample
    run: np.ndarray | float | None = 1.0
    relative: bool = False

    def differences(self, density: Density) -> list[Difference]:
        """Their sum is the change."""
        if self.run is not None:
            return [Difference(self.start, self.end, self.run, self.relative)]
        found = _partial_differences(density, self.start, self.end)
        return [own._replace(relative=self.relative) for own in found]

    def times(self, x: np.ndarray) -> "Contrast":
        """Per unit of the logarithm of a covariate with these values."""
        if self.run is not None:
            return self._replace(run=self.run / np.where(x == 0, 1e-300, x))
        scaled = {name: getattr(self.end, name) * x[:, None] for name in "xzv"}
        columns = {name: (own.T * x).T for name, own in self.end.columns.items()}
        return self._replace(end=replace(self.end, columns=columns, **scaled))

    def at_mean(self) -> "Contrast":
        """Between the mean rows, in which each level counts by its share."""
        run = self.run if self.run is None else np.ravel(self.run)[0]
        return Contrast(_mean_row(self.start), _mean_row(self.end), run, self.relative)

    @classmethod
    def joined(cls, parts: Sequence["Contrast"], weights: np.ndarray) -> "Contrast":
        """From the mean rows of parts of the data, which have these weights."""
        ends = map(Sample.joined, ([own.start for own in parts], [own.end for own in parts]))
        start, end = (replace(own, weights=weights) for own in ends)
        return cls(start, end, parts[0].run, parts[0].relative).at_mean()


def _mean_row(sample: Sample) -> Sample:
    def mean(values: np.ndarray) -> np.ndarray:
        return (np.average(values, axis=0, weights=sample.row_weights))[None]

    columns = {role: mean(own) for role, own in sample.columns.items() if np.isfinite(own).all()}
    return Sample(np.zeros((1, 0)), mean(sample.x), mean(sample.z), mean(sample.v), columns=columns)


def _moved(sample: Sample, part: str, change: np.ndarray) -> Sample:
    if part in sample.columns:
        return replace(sample, columns={**sample.columns, part: sample.columns[part] + change})
    return replace(sample, **{part: getattr(sample, part) + change})  # type: ignore[arg-type]


def _partial_differences(density: Density, sample: Sample, rates: Sample) -> Iterator[Difference]:
    """One for each design that moves. Each row's step moves its linear predictors by `_STEP`."""
    members = [own.parameters for own in getattr(density, "members", [density])]
    gates = [getattr(own, "gates", own["gate"]) for own in members]
    reach: np.ndarray | float
    coefficients = {
        "x": np.hstack([each[: sample.x.shape[1]] for own in members for each in own["mean"]]),
        "z": np.vstack([own.reshape(-1, own.shape[-1])[:, : sample.z.shape[1]] for own in gates]).T
        if gates[0].size
        else np.zeros((0, 1)),
        "v": members[0].get("variance", np.zeros((1, 0))).T,
    }
    # Of an ensemble's many components, the steepest in each column set the step.
    if len(members) > 1:
        coefficients = {
            n: np.diag(np.abs(own).max(axis=1, initial=0)) for n, own in coefficients.items()
        }
    for part, rate in (
        {name: getattr(rates, name) for name in coefficients} | dict(rates.columns)
    ).items():
        if part != "x" and not rate.any():
            continue
        if part in coefficients:
            speed, reach = np.abs(rate @ coefficients[part]).max(axis=1), _STEP
            if part == "x" and density.lead.family.link in (IDENTITY, INVERSE):  # it has units
                sizes = (np.abs(sample.x) @ np.abs(coefficients[part])).max(axis=1)
                reach = _STEP * (sizes + np.median(sizes) + 1e-300)
        else:
            speed = np.abs(rate).reshape(len(rate), -1).max(axis=1)
            sizes = np.abs(sample.columns[part] * (rate != 0)).reshape(len(rate), -1).max(axis=1)
            reach = _STEP * (np.where(sizes > 0, sizes, 1.0) if part != "offset" else 1.0)
        step = np.where(speed == 0, 1.0, reach / (speed + 1e-300))
        change = (rate.T * step).T
        yield Difference(_moved(sample, part, -change), _moved(sample, part, change), 2 * step)


def _of_variances(
    density: Density, root: np.ndarray, difference: Difference, shares: np.ndarray
) -> np.ndarray:
    """Every parameter may move a variance, so its slopes along `root` are found by differences."""

    def effect(shift: np.ndarray | float) -> np.ndarray:
        moved = density.layout.from_flat(density.parameters.flat() + _PARAMETER_STEP * shift)
        parameters = replace(density.parameters, matrix=moved.matrix)
        before, after = (
            density.family.mixtures(parameters, rows).predictive().covariance().diagonal(0, 1, 2)
            for rows in difference[:2]
        )
        return (shares / difference.run) @ difference.rise(before, after)

    with np.errstate(invalid="ignore"):
        value = effect(0.0)
        return np.column_stack(
            [value, *((effect(own) - value) / _PARAMETER_STEP for own in root.T)]
        )


def _of_means(
    density: Density, difference: Difference, which: str, shares: np.ndarray | None
) -> np.ndarray:
    before, after = (
        quantities(density, rows, density.mixtures(rows)[0], which) for rows in difference[:2]
    )
    rates, found = None if shares is None else shares / difference.run, []
    for low, high in zip(before, after, strict=True):
        value = difference.rise(low.value, high.value)
        sizes = [own.value if difference.relative else 1.0 for own in (low, high)]
        first, last = (
            own.gradient(None if rates is None else rates / size)
            for own, size in zip((low, high), sizes, strict=True)
        )
        gradient = last - first
        if rates is None:
            found.append((np.column_stack([value, gradient]).T / difference.run).T)
        else:
            found.append(np.column_stack([rates @ value, gradient]))
    return np.vstack(found)


def by_row(density: Density, contrast: Contrast, which: str) -> np.ndarray:
    """(quantities * rows, 1 + dim): each change, with its gradient."""
    return np.sum(
        [_of_means(density, own, which, None) for own in contrast.differences(density)], 0
    )


def _change(density: Density, difference: Difference, which: str, shares: np.ndarray) -> np.ndarray:
    def predicted(rows: Sample) -> np.ndarray:
        blocks = (own for _, own in in_blocks(density.deferred(rows)[0]))
        return np.concatenate(
            [
                own.mean() if which == "mean" else own.covariance().diagonal(0, 1, 2)
                for own in blocks
            ]
        )

    rise = difference.rise(predicted(difference.before), predicted(difference.after))
    return ((shares / difference.run) @ rise)[:, None]


def averaged(
    density: Density, root: np.ndarray | None, contrast: Contrast, which: str
) -> np.ndarray:
    """(quantities, 1 + slopes). Those of a variance lie along `root`; the others are gradients."""
    shares = contrast.start.row_weights / contrast.start.row_weights.sum()
    differences = contrast.differences(density)
    if root is None:
        return np.sum([_change(density, own, which, shares) for own in differences], axis=0)
    if which == "var":
        return np.sum([_of_variances(density, root, own, shares) for own in differences], axis=0)
    with np.errstate(invalid="ignore"):  # where a mean is infinite
        return np.sum([_of_means(density, own, which, shares) for own in differences], axis=0)
