"""A change in a prediction as differences between designs, with its slopes in the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._mixtures.horizon import AtHorizon, Which
from ..._mixtures.mixtures import in_blocks
from ..._model.links import IDENTITY, INVERSE
from ..._model.sample import Sample
from ..errors.bands import Range
from ..fitted.density import Density
from .delta import Quantity, quantities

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
            if not self.relative:
                return after - before
            return np.log(np.where(before > 0, after / before, np.nan))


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
        return [part._replace(relative=self.relative) for part in found]

    def times(self, x: np.ndarray) -> "Contrast":
        """Per unit of the logarithm of a covariate with these values."""
        if self.run is not None:
            return self._replace(run=self.run / np.where(x == 0, 1e-300, x))
        scaled = {name: getattr(self.end, name) * x[:, None] for name in "xzv"}
        columns = {name: (column.T * x).T for name, column in self.end.columns.items()}
        return self._replace(end=replace(self.end, columns=columns, **scaled))

    def at_mean(self) -> "Contrast":
        """Between the mean rows, in which each level counts by its share."""
        run = self.run if self.run is None else np.ravel(self.run)[0]
        return Contrast(_mean_row(self.start), _mean_row(self.end), run, self.relative)

    @classmethod
    def joined(cls, parts: Sequence["Contrast"], weights: np.ndarray) -> "Contrast":
        """From the mean rows of parts of the data, which have these weights."""
        ends = map(Sample.joined, ([part.start for part in parts], [part.end for part in parts]))
        start, end = (replace(end, weights=weights) for end in ends)
        return cls(start, end, parts[0].run, parts[0].relative).at_mean()


def _mean_row(sample: Sample) -> Sample:
    def mean(values: np.ndarray) -> np.ndarray:
        return (np.average(values, axis=0, weights=sample.row_weights))[None]

    columns = {
        role: mean(column) for role, column in sample.columns.items() if np.isfinite(column).all()
    }
    return Sample(np.zeros((1, 0)), mean(sample.x), mean(sample.z), mean(sample.v), columns=columns)


def _moved(sample: Sample, part: str, change: np.ndarray) -> Sample:
    if part in sample.columns:
        return replace(sample, columns={**sample.columns, part: sample.columns[part] + change})
    return replace(sample, **{part: getattr(sample, part) + change})  # type: ignore[arg-type]


def _partial_differences(density: Density, sample: Sample, rates: Sample) -> Iterator[Difference]:
    """One for each design that moves. Each row's step moves its linear predictors by `_STEP`."""
    members = [member.parameters for member in getattr(density, "members", [density])]
    gates = [getattr(member, "gates", member["gate"]) for member in members]
    reach: np.ndarray | float
    coefficients = {
        "x": np.hstack(
            [each[: sample.x.shape[1]] for member in members for each in member["mean"]]
        ),
        "z": np.vstack(
            [gate.reshape(-1, gate.shape[-1])[:, : sample.z.shape[1]] for gate in gates]
        ).T
        if gates[0].size
        else np.zeros((0, 1)),
        "v": members[0].get("variance", np.zeros((1, 0))).T,
    }
    # Of an ensemble's many components, the steepest in each column set the step.
    if len(members) > 1:
        coefficients = {
            n: np.diag(np.abs(values).max(axis=1, initial=0)) for n, values in coefficients.items()
        }
    for part, rate in (
        {name: getattr(rates, name) for name in coefficients} | dict(rates.columns)
    ).items():
        if part != "x" and not rate.any():
            continue
        if part in coefficients:
            speed = np.abs(rate @ coefficients[part]).max(axis=1)
            reach = _STEP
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


def _rise(density: Density, difference: Difference, which: Which) -> np.ndarray:
    """(rows, quantities): the change in each row, per unit. The density may be an ensemble."""

    def predicted(rows: Sample) -> np.ndarray:
        if which in ("weights", "component_means", "transition"):
            found = quantities(density, rows, density.mixtures(rows)[0], which, slopes=False)
            return np.column_stack([quantity.value for quantity in found])
        blocks = (mixtures for _, mixtures in in_blocks(density.deferred(rows)[0]))
        if isinstance(which, AtHorizon):
            return np.concatenate([which.of_mixtures(mixtures) for mixtures in blocks])
        if which == "mean":
            return np.concatenate([mixtures.mean() for mixtures in blocks])
        return np.concatenate([mixtures.covariance().diagonal(0, 1, 2) for mixtures in blocks])

    rises = difference.rise(predicted(difference.before), predicted(difference.after))
    return (rises.T / difference.run).T


