"""The estimated law of the response, one for each row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ._mixtures import summaries
from ._mixtures.expectation import expectation
from ._mixtures.horizon import restricted_mean
from ._mixtures.mixtures import Deferred, Mixtures, in_blocks
from ._mixtures.scores import crps
from ._mixtures.univariate import MOST_PROBED, widened
from ._support.caller import warn
from ._support.checks import entropy_of, listed, probability, real_number, whole_number
from .exceptions import ArgumentWarning

_BLOCK = 60_000  # components times rows handled together
_DEFERRED_BLOCK = 300_000  # more where each block has to be made first


class ConditionalDistribution:
    """The law of the response in each row, shaped like a frozen scipy distribution.

    `get_distribution` returns it. Arguments broadcast against the rows along their last axis, so
    ``pdf(y)`` takes one value per row and ``pdf(grid[:, None])`` gives (grid, rows). With several
    responses, y has one more axis at the end. Rows with missing covariates give NaN.

    Attributes
    ----------
    index : Index
        The labels of the rows.
    """

    def __init__(
        self,
        mixtures: Mixtures | Deferred,
        index: pd.Index,
        responses: Sequence[str],
        levels: Mapping[str, Mapping[float, Any]] | None = None,
    ) -> None:
        self._levels = levels or {}
        self._mixtures = mixtures
        self.index = index
        self._responses = list(responses)

    def __len__(self) -> int:
        return len(self._mixtures)

    def __repr__(self) -> str:
        return f"<ConditionalDistribution of {', '.join(self._responses)} in {len(self)} rows>"

    def _blocks(self, count: int, size: int = 1) -> Iterator[slice]:
        cells = _DEFERRED_BLOCK if isinstance(self._mixtures, Deferred) else _BLOCK
        step = max(cells // (self._mixtures.k * size), 1)
        return (slice(first, first + step) for first in range(0, count, step))

    def _as_array(self, values: Any, p: int) -> np.ndarray:
        """A table has a row for each of these rows. Other arguments broadcast by position."""
        if hasattr(values, "columns") and values.shape == (len(self), p):
            if set(values.columns) == set(self._responses):
                values = values[self._responses]
            labels = getattr(values, "index", self.index)
            array = self._squeezed(np.asarray(values, float))
        else:
            labels = values.index if isinstance(values, pd.Series) else self.index
            array = np.asarray(values, dtype=float)
        if p == 1 < len(self) and array.shape == (len(self), 1):
            warn(
                ArgumentWarning,
                f"An argument of shape {array.shape} is a grid, and gives every one of its values "
                "in every row. For one value per row, pass it flat, as in y.ravel().",
            )
        if (
            len(labels) == len(self)
            and not labels.equals(self.index)
            and labels.isin(self.index).all()
        ):
            warn(
                ArgumentWarning,
                "The argument has the rows' labels in another order, and is taken by position. "
                "To match by label, pass y.loc[law.index].",
            )
        return array

    def _coded(self, y: Any) -> Any:
        """Levels as the numbers that stand for them."""

        def numbers(values: Any, name: str) -> Any:
            known = {level: number for number, level in self._levels.get(name, {}).items()}
            if not known or np.asarray(values).dtype.kind in "iuf":
                return values
            flat = [known.get(value, value) for value in np.ravel(np.asarray(values, dtype=object))]
            if odd := [value for value in flat if isinstance(value, str)]:
                raise ValueError(f"{name!r} has no level {odd[0]!r}. It has {listed(known)}.")
            return pd.to_numeric(pd.Series(flat)).to_numpy(float).reshape(np.shape(values))

        if isinstance(y, pd.DataFrame) and self._levels:
            return y.assign(**{name: numbers(y[name], name) for name in self._levels if name in y})
        return numbers(y, self._responses[0])

    def _apply(
        self, function: Callable[[Mixtures, np.ndarray], np.ndarray], values: Any, p: int = 1
    ) -> np.ndarray:
        """function(mixtures, values), with values broadcast against the rows, in blocks."""
        values = self._as_array(self._coded(values), p)
        try:
            if p == 1:
                values = values[..., None]
            shape = np.broadcast_shapes(values.shape[:-1], (len(self),))
            flat = np.broadcast_to(values, (*shape, p)).reshape(-1, values.shape[-1])
        except ValueError:
            several = f", then one of length {p} for the responses" if p > 1 else ""
            raise ValueError(
                f"The argument needs a last axis of length 1 or {len(self)} for the rows{several}. "
                "Use grid[:, None] to evaluate a grid in every row."
            ) from None
        if p > 1 and values.shape[-1:] != (p,):
            raise ValueError(f"The last axis of y must hold the {p} responses.")
        result = np.empty(len(flat))
        with np.errstate(all="ignore"):
            for block in self._blocks(len(flat)):
                rows: Any = block
                if len(flat) != len(self):
                    rows = np.arange(*block.indices(len(flat))) % len(self)
                result[block] = function(self._mixtures.take(rows), flat[block])
        return result.reshape(shape)

    def _one_response(self, what: str) -> None:
        if self._mixtures.p > 1:
            raise ValueError(
                f"{what} needs one response. Take .marginal({self._responses[0]!r}) first."
            )

    def _scalar(
        self, what: str, function: Callable[[Mixtures, np.ndarray], np.ndarray], values: Any
    ) -> np.ndarray:
        self._one_response(what)
        return self._apply(lambda some, value: function(some, value[:, 0]), values)

    def _ragged(
        self, what: str, function: Callable[[Mixtures], np.ndarray], *tail: int
    ) -> np.ndarray:
        self._one_response(what)
        blocks = self._blocks(len(self), 4 * min(self._mixtures.k, MOST_PROBED))
        with np.errstate(all="ignore"):
            parts = [function(self._mixtures.take(block)) for block in blocks]
        return widened([np.zeros((0, 1, *tail)), *parts])

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] if values.shape[-1] == 1 else values

    def logpdf(self, y: Any) -> np.ndarray:
        """The log density at `y`."""
        return self._apply(lambda some, value: some.logpdf(value[None])[0], y, self._mixtures.p)

    def pdf(self, y: Any) -> np.ndarray:
        """The density at `y`."""
        return np.exp(self.logpdf(y))

    def logpmf(self, y: Any) -> np.ndarray:
        """The log probability of the count `y`. It is the same as `logpdf`."""
        if not self._mixtures.discrete:
            raise ValueError("This response is not a count, so it has no pmf. Use pdf or cdf.")
        return self.logpdf(y)

    def pmf(self, y: Any) -> np.ndarray:
        """The probability of the count `y`."""
        return np.exp(self.logpmf(y))

    def cdf(self, y: Any) -> np.ndarray:
        """The probability of a value at most `y`."""
        return self._scalar("cdf", Mixtures.cdf, y)

    def sf(self, y: Any) -> np.ndarray:
        """The probability of a value above `y`, accurate far in the upper tail."""
        return self._scalar("sf", Mixtures.sf, y)

    def hazard(self, y: Any) -> np.ndarray:
        """The density at `y` over `sf`. For counts, the chance of `y` among those that reach it."""
        step = self._mixtures.discrete
        return self._scalar(
            "hazard",
            lambda some, y: np.exp(some.logpdf(y[None, :, None])[0] - some.logsf(y - step)),
            y,
        )

    def restricted_mean(self, horizon: Any) -> np.ndarray:
        """The area under `sf` from zero to `horizon`: the mean time up to then, with the cured."""
        times = np.asarray(horizon, dtype=float)
        if ((times < 0) | np.isinf(times)).any():
            raise ValueError("horizon must be a finite time from zero up. For no limit, see mean.")
        return self._scalar("restricted_mean", restricted_mean, horizon)

    def coverage(self, y: Any, levels: Sequence[float] = (0.5, 0.9, 0.99)) -> pd.Series:
        """The share of the responses `y` inside each central interval, which should be its level.

        Parameters
        ----------
        y : array_like
            One response for each row, best from rows that the fit has not seen. Rows where it or
            a covariate is missing are left out.
        levels : sequence of float
            The probability within each interval. For counts an interval holds at least that.

        Returns
        -------
        Series
        """
        self._one_response("coverage")
        wanted = [probability(level, "levels") for level in np.ravel(levels)]
        y = self._as_array(self._coded(y), 1)
        if y.shape != (len(self),):
            raise ValueError(
                f"y needs one value for each of the {len(self)} rows; its shape is {y.shape}."
            )
        below, above = self.cdf(y), self.sf(np.nextafter(y, -np.inf))  # each with y's own mass
        if not len(nearer := np.minimum(below, above)[~np.isnan(below + y)]):
            raise ValueError("No row has both its response and its covariates.")
        shares = [np.mean(nearer >= (1 - level) / 2) for level in wanted]
        return pd.Series(shares, pd.Index(wanted, name="level"), name="coverage")

    def ppf(self, q: Any) -> np.ndarray:
        """The quantile of order `q`, the inverse of `cdf`."""
        return self._scalar("ppf", summaries.quantile, _orders(q))

    def isf(self, q: Any) -> np.ndarray:
        """The inverse of `sf`."""
        return self._scalar("isf", partial(summaries.quantile, upper=True), _orders(q))

    def median(self) -> np.ndarray:
        """The median of each row."""
        return self.ppf(0.5)

    def interval(self, confidence: Any = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the interval with equal tails that holds `confidence`."""
        tail = (1 - _orders(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def crps(self, y: Any) -> np.ndarray:
        """The continuous ranked probability score of `y`, in its units. Lower is better.

        It is in closed form for Gaussian components, and a sum for counts. For an ensemble's
        hundreds of components it is an approximation, good to 0.1%.
        """
        return self._scalar("crps", crps, y)

    def modes(self, min_mass: float = 1e-6) -> np.ndarray:
        """The local maxima of the density.

        Parameters
        ----------
        min_mass : float
            Leaves out a mode whose hill, from one minimum to the next, holds less probability.

        Returns
        -------
        ndarray
            (rows, modes), in increasing order and padded with NaN.
        """
        least = real_number(min_mass, "min_mass", zero=True)
        return self._ragged("modes", lambda some: summaries.modes(some, least))

    def hdr(self, confidence: float = 0.95) -> np.ndarray:
        """The highest-density region: the shortest union of intervals that holds `confidence`.

        For counts it is the smallest set that holds at least that, as runs of whole numbers.

        Returns
        -------
        ndarray
            (rows, intervals, 2): lower and upper ends, in increasing order and padded with NaN.
        """
        mass = probability(confidence, "confidence")
        return self._ragged("hdr", lambda some: summaries.hdr(some, mass), 2)

    def mean(self) -> np.ndarray:
        """The mean, (rows,) or (rows, responses). A t component counts at its centre.

        A categorical response has the probability of each level. With a cured class, this, `var`,
        `modes`, `hdr` and `expect` describe the uncured.
        """
        return self._squeezed(
            np.concatenate([some.mean() for _, some in in_blocks(self._mixtures)])
        )

    def expect(self, func: Callable[[np.ndarray], Any]) -> np.ndarray:
        """The expectation of ``func(y)`` in each row, such as that of `np.exp` for a logged y.

        Parameters
        ----------
        func : callable
            Applied to arrays of any shape, element by element. It may have steps and kinks, but a
            feature narrower than a third of a component's spread can be missed: use `cdf` for the
            probability of an interval.

        Returns
        -------
        ndarray
            NaN or infinite where the expectation does not exist. The cured count with
            ``func(inf)``.
        """
        self._one_response("expect")
        if not callable(func):
            raise TypeError(f"expect takes a function such as np.exp; got {func!r:.60}.")
        with np.errstate(all="ignore"):
            blocks = self._blocks(len(self), 20)
            parts = [expectation(self._mixtures.take(block), func) for block in blocks]
        return np.concatenate([np.zeros(0), *parts])

    def cov(self) -> np.ndarray:
        """The covariance, (rows, responses, responses)."""
        return np.concatenate([some.covariance() for _, some in in_blocks(self._mixtures)])

    def var(self) -> np.ndarray:
        """The variance of each response; infinite with a t component of 2 df or fewer."""
        return self._squeezed(np.diagonal(self.cov(), axis1=1, axis2=2).copy())

    def std(self) -> np.ndarray:
        """The standard deviation of each response."""
        return np.sqrt(self.var())

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: Any = None
    ) -> np.ndarray:
        """Random draws.

        Parameters
        ----------
        size : int or tuple, optional
            By default one draw per row. An integer m gives (m, rows); a tuple is the whole shape,
            as in scipy, and ends in the number of rows. Several responses add a last axis.
        random_state : int or Generator, optional
            The seed.
        """
        if isinstance(size, tuple):
            if not size or (size[-1] != len(self) and len(self) != 1):
                raise ValueError(f"size must end in the number of rows, {len(self)}; got {size}.")
            shape = size
        else:
            shape = (len(self),) if size is None else (whole_number(size, "size", 0), len(self))
        rng = np.random.default_rng(entropy_of(random_state))
        mixtures = self._mixtures
        draws = int(np.prod(shape)) // max(len(self), 1)
        parts = [
            some.draw(some.draw_components(rng, draws), rng) for _, some in in_blocks(mixtures)
        ]
        return self._squeezed(np.concatenate(parts, axis=1).reshape(*shape, mixtures.p))

    def marginal(self, response: str | int) -> "ConditionalDistribution":
        """The distribution of one response, given by name or position."""
        names = self._responses
        if response not in names and response not in range(len(names)):
            raise ValueError(f"response must be one of {listed(names)}; got {response!r}.")
        j = names.index(response) if isinstance(response, str) else response
        return ConditionalDistribution(
            self._mixtures.marginal(j), self.index, [names[j]], self._levels
        )


def distribution_of(
    source: Any, mixtures: Mixtures | Deferred, index: pd.Index
) -> ConditionalDistribution:
    return ConditionalDistribution(mixtures, index, source.responses, source.lead.recipes.levels)


def _orders(q: Any) -> np.ndarray:
    q = np.asarray(q, dtype=float)
    if ((q < 0) | (q > 1)).any():
        raise ValueError(
            f"Probabilities must lie between 0 and 1; got {q[(q < 0) | (q > 1)][0]:g}."
        )
    return q
