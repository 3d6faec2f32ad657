"""Blocks of parameters. A block is the one place that knows its size, ties, labels and units."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .conditioning import Bases, Conditioning
from .sample import Sample
from .specification import Specification

# For each block by name, one row of entries per component.
Entries = Mapping[str, np.ndarray]


# A spread 20 times under one regression's is two of these away. The prior's pull grows only with
# the logarithm, so the rows of a component that is really tight outweigh it.
_PRIOR_LOG_SCALE = 1.5
_PRIOR_SPREAD = 3.0  # of the other entries: shapes and correlations, mostly as logarithms
_SLOPE_BOUND = 30.0  # on log variance per standard deviation of a covariate


class ColumnNames(NamedTuple):
    """The names of the designs' columns."""

    responses: Sequence[str]
    mean: Sequence[str]
    gate: Sequence[str]
    variance: Sequence[str]
    random: Sequence[str]
    zeros: Sequence[str] = ()
    transition: Sequence[str] = ()
    predictors: Sequence[str] = ()  # of the means, where they are not the responses


@dataclass(frozen=True)
class Label:
    """What one entry of `params` is."""

    kind: str  # such as "mean", "gate" or "sigma2"
    parts: tuple[str, ...] = ()
    positive: bool = False
    component: int | None = None  # None where all components share it
    caption: str = ""  # its name in a component's table, if not "kind(parts)"
    limits: tuple[float, float] = (-np.inf, np.inf)
    origin: int | None = None  # of a chain's move into the component

    def __str__(self) -> str:
        numbers = [str(k) for k in (self.origin, self.component) if k is not None]
        index = f"[{','.join(numbers)}]" if numbers else ""
        return ".".join((self.kind + index, *self.parts))


def numbered(k: int, size: int, *, tied: bool = False) -> np.ndarray:
    """(k, size): entries numbered from 0, with the same numbers in every row if they are tied."""
    return np.arange(size) + np.arange(k)[:, None] * (0 if tied else size)


