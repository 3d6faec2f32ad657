"""Components with any continuous SciPy distribution, on the whole line or on the positives."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import integrate, stats

from .._mixtures.distributions import QUARTILE_SPAN
from .._model.blocks import Block, Mean, Positive, Real, Scale, VarianceSlopes
from .._model.links import LOG
from .._model.sample import Sample
from .._model.specification import Specification
from .._observation.survival import SURVIVAL
from .._support.checks import check_limit
from .law import OF_A_SPREAD, OF_DURATIONS, Predictors
from .location_scale import LocationScale
from .scalar import Moments, Values

_PROBES = 1.0, 2.0, 0.5, 5.0, -1.0, -0.3  # of a shape; the first that is allowed is its start
_SHAPE_RANGE = 1e4  # a positive shape stays within this factor of 1, and a signed one under 100
_KINK_REACH, _KINK_STEP = 4.0, 0.005  # the grid of standard values, or their logarithms, for a kink
_COARSER = 8  # times that step, for a second grid
_KINK_DEPTH = 10.0  # under the highest log density: a kink farther down meets no rows
_KINK_PROBES = 3  # sets of shapes
_TAKEN = "mean", "gate", "variance", "covariance", "random", "shared", "scale"


@dataclass(frozen=True)
class SignedShape(Real):
    name: str = ""  # type: ignore[misc]
    first: float = 1.0

    bounds = -(_SHAPE_RANGE**0.5), _SHAPE_RANGE**0.5

    @property
    def other_starts(self) -> tuple[float, ...]:
        return self.first, -self.first


@dataclass(frozen=True)
class PositiveShape(Positive):
    name: str = ""  # type: ignore[misc]
    first: float = 1.0

    bounds = -np.log(_SHAPE_RANGE), np.log(_SHAPE_RANGE)

    @property
    def start(self) -> float:
        return np.log(self.first)


class SciPyLaw(LocationScale):
    """On the whole line the formula drives `loc`; on the positives, the logarithm of `scale`."""

    options = OF_DURATIONS | OF_A_SPREAD
    density_work = 600.0

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        self.law = specification.response.law
        name = specification.family
        self.title = name.split(".", 1)[1]
        ends = {self._ends(shapes) for shapes in self._allowed}
        if ends not in ({(-np.inf, np.inf)}, {(0, np.inf)}):
            raise ValueError(
                f"family={name} must have the whole line or the positive numbers as its support, "
                "whatever its shapes. For shares use family='beta'; for other bounds, write "
                "truncated(y, left, right) with a wider law."
            )
        self.support = ends.pop()
        if self.support[0] == 0:
            self.link = LOG
            self.options = self.options - {"variance"}
        else:
            self.dispersion = "scale"
            self.options = self.options - {"exposure", "cure", SURVIVAL}

    def _ends(self, shapes: tuple[float, ...]) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            low, high = self.law.support(*shapes)
        return float(low), float(high)

    @cached_property
    def _allowed(self) -> list[tuple[float, ...]]:
        """SciPy gives a support of NaN for shapes that the law does not allow."""
        check_limit("shapes", self.law.numargs, "This law", "Fix some in a subclass.")
        grid = product(_PROBES, repeat=self.law.numargs)
        return [shapes for shapes in grid if not np.isnan(self._ends(shapes)[0])]

    def _has_kink_at(self, shapes: tuple[float, ...]) -> bool:
        """Second differences of a smooth log density shrink with the square of their step."""
        on_positives = self.support[0] == 0
        grid = np.arange(-_KINK_REACH, _KINK_REACH, _KINK_STEP) + _KINK_STEP / 3
        with np.errstate(all="ignore"):
            logs = self.law.logpdf(np.exp(grid) if on_positives else grid, *shapes)
            logs[~(logs > np.nanmax(logs, initial=-np.inf) - _KINK_DEPTH)] = np.nan
            fine = np.abs(np.diff(logs, 2)) * _COARSER**2
            coarse = np.abs(np.diff(logs[::_COARSER], 2))
        return bool(np.nanmax(fine, initial=0.0) > 2 * np.nanmax(coarse, initial=0.0) + 1e-6)

    @cached_property
    def has_kink(self) -> bool:  # type: ignore[override]
        return any(map(self._has_kink_at, self._allowed[:_KINK_PROBES]))

    @cached_property
    def _shape_blocks(self) -> list[Any]:
        names = (self.law.shapes or "").replace(",", " ").split()
        return [
            (SignedShape if min(values) < 0 else PositiveShape)(
                self.specification, name + ("_" if name in _TAKEN else ""), values[0]
            )
            for name, values in zip(names, zip(*self._allowed, strict=True), strict=True)
        ]

    def blocks(self) -> list[Block]:
        kinds = [Mean, *([Scale] if self.link is not LOG else [])]
        slopes = [VarianceSlopes(self.specification)] if self.specification.r else []
        return [*(kind(self.specification) for kind in kinds), *self._shape_blocks, *slopes]  # type: ignore[abstract]

    def values(self, predictors: Predictors, sample: Sample | None) -> Values:
        mean = predictors["mean"]
        shapes = [block.of_entry(predictors[block.name]) for block in self._shape_blocks]
        if self.link is LOG:
            return 0.0 * mean, LOG.mean(mean), *shapes
        return mean, np.exp(predictors["scale"]), *shapes

    def standard_logpdf(self, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self.law.logpdf(z, *shapes)

    def standard_log_tail(self, z: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return (self.law.logsf if upper else self.law.logcdf)(z, *shapes)

    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return (self.law.isf if upper else self.law.ppf)(q, *shapes)

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], *shapes: np.ndarray
    ) -> np.ndarray:
        return self.law.rvs(*shapes, size=size, random_state=rng)

    def _integrated(self, *shapes: float) -> tuple[float, float]:
        """The mean and the variance, or NaN where the integral does not converge."""

        def moment(order: int) -> float:
            def integrand(z: float) -> float:
                return z**order * np.nan_to_num(self.law.pdf(z, *shapes))

            halves = (self.law.support(*shapes)[0], 0.0), (0.0, np.inf)
            found = [integrate.quad(integrand, *half, full_output=True) for half in halves]
            return sum(
                result[0] if len(result) < 4 else np.nan for result in found
            )  # a fourth is a warning

        mean = moment(1)
        return mean, moment(2) - mean**2

    def standard_moments(self, *shapes: np.ndarray) -> Moments:
        """Where there is no mean, the median stands for it."""
        if getattr(stats, str(self.law.name), stats) is self.law:
            mean, variance = self.law.stats(*shapes, moments="mv")
        elif shapes:  # SciPy's generic moments invert a numerical cdf, which is slow and can fail
            mean, variance = np.vectorize(self._integrated)(*shapes)
        else:
            mean, variance = map(np.array, self._integrated())
        if np.isnan(mean).any():
            median = self.standard_quantile(np.array(0.5), False, *shapes)
            mean = np.where(np.isnan(mean), median, mean)
        return mean, np.nan_to_num(variance, nan=np.inf, posinf=np.inf)

    def axis_scales(self, theta: np.ndarray) -> np.ndarray | None:
        """Without a scale of the logarithms, it is the shapes that can make a spike."""
        if self.link is not LOG or not self._shape_blocks:
            return None
        values = self.values(self.layout(1).by_block(theta) | {"mean": 0.0 * theta[:, :1]}, None)
        with np.errstate(all="ignore"):
            first, third = (self.quantile(np.array(0.25), up, *values) for up in (False, True))
            return np.log(np.nan_to_num(np.log(third / first) / QUARTILE_SPAN) + 1e-300)