def _gradients(
    density: Density, difference: Difference, which: Which, shares: np.ndarray | None
) -> np.ndarray:
    """(quantities, rows, dim): those of `_rise`; or of its sums with `shares`, of its shape."""
    before, after = (
        quantities(density, rows, density.mixtures(rows)[0], which) for rows in difference[:2]
    )
    found = []
    for j, ends in enumerate(zip(before, after, strict=True)):
        gradients = []
        for end in ends:
            rates = 1 / (difference.run * (end.value if difference.relative else 1.0))
            gradients.append(
                (end.gradient().T * rates).T
                if shares is None
                else end.gradient(shares[:, j] * rates)
            )
        found.append(gradients[1] - gradients[0])
    return np.array(found)


@dataclass(frozen=True)
class InEachRow:
    """A change in each row in turn, as a function of the parameters."""

    contrast: Contrast
    which: Which
    range: Range = Range()

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        differences = self.contrast.differences(density)
        gradients = sum(
            _gradients(density, difference, self.which, None) for difference in differences
        )
        slopes = np.swapaxes(gradients, 0, 1).reshape(-1, len(directions)) @ directions
        if not density.parameters.holds_gate and self.which != "component_means":
            slopes[:] = np.nan  # the cells' weights have no errors
        return self.values([density])[0], slopes

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        return np.array(
            [_changes(density, self.contrast, self.which).ravel() for density in densities]
        )


def _changes(density: Density, contrast: Contrast, which: Which) -> np.ndarray:
    return np.sum(
        [_rise(density, difference, which) for difference in contrast.differences(density)], axis=0
    )


def _slopes_of_variances(
    density: Density, contrast: Contrast, directions: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Every parameter may move a variance, so its slopes are found by differences."""
    differences = contrast.differences(density)

    def effect(shift: np.ndarray | float) -> np.ndarray:
        moved = density.at(density.parameters.flat() + _PARAMETER_STEP * shift)
        rises = [shares @ _rise(moved, difference, "var") for difference in differences]
        return np.sum(rises, axis=0)

    value = effect(0.0)
    return np.array([effect(direction) - value for direction in directions.T]).T / _PARAMETER_STEP


def _gate_weights(density: Density, rows: Sample, outputs: int, *, slopes: bool) -> list[Quantity]:
    """That of its component, for each of the components' means."""
    weights = quantities(density, rows, density.mixtures(rows)[0], "weights", slopes=slopes)
    return [weight for weight in weights for _ in range(outputs)]


def averaged(
    density: Density,
    directions: np.ndarray | None,
    contrast: Contrast,
    which: Which,
    observed: Sample,
) -> np.ndarray:
    """(2, quantities, 1 + directions): sums over the rows, whose ratio is the average change.

    Each comes with its slopes. A component's mean is averaged over that component's own rows, which
    count by its weight in the `observed` ones.
    """
    with np.errstate(invalid="ignore", divide="ignore"):  # where a mean is infinite
        changes = _changes(density, contrast, which)
        counts = contrast.start.row_weights
        shares = np.repeat(counts[:, None], changes.shape[1], axis=1)
        gate = []
        if which == "component_means":
            gate = _gate_weights(
                density, observed, len(density.outputs), slopes=directions is not None
            )
            shares *= np.column_stack([weight.value for weight in gate]) + 1e-300
        sums = np.array([(shares * changes).sum(axis=0), shares.sum(axis=0)])[..., None]
        if directions is None:
            return sums
        slopes = np.zeros((2, changes.shape[1], directions.shape[1]))
        if which == "var":
            slopes[0] = _slopes_of_variances(density, contrast, directions, counts)
        else:
            for difference in contrast.differences(density):
                slopes[0] += _gradients(density, difference, which, shares)[:, 0] @ directions
        for j, weight in enumerate(gate):
            slopes[0, j] += weight.gradient(counts * changes[:, j])[0] @ directions
            slopes[1, j] = weight.gradient(counts)[0] @ directions
    return np.concatenate([sums, slopes], axis=2)


def ratios(sums: np.ndarray) -> np.ndarray:
    """(quantities, 1 + directions): the averages with their slopes, from the sums of `averaged`."""
    totals, weights = sums
    values = totals[:, :1] / weights[:, :1]
    with np.errstate(invalid="ignore"):
        return np.hstack([values, (totals[:, 1:] - values * weights[:, 1:]) / weights[:, :1]])
