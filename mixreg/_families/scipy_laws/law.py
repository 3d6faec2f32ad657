"""Components with any continuous SciPy distribution, on the whole line or on the positives."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np

from ..._mixtures.bisection import first_where
from ..._mixtures.distributions import QUARTILE_SPAN
from ..._model.blocks import Block, Mean, Positive, Real, Scale, VarianceSlopes
from ..._model.links import LOG
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._observation.survival import SURVIVAL
from ..._support.checks import check_limit
from ..law import OF_A_SPREAD, OF_DURATIONS, Predictors
from ..location_scale import LocationScale
from ..scalar import Moments, Values
from .density import finite_orders, guarded, integrated, log_density
from .vetting import fault_of, has_kink_at

_PROBES = 1.0, 2.0, 0.5, 5.0, -1.0, -0.3  # of a shape; the first that is allowed is its start
_SHAPE_RANGE = 1e4  # a positive shape stays within this factor of 1, and a signed one under 100
_VETTED = 4  # sets of shapes at which a law is checked
_LEAST_TAIL = 1e-30  # under it, some of SciPy's own searches for a quantile give up
_TAKEN = "mean", "gate", "variance", "covariance", "random", "shared", "scale", "zeros"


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


@lru_cache(maxsize=64)
def _fault(law: Any, probes: tuple[tuple[float, ...], ...]) -> str:
    """Each model builds its law several times, and the checks take a moment."""
    return fault_of(law, list(probes))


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
        if fault := _fault(self.law, self._vetted):
            raise ValueError(
                f"family={name} cannot be trusted{fault}. Choose another law, such as 'skew-t' or "
                "'gamma'."
            )
        self.support = ends.pop()
        if self.support[0] == 0:
            self.link = LOG
            self.options = self.options - {"variance"}
        else:
            self.dispersion = "scale"
            self.options = self.options - {"exposure", "cure", SURVIVAL}

    @property
    def is_traceable(self) -> bool:
        return False  # SciPy's public methods ask for real arrays

    def _ends(self, shapes: tuple[float, ...]) -> tuple[float, float]:
        with warnings.catch_warnings(action="ignore"):  # the vetting reports them
            low, high = self.law.support(*shapes)
        return float(low), float(high)

    @cached_property
    def _allowed(self) -> list[tuple[float, ...]]:
        """SciPy gives a support of NaN for shapes that the law does not allow."""
        check_limit("shapes", self.law.numargs, "This law", "Fix some in a subclass.")
        grid = product(_PROBES, repeat=self.law.numargs)
        return [shapes for shapes in grid if not np.isnan(self._ends(shapes)[0])]

    @property
    def _vetted(self) -> tuple[tuple[float, ...], ...]:
        """A few of those, which differ in every shape."""
        count = min(len(self._allowed), _VETTED)
        places = (
            np.linspace(0, len(self._allowed) - 1, count) if self.law.numargs > 1 else range(count)
        )
        return tuple(self._allowed[int(place)] for place in places)

    @cached_property
    def has_kink(self) -> bool:  # type: ignore[override]
        return any(has_kink_at(self.law, shapes) for shapes in self._vetted)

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
        return log_density(self.law, z, *shapes)

    def standard_log_tail(self, z: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return guarded(self.law.logsf if upper else self.law.logcdf, z, *shapes)

    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        q, *each = np.broadcast_arrays(q, *shapes)
        far = (q > 0) & (q < _LEAST_TAIL)
        points = guarded(self.law.isf if upper else self.law.ppf, np.where(far, 0.5, q), *each)
        if far.any():
            target, chosen = np.log(q[far]), [shape[far] for shape in each]

            def reached(z: np.ndarray) -> np.ndarray:
                logs = self.standard_log_tail(z, upper, *chosen)
                return ~(logs > target) if upper else logs >= target

            points[far] = first_where(reached, self.law.a + 0 * target, self.law.b + 0 * target)
        return points

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], *shapes: np.ndarray
    ) -> np.ndarray:
        return self.law.rvs(*shapes, size=size, random_state=rng)

    def lacks_mean(
        self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        below, above = (finite_orders(self.law, side, *shapes) for side in (-1, 1))
        return (below < 1) & (above < 1)

    def _stated_moments(self, *shapes: np.ndarray) -> np.ndarray:
        """The mean and the variance, supposing that they exist."""
        # SciPy's own may be negative or NaN, and its generic ones can miss the mass in silence.
        arrays = np.broadcast_arrays(np.zeros((1, 1)), *shapes)
        distinct, codes = np.unique(
            np.stack(arrays, -1).reshape(-1, len(arrays)), axis=0, return_inverse=True
        )
        moments = np.array([integrated(self.law, *row[1:])[1:] for row in distinct])
        return moments[codes.ravel()].T.reshape(2, *arrays[0].shape)

    def standard_moments(self, *shapes: np.ndarray) -> Moments:
        """The tails say which exist. Where neither side has a mean, the median stands for it."""
        below, above = (finite_orders(self.law, side, *shapes) for side in (-1, 1))
        mean, variance = self._stated_moments(*shapes)
        mean = np.where(above < 1, np.inf, np.where(below < 1, -np.inf, mean))
        if (undefined := (below < 1) & (above < 1)).any():
            mean = np.where(undefined, self.standard_quantile(np.array(0.5), False, *shapes), mean)
        return mean, np.where(np.minimum(below, above) < 2, np.inf, variance)

    def axis_scales(self, theta: np.ndarray) -> np.ndarray | None:
        """Without a scale of the logarithms, it is the shapes that can make a spike."""
        if self.link is not LOG or not self._shape_blocks:
            return None
        values = self.values(self.layout(1).by_block(theta) | {"mean": 0.0 * theta[:, :1]}, None)
        with np.errstate(all="ignore"):
            first, third = (self.quantile(np.array(0.25), up, *values) for up in (False, True))
            return np.log(np.nan_to_num(np.log(third / first) / QUARTILE_SPAN) + 1e-300)
