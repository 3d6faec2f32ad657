"""The models of a collection: how each is described, and how its fits can be made again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._fitting.fit import Chain
from .._inference.folds import fold_counts, held_out
from .._parallel import run_tasks, working
from ..results import MixtureResults

DESCRIPTORS = ("formula", "gate", "covariance", "variance", "family")
_PLAIN = {"variance": "~ 1", "family": "gaussian"}  # columns that the table has only if used


@dataclass(frozen=True)
class Entry:
    """One row of the table. `texts` follow DESCRIPTORS; `failure` says why there is no fit."""

    k: int
    texts: tuple[str, ...]
    dim: float
    results: MixtureResults | None = None
    failure: str = ""

    @classmethod
    def of(cls, results: MixtureResults) -> "Entry":
        recipes, structure = results.density._recipes, results.density._structure
        gate, variance = f"~ {recipes.gate.text}", f"~ {recipes.variance.text}"
        texts = recipes.formula, gate, structure.covariance, variance, structure.family
        return cls(results.k_components, texts, results.dim, results)


def described(entries: Sequence[Entry]) -> dict[str, Any]:
    """The columns of the table that are known before any fit."""
    columns: dict[str, Any] = {"k_components": [entry.k for entry in entries]}
    for name, texts in zip(DESCRIPTORS, zip(*(e.texts for e in entries), strict=True), strict=True):
        if set(texts) != {_PLAIN.get(name)}:
            columns[name] = texts
    return columns | {"dim": [entry.dim for entry in entries]}


def chain_of(results: MixtureResults, ks: Sequence[int], purpose: str) -> Chain:
    """The search that made these results, for other K."""
    origin = results._with_rows(purpose)
    setup = origin.model._setup
    return Chain(setup.sample, setup.specification, ks, origin.settings)


def cross_validate(
    entries: Sequence[Entry], folds: int, entropy: int, n_jobs: int | None, progress: bool | None
) -> dict[str, np.ndarray]:
    """For each model, -2 times the summed held-out log density, its error, and the mean per row."""
    families: dict[tuple[int, object], list[tuple[int, MixtureResults]]] = {}
    for position, entry in enumerate(entries):
        if entry.results is not None:
            origin = entry.results._with_rows("Cross-validation")
            key = id(origin.model._setup), origin.settings
            families.setdefault(key, []).append((position, entry.results))
    chains = [
        chain_of(members[0][1], sorted({fit.k_components for _, fit in members}), "")
        for members in families.values()
    ]
    sample = chains[0].sample
    units = round(sample.unit_counts.sum())
    if folds > units:
        raise ValueError(f"cv_folds is {folds}, more than the {units} rows or groups.")
    tasks = [(c, left_out) for c in chains for left_out in fold_counts(c.sample, folds, entropy)]
    with working(n_jobs, progress, "Cross-validating", sum(len(c.ks) for c, _ in tasks)) as crew:
        sums = iter(run_tasks(held_out, tasks, crew, n_jobs))
    values = np.full((len(entries), 3), np.nan)
    for chain, members in zip(chains, families.values(), strict=True):
        by_k = dict(zip(chain.ks, np.sum([next(sums) for _ in range(folds)], axis=0), strict=True))
        for position, fit in members:
            total, squares = by_k[fit.k_components]
            error = math.sqrt(abs(squares - total**2 / units) * units / (units - 1))
            values[position] = -2 * total, 2 * error, total / sample.nobs
    return dict(zip(("cv", "cv_se", "cv_logpdf"), values.T, strict=True))
