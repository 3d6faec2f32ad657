"""Functions for formulas that learn from the training rows, and their saved state."""

import inspect
import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from ..._support.checks import check_limit, whole_number
from ...exceptions import DataError, FormulaError
from .splines import Spline, basis_size

_MOST_REPEATS = 20_000_000


class Standardize:
    """standardize(x, center=True, rescale=True, ddof=0), as patsy's but vectorised."""

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        x = np.asarray(x, dtype=float)
        self.shift = x.mean(axis=0) * center
        self.scale = x.std(axis=0, ddof=ddof) if rescale else np.ones(x.shape[1:])
        if rescale and (np.ptp(x, axis=0) == 0).any():
            raise DataError(
                "The variable is constant on the rows in use, so it has no scale. Leave it out."
            )

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *arguments: Any, **keywords: Any) -> np.ndarray:
        return (np.asarray(x, dtype=float) - self.shift) / self.scale

    def moments(self, weights: np.ndarray, x: Any, *arguments: Any, **keywords: Any) -> np.ndarray:
        """Sums over some rows. From those of all rows, `correct` gives the state on all."""
        values = self.transform(x)
        return np.array([weights @ power for power in (np.ones_like(values), values, values**2)])

    def correct(
        self, moments: np.ndarray, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        count = moments[0]
        mean = moments[1] / moments[0]
        self.shift = self.shift + center * self.scale * mean
        if rescale:
            self.scale = self.scale * np.sqrt((moments[2] - count * mean**2) / (count - ddof))


class Center(Standardize):
    """center(x)."""

    def memorize_chunk(self, x: Any) -> None:  # type: ignore[override]
        super().memorize_chunk(x, rescale=False)

    def correct(self, moments: np.ndarray) -> None:  # type: ignore[override]
        super().correct(moments, rescale=False)


class Poly:
    """poly(x, degree): polynomials that are orthonormal on the training rows, as in R."""

    def memorize_chunk(self, x: Any, degree: int = 1) -> None:
        x = np.asarray(x, dtype=float)
        degree = whole_number(degree, "The degree of poly")
        if x.ndim != 1:
            raise FormulaError("poly takes one variable: write poly(a, 2) * poly(b, 2) for two.")
        if len(np.unique(x[:5000])) <= degree and len(np.unique(x)) <= degree:
            raise DataError(
                f"A polynomial of degree {degree} needs more than the {len(np.unique(x))} distinct "
                "values that the variable has. Lower the degree."
            )
        self.shift = x.mean()
        self.norms = np.full(degree + 1, math.sqrt(len(x)))
        self.centres = np.zeros(degree)
        x = x - self.shift
        before = np.zeros(len(x))
        current = np.full(len(x), 1 / self.norms[0])
        for j in range(degree):
            self.centres[j] = (x * current * current).sum()
            following = (x - self.centres[j]) * current - self.norms[j] * before
            self.norms[j + 1] = math.sqrt((following * following).sum())
            before = current
            current = following / self.norms[j + 1]

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, degree: int = 1) -> np.ndarray:
        x = np.asarray(x, dtype=float) - self.shift
        columns = [np.zeros(len(x)), np.full(len(x), 1 / self.norms[0])]
        for j, centre in enumerate(self.centres):
            following = (x - centre) * columns[-1] - self.norms[j] * columns[-2]
            columns.append(following / self.norms[j + 1])
        return np.array(columns[2:]).T

    def moments(self, weights: np.ndarray, x: Any, degree: int = 1) -> np.ndarray:
        """As in `Standardize`: the products of the polynomials, and those times x."""
        basis = np.column_stack([np.full(len(weights), 1 / self.norms[0]), self.transform(x)])
        factors = weights, weights * (np.asarray(x, dtype=float) - self.shift)
        return np.array([(basis.T * factor) @ basis for factor in factors])

    def correct(self, moments: np.ndarray, degree: int = 1) -> None:
        """In an orthonormal basis, the products with x are the recurrence's coefficients."""
        root = np.linalg.cholesky(moments[0])
        jacobi = np.linalg.solve(root, np.linalg.solve(root, moments[1]).T)
        self.centres = np.diag(jacobi)[:-1].copy()
        self.norms = np.append(self.norms[0] * root[0, 0], np.diag(jacobi, 1))


def _patsy_class(name: str) -> type:
    return getattr(patsy, name).__patsy_stateful_transform__


