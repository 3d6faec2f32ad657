"""The models of a collection: how each is described, and how its fits can be made again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._families.combinations import CROSS_VALIDATION, check_options
from ..._families.registry import class_of
from ..._formula.encoding.recipes import Recipes
from ..._model.specification import Response, Specification
from ..._support.parallel import run_tasks, working
from ..fitted.estimate import Estimate
from ..fitted.source import Source
from ..resampling.folds import fold_counts, held_out

DESCRIPTORS = (
    "formula",
    "gate",
    "transition",
    "covariance",
    "variance",
    "shared",
    "random",
    "zeros",
    "family",
    "link",
    "zero_inflated",
    "noise",
    "hurdle",
    "cure",
    "components",
)
# Columns that the table has only if some model differs from these.
_PLAIN = {
    "variance": "~ 1",
    "transition": "",
    "shared": "",
    "random": "",
    "zeros": "",
    "noise": False,
    "family": "gaussian",
    "link": "",
    "zero_inflated": False,
    "hurdle": False,
    "cure": False,
    "components": "",
}


def family_text(component: Sequence[Response], responses: Sequence[str]) -> str:
    """Its one family, or each response's."""
    if len(names := dict.fromkeys(response.family for response in component)) == 1:
        return next(iter(names))
    laws = {
        response.name or responses[j]: response.family
        for response in component
        for j in response.columns
    }
    return ", ".join(f"{name}: {family}" for name, family in laws.items())


def component_texts(model: Specification, recipes: Recipes | None) -> list[str]:
    """What each of unlike components is."""
    texts = []
    for k, component in enumerate(model.components if model.unlike else ()):
        formulas = dict(recipes.components[k]) if recipes and recipes.components else {}
        link = f"({component[0].link})" if component[0].link else ""
        variance = f", variance {formulas['variance']}" if "variance" in formulas else ""
        family = family_text(component, recipes.responses if recipes else ())
        texts.append(f"{family}{link} {formulas.get('mean', '')}".strip() + variance)
    return texts


def descriptions(
    formulas: Mapping[str, str], model: Specification, recipes: Recipes | None
) -> dict[str, Any]:
    """A model's value for each of DESCRIPTORS, and its `own_link`."""
    first = model.response
    whole_groups = model.zero_inflated and recipes is not None and recipes.grouped
    options = {
        "family": family_text(model.components[0], recipes.responses if recipes else ()),
        "covariance": first.covariance,
        "link": next((response.link for response in model.components[0] if response.link), ""),
        "own_link": first.link or class_of(first.family).links[0].name,
        "zero_inflated": "groups" if whole_groups else model.has_zeros and not model.hurdle,
        "hurdle": model.hurdle,
        "cure": model.cure,
        "noise": float(f"{model.noise:.6g}") or False,
        "components": "; ".join(component_texts(model, recipes)),
    }
    return _PLAIN | dict(formulas) | options


@dataclass(frozen=True)
class Entry:
    """One row of the table. `failure` says why there is no fit."""

    k: int
    texts: Mapping[str, Any]
    dim: float
    estimate: Estimate | None = None
    failure: str = ""

    @classmethod
    def of(cls, estimate: Estimate) -> "Entry":
        recipes, layout = estimate.density.recipes, estimate.density.layout
        texts = descriptions(recipes.texts, layout.specification, recipes)
        return cls(layout.k, texts, estimate.density.dim, estimate)


def described(entries: Sequence[Entry]) -> dict[str, Any]:
    """The columns of the table that are known before any fit."""
    columns: dict[str, Any] = {"k_components": [entry.k for entry in entries]}
    for name in DESCRIPTORS:
        if set(texts := [entry.texts[name] for entry in entries]) != {_PLAIN.get(name)}:
            columns[name] = texts
    if "link" in columns:
        columns["link"] = [entry.texts["link"] or entry.texts["own_link"] for entry in entries]
    return columns | {"dim": [entry.dim for entry in entries]}


def cross_validate(
    entries: Sequence[Entry], folds: int, entropy: int, n_jobs: int | None, progress: bool | None
) -> dict[str, np.ndarray]:
    """For each model, -2 times the summed held-out log density, its error, and the mean per row."""
    series: dict[tuple[int, object], list[tuple[int, Source]]] = {}
    for position, entry in enumerate(entries):
        if entry.estimate is not None:
            source = entry.estimate.with_rows("Cross-validation")
            check_options(source.setup.specification, [CROSS_VALIDATION])
            series.setdefault((id(source.setup), source.settings), []).append((position, source))
    sweeps = [
        members[0][1].sweep(sorted({entries[position].k for position, _ in members}))
        for members in series.values()
    ]
    sample = sweeps[0].sample
    units = round(sample.unit_copies.sum())
    weight = sample.unit_counts.sum()
    if folds > units:
        raise ValueError(f"cv_folds is {folds}, more than the {units} rows or groups.")
    tasks = [(c, left_out) for c in sweeps for left_out in fold_counts(c.sample, folds, entropy)]
    with working(n_jobs, progress, "Cross-validating", sum(len(c.ks) for c, _ in tasks)) as pool:
        sums = iter(run_tasks(held_out, tasks, pool, n_jobs))
    values = np.full((len(entries), 3), np.nan)
    for sweep, members in zip(sweeps, series.values(), strict=True):
        by_k = dict(zip(sweep.ks, np.sum([next(sums) for _ in range(folds)], axis=0), strict=True))
        for position, _ in members:
            total, squares = by_k[entries[position].k]
            error = math.sqrt(abs(squares - total**2 / weight) * weight / max(weight - 1, 1))
            values[position] = -2 * total, 2 * error, total / sample.row_weights.sum()
    return dict(zip(("cv", "cv_se", "cv_logpdf"), values.T, strict=True))