@dataclass(frozen=True)
class Block(ABC):
    """So many entries in each component's row, in the engine's units and in the user's."""

    specification: Specification

    name: ClassVar[str]
    bounds: ClassVar[tuple[Any, Any]] = (-np.inf, np.inf)  # in the engine's units
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of an interval, in the user's units
    least_size: ClassVar[float] = 0.1  # of an entry, for the step of a difference at zero

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def labels(self, names: ColumnNames) -> list[Label]:
        """One for each entry, without its component."""

    @abstractmethod
    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        """This block's entries in the user's units. The input may be complex, for derivatives."""

    @abstractmethod
    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        """The inverse of `to_user`."""

    def free(self, k: int) -> np.ndarray:
        """(k, size): each entry's number among this block's free parameters, or -1 if fixed."""
        return numbered(k, self.size, tied=self.specification.tied)

    @property
    def start(self) -> np.ndarray | float:
        """Where a start puts the entries, in the engine's units."""
        return 0.0

    @property
    def other_starts(self) -> tuple[float, ...]:
        """For an entry whose likelihood may have a peak on each side."""
        return ()

    @property
    def has_m_step(self) -> np.ndarray | bool:
        """Whether a family's closed-form M-step moves the entries."""
        return False

    @property
    def fixed_value(self) -> np.ndarray | float:
        """The value of the entries that are not free, in the user's units."""
        return 0.0

    @property
    def scale_count(self) -> int:
        """How many of the last entries are log scales, which need a floor."""
        return 0

    @property
    def prior_spreads(self) -> np.ndarray:
        """Of the weak prior, a Gaussian law about `start` in the engine's units."""
        return np.where(
            np.arange(self.size) < self.size - self.scale_count, _PRIOR_SPREAD, _PRIOR_LOG_SCALE
        )

    def unit(self, conditioning: Conditioning) -> float:
        """For a block that is one predictor: that predictor less the engine's entry."""
        return self.scale_count * np.log(conditioning.spread[0, 0])

    def design(self, sample: Sample) -> np.ndarray | None:
        """(rows, size), for a block that is one predictor with covariates of its own."""
        return None

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        """The user's entries in their natural shape, such as matrices."""
        return entries

    def flattened(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `shaped`."""
        return values.reshape(len(values), self.size)

    def check(self, values: np.ndarray, where: str) -> None:
        """Raise unless a density can have these shaped values."""
        if not np.isfinite(values).all():
            raise ValueError(f"{where} must be finite.")


class Mean(Block):
    """The coefficients of the linear predictor, one response after another."""

    name = "mean"

    @property
    def size(self) -> int:
        return self.specification.p * self.specification.d

    def free(self, k: int) -> np.ndarray:
        unshared = self.has_m_step
        free = np.full((k, self.size), -1)
        shared = ~unshared
        unshared[:1] &= not self.specification.response.has_thresholds
        free[:, unshared] = numbered(k, unshared.sum())
        free[:, shared] = k * unshared.sum() + np.arange(shared.sum())
        return free

    @property
    def has_m_step(self) -> np.ndarray:
        """Shared columns come last, so conditioning keeps their coefficients among themselves."""
        return np.arange(self.size) % self.specification.d < self.specification.unshared

    def labels(self, names: ColumnNames) -> list[Label]:
        predictors = names.predictors or names.responses
        named = len(names.responses) > 1 or list(predictors) != list(names.responses)
        parts = [((y,) if named else ()) + (x,) for y in predictors for x in names.mean]
        kinds = np.where(self.has_m_step, "mean", "shared").tolist()
        return [
            Label(kind, words, caption=": ".join(words))
            for kind, words in zip(kinds, parts, strict=True)
        ]

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        """(k, columns, responses)."""
        return entries.reshape(-1, self.specification.p, self.specification.d).swapaxes(1, 2)

    def flattened(self, values: np.ndarray) -> np.ndarray:
        return values.swapaxes(1, 2).reshape(len(values), self.size)

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        scaled = self.shaped(engine["mean"]) @ conditioning.spread
        return self.flattened(conditioning.pilot + solved(conditioning.bases.mean, scaled))

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        shifts = conditioning.bases.mean @ (self.shaped(user["mean"]) - conditioning.pilot)
        return self.flattened(shifts @ np.linalg.inv(conditioning.spread))


def solved(matrix: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The solutions for sides (count, rows, columns), from one factorisation of the matrix."""
    count, rows, columns = sides.shape
    solutions = np.linalg.solve(matrix, sides.swapaxes(0, 1).reshape(rows, count * columns))
    return solutions.reshape(rows, count, columns).swapaxes(0, 1)


class Stretch(NamedTuple):
    """The entries of a gate that belong to one logistic regression."""

    columns: slice
    name: str  # of its design
    basis: np.ndarray
    constant: np.ndarray  # its conditioned coefficients that are closest to the constant 1

    def design(self, sample: Sample) -> np.ndarray:
        return sample.columns.get(self.name, sample.z)[:, : len(self.basis)]


class Gate(Block):
    """The coefficients of the weights' logits. Component 0 is the reference.

    With a fixed component, the engine takes that one as the reference, and all its rows are free.
    For the user, row 0 then holds the fixed component's coefficients.
    """

    name = "gate"

    @property
    def has_m_step(self) -> bool:
        return True

    @property
    def size(self) -> int:
        return self.specification.q

    def free(self, k: int) -> np.ndarray:
        if self.specification.fixed:
            return np.roll(numbered(k, self.size), 1, axis=0)
        return np.vstack([np.full(self.size, -1), numbered(k - 1, self.size)])

    def shaped(self, entries: np.ndarray, reference: int = 0) -> np.ndarray:
        """A row for every component."""
        if not self.specification.fixed:
            return entries
        return np.vstack([np.full_like(entries[:1], reference), entries[1:], entries[:1]])

    def flattened(self, values: np.ndarray) -> np.ndarray:
        return np.vstack([values[-1:], values[1:-1]]) if self.specification.fixed else values

    def labels(self, names: ColumnNames) -> list[Label]:
        return [Label("gate", (column,), caption=column) for column in names.gate]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        parts = [
            np.linalg.solve(stretch.basis, engine["gate"][:, stretch.columns].T).T
            for stretch in self.stretches(conditioning.bases)
        ]
        return np.hstack(parts) + 0.0

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        stretches = self.stretches(conditioning.bases)
        return np.hstack([user["gate"][:, each.columns] @ each.basis.T for each in stretches])

    def stretches(self, bases: Bases) -> list[Stretch]:
        """A gate that was profiled out has none of the columns."""
        q = self.specification.q
        return [Stretch(slice(0, q), "gate", bases.gate[:q, :q], bases.gate_constant[:q])]

    def rearranged(self, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Rows of parameters whose own entries allow for this new `order` of the components."""
        return rows


class Real(Block):
    """One number for each component. The user sees `of_entry` of what the engine holds."""

    of_entry: ClassVar[np.ufunc] = np.positive
    entry_of: ClassVar[np.ufunc] = np.positive

    @property
    def size(self) -> int:
        return 1

    def labels(self, names: ColumnNames) -> list[Label]:
        return [Label(self.name, positive=self.of_entry is np.exp, limits=self.limits)]

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        return entries[:, 0]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return self.of_entry(engine[self.name])

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return self.entry_of(user[self.name])


class Positive(Real):
    """The engine holds its logarithm."""

    of_entry = np.exp
    entry_of = np.log
    least_size = 0.0

    def check(self, values: np.ndarray, where: str) -> None:
        if not (values > 0).all():
            raise ValueError(f"In {where}, {self.name} must be positive.")


class VarianceSlopes(Block):
    """The variance formula's coefficients, which multiply a squared spread by exp(v'slopes)."""

    name = "variance"
    bounds = (-_SLOPE_BOUND, _SLOPE_BOUND)

    @property
    def size(self) -> int:
        return self.specification.r

    def labels(self, names: ColumnNames) -> list[Label]:
        return [Label("variance", (v,), caption=f"ln variance: {v}") for v in names.variance]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return engine["variance"] @ np.linalg.inv(conditioning.bases.variance).T

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return user["variance"] @ conditioning.bases.variance.T


class Dispersion(Positive):
    """A law's spread, where the variance covariates are zero: exp(power * its linear predictor).

    That predictor is the logarithm of a scale, in the units of the mean's predictor. The engine
    holds it over the spread of one regression, and keeps it above a floor.
    """

    power: ClassVar[float] = 1.0

    @property
    def scale_count(self) -> int:
        return 1

    def _shift(self, slopes: np.ndarray | None, conditioning: Conditioning) -> np.ndarray:
        """From the engine's entry to the predictor at zero, given the user's variance slopes."""
        shift = np.asarray(self.unit(conditioning))
        if slopes is None:
            return shift
        return shift - (slopes @ conditioning.bases.variance_centre)[:, None] / (
            1 + self.scale_count
        )

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        block = VarianceSlopes(self.specification)
        slopes = block.to_user(engine, conditioning) if block.size else None
        return np.exp(self.power * (engine[self.name] + self._shift(slopes, conditioning)))

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        slopes = user["variance"] if self.specification.r else None
        return np.log(user[self.name]) / self.power - self._shift(slopes, conditioning)


class Scale(Dispersion):
    """That of a law with a location."""

    name = "scale"


class RelativeDispersion(Dispersion):
    """Its predictor is the logarithm of a spread over the mean, which has no units."""

    def unit(self, conditioning: Conditioning) -> float:
        return np.log(conditioning.relative_spread or conditioning.spread[0, 0])