_AFFINE = {"shift": "shift", "scale": "scale"}
_SPLINE = "shift", "scale", "period", "knots", "loadings", "roughness"
_CUBIC = {
    "name": "_name",
    "cyclic": "_cyclic",
    "knots": "_all_knots",
    "constraints": "_constraints",
}

# Each transform's class, and what it learns: each key in a saved file, with its attribute.
STATEFUL: dict[str, tuple[type, dict[str, str]]] = {
    "poly": (Poly, {"shift": "shift", "centres": "centres", "norms": "norms"}),
    "center": (Center, _AFFINE),
    "standardize": (Standardize, _AFFINE),
    "scale": (Standardize, _AFFINE),
    "bs": (_patsy_class("bs"), {"degree": "_degree", "knots": "_all_knots"}),
    "cr": (_patsy_class("cr"), _CUBIC),
    "cc": (_patsy_class("cc"), _CUBIC),
    "s": (Spline, {name: name for name in _SPLINE}),
    "te": (_patsy_class("te"), {"constraints": "_constraints"}),
}


@dataclass
class Site:
    """One call of a stateful transform within a term. It learns when first called."""

    name: str
    kind: type
    state: Any = None
    repeats: np.ndarray | None = None  # frequency weights, while it learns

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self.is_builtin:
            arguments = tuple(np.asarray(a, dtype=float) if np.ndim(a) else a for a in arguments)
        if self.state is None:
            self._learn(arguments, keywords)
        elif self.kind is STATEFUL["bs"][0]:
            low, high = getattr(self.state, STATEFUL["bs"][1]["knots"])[[0, -1]]
            outside = arguments[0][(arguments[0] < low) | (arguments[0] > high)]
            if len(outside):
                raise DataError(
                    f"The value {outside[0]:g} lies beyond the spline's knots, which cover "
                    f"{low:g} to {high:g}. Refit with lower_bound= and upper_bound= in bs(...), "
                    "or with cr(...), which extends as a line."
                )
        return self.state.transform(*arguments, **keywords)

    @property
    def is_builtin(self) -> bool:
        return self.name in STATEFUL and STATEFUL[self.name][0] is self.kind

    @property
    def is_additive(self) -> bool:
        """Whether its state follows from sums over the rows, as `moments` and `correct` use."""
        return self.is_builtin and hasattr(self.kind, "correct")

    def without_rows(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        """A stand-in for the result that has its width and no rows."""
        return np.zeros((0, self._checked_width(arguments, keywords)))

    def _checked_width(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> int:
        """About how many columns the call asks for."""
        if self.name == "te":
            width = math.prod(np.shape(argument)[-1] for argument in arguments)
        elif self.name == "s":
            width = basis_size(len(arguments), keywords.get("k")) - 1
        else:
            asked: list[Any] = [*arguments[1:3], *map(keywords.get, ("df", "degree", "knots"))]
            sizes = [size if isinstance(size, numbers.Real) else np.size(size) for size in asked]
            width = max(sizes)
        check_limit("design columns", width, f"{self.name}(...)", "Use a smaller basis.")
        return int(width)

    def _check_call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self.name == "poly" and "raw" in keywords:
            raise FormulaError("poly is always orthogonal. For raw powers, write x + I(x**2).")
        try:
            inspect.signature(self.kind().memorize_chunk).bind(*arguments, **keywords)
        except TypeError as error:
            raise FormulaError(f"{self.name}(...) {error}.") from None
        cells = self._checked_width(arguments, keywords) * len(arguments[0])
        check_limit("design cells", cells, self.name, "Use fewer rows.")

    def _learn(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self.is_builtin and arguments:
            self._check_call(arguments, keywords)
        if self.repeats is not None:
            times = np.ceil(self.repeats * min(_MOST_REPEATS / self.repeats.sum(), 1)).astype(int)
            arguments = tuple(
                np.repeat(np.asarray(a), times, axis=0) if np.shape(a)[:1] == times.shape else a
                for a in arguments
            )
        if self.is_additive and arguments and np.ndim(arguments[0]) == 1:
            # An unusable value then spoils only its own row, which the error names.
            finite = np.isfinite(arguments[0])
            arguments = (arguments[0][finite] if finite.any() else arguments[0], *arguments[1:])
        state = self.kind()
        state.memorize_chunk(*arguments, **keywords)
        state.memorize_finish()
        self.state = state
        self.repeats = None
