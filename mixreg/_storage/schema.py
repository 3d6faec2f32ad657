"""Format version 2, field by field. A key in a file never changes, whatever the code calls it.

A later feature only adds keys, and a reader gives an absent key its default.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, repeat
from typing import Any

import pandas as pd

from .._families import FAMILIES, family_of
from .._families.registry import CUSTOM, SCIPY, named
from .._fitting.ensemble.clipping import Clipped
from .._formula.encoding.covariates import Covariate
from .._formula.encoding.recipes import Recipes
from .._inference.effects.classes import share_errors
from .._inference.errors.covariance import Uncertainty
from .._inference.fitted.average import Average
from .._inference.fitted.density import Density
from .._inference.fitted.ensemble import Ensemble
from .._inference.fitted.estimate import Estimate
from .._inference.fitted.statistics import FitStatistics
from .._likelihood.model.cells import Piecewise, Tree
from .._likelihood.model.penalty import Penalty
from .._likelihood.model.specification import (
    CURED,
    NOISE,
    ZEROS,
    Membership,
    Predictors,
    Response,
    Specification,
)
from ..exceptions import SavedModelError
from . import recipes
from .recipes import packed, unpacked

# For each section: the file's key, and the attribute that holds its value.
_RESPONSE = {
    "family": "family",
    "covariance": "covariance",
    "fixed_df": "df",
    "min_variance": "min_variance",
    "link": "link",
    "censored": "censored",
    "truncated": "truncated",
    "hurdle": "hurdle",
    "delayed_entry": "entry",
    "gaps": "gaps",
    "levels": "levels",
    "quadrature_nodes": "quadrature",
    "has_constant": "has_constant",
}
# Where a model has several laws, each has a section with these too.
_PLACES = {"responses": "columns", "mean": "mean_columns", "variance": "variance_columns"}
_PREDICTORS = {
    "mean_columns": "mean",
    "shared_columns": "shared",
    "variance_columns": "variance",
    "random_columns": "random",
}
_MEMBERSHIP = {"gate_columns": "columns", "noise_volume": "volume"}
_PENALTY = {"gate_penalty": "gate_ridge", "prior": "prior"}
_FIT = {
    "llf": "llf",
    "llf_history": "llf_history",
    "log_certainty": "log_certainty",
    "nobs": "nobs",
    "groups": "n_groups",
    "dropped_rows": "n_dropped",
    "response_digest": "fingerprint",
    "grouping_digest": "grouping",
    "row_shares": "shares",
    "group_shares": "group_shares",
    "entropy": "entropy",
    "effective_units": "effective_units",
    "method": "method",
    "converged": "converged",
    "collapse": "collapse",
    "starts": "n_starts",
    "starts_at_best": "n_starts_at_best",
    "cov_type": "cov_type",
    "penalties": "calibrated",
    "notes": "notes",
    "g_squared": "g_squared",
}
_ERRORS = {
    "root": "root",
    "invalid": "unidentified",
    "notes": "notes",
    "warnings": "warnings",
    "gentle_gate": "gentle_gate",
    "gentle_gate_root": "gentle_root",
    "clusters": "clusters",
    "untrusted": "untrusted",
}
_GUARD = {
    "predictor_limits": "limits",
    "centres": "centres",
    "leverages": "leverages",
    "most_growth": "most_growth",
    "squared_columns": "squared",
    "squared_about": "middles",
    "spread_factor": "spread_factor",
}
_TREE = {"box": "box", "axes": "axes", "cuts": "cuts", "upper_halves": "uppers"}
_CELLS = {"gates": "gates", "rows": "cell_rows"}
_COVARIATE = {
    "typical": "typical",
    "levels": "levels",
    "lowest": "low",
    "highest": "high",
    "mean": "mean",
    "standard_deviation": "spread",
    "mean_over_groups": "group_mean",
}


def _section(instance: Any, keys: Mapping[str, str]) -> dict[str, Any]:
    values = {key: getattr(instance, name) for key, name in keys.items()}
    return {key: v if isinstance(v, dict) else packed(v) for key, v in values.items()}


def _fields(section: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {
        keys[key]: value if key == "penalties" else unpacked(value)
        for key, value in section.items()
        if key in keys
    }


Saved = Density | Estimate | Average


def all_recipes(content: Mapping[str, Any]) -> list[Any]:
    """The records whose terms must be checked."""
    return [own["recipes"] for own in (content, *content.get("members", ())) if "recipes" in own]


def _model_section(model: Specification) -> dict[str, Any]:
    return (
        _section(model.response, _RESPONSE)
        | _section(model.predictors, _PREDICTORS)
        | _section(model.membership, _MEMBERSHIP)
        | _section(model.penalty, _PENALTY)
        | {"responses": model.responses, "zero_inflated": model.zero_inflated, "cure": model.cure}
        | {
            "laws": [
                [_section(own, _RESPONSE | _PLACES) for own in each] for each in model.components
            ]
            * model.composite
        }
    )


def to_content(saved: Saved) -> dict[str, Any]:
    if isinstance(saved, Average):
        table = {name: packed(column.tolist()) for name, column in saved.table.items()}
        members = list(map(to_content, saved.members))
        if not isinstance(saved, Ensemble):
            return {"members": members, "table": table}
        shared = [member.pop("recipes") for member in members][0]  # noqa: RUF015 (all are popped)
        return {"recipes": shared, "members": members, "table": table, "validation": saved.record}
    density = saved if isinstance(saved, Density) else saved.density
    content: dict[str, Any] = {
        "recipes": recipes.to_record(density.recipes),
        "model": _model_section(density.layout.specification) | {"components": density.layout.k},
        "parameters": {name: packed(density.parameters[name]) for name in density.layout.blocks},
    }
    if isinstance(density.parameters, Clipped):
        content["guard"] = _section(density.parameters, _GUARD)
    if isinstance(own := density.parameters, Piecewise):
        content["cells"] = _section(own.tree, _TREE) | _section(own, _CELLS)
    if density.restrictions:
        content["restrictions"] = density.restrictions
    if density.names:
        content["component_names"] = packed(density.names)
    if isinstance(saved, Estimate):
        if saved.source or saved.known_covariates is not None:
            content["covariates"] = [
                {"name": name} | _section(own, _COVARIATE)
                for name, own in saved.covariates().items()
            ]
        notes = [*saved.statistics.notes, *saved.alternatives]
        content["fit"] = _section(replace(saved.statistics, notes=notes), _FIT)
        saved.coefficients(0.05, quiet=True)  # the profiles that a summary shows
        content["profiles"] = [
            {"alpha": a, "ends": packed(own)} for a, own in saved.known_ends.items()
        ]
        content["share_errors"] = packed(share_errors(saved))
        content["errors"] = _section(saved.uncertainty(quiet=True), _ERRORS)
    return content


def _unknown(name: Any) -> SavedModelError:
    return SavedModelError(
        f"The model uses {name!r:.80}, which this mixreg does not know. If a newer mixreg saved "
        "it, upgrade."
    )


def _law(name: str, given: Sequence[Any]) -> Any:
    """The SciPy object of a family, if it has one. Files never hold code."""
    if name in FAMILIES:
        return None
    if name.startswith(SCIPY):
        from scipy import stats

        given = [
            own
            for own in [vars(stats).get(name.removeprefix(SCIPY))]
            if isinstance(own, stats.rv_continuous)
        ]
    if laws := [law for own, law in map(named, given) if own == name]:
        return laws[0]
    if not name.startswith(CUSTOM):
        raise _unknown(name)
    raise SavedModelError(
        f"The model has a law of your own, of the class {name.removeprefix(CUSTOM)!r:.80}, which a "
        "file cannot hold. Pass it: load(path, family=law)."
    )


def _response(section: Mapping[str, Any], keys: Mapping[str, str], laws: Sequence[Any]) -> Response:
    fields: dict[str, Any] = {
        n: tuple(own) if isinstance(own, list) else own for n, own in _fields(section, keys).items()
    }
    return Response(**fields, law=_law(section["family"], laws))


def _specification(model: Mapping[str, Any], laws: Sequence[Any]) -> Specification:
    """Every key of this section shapes the density, so an unknown one cannot be passed over."""
    unknown = set(model) - {*_model_section(Specification()), "components"}
    unknown |= {key for each in model.get("laws", ()) for own in each for key in own} - {
        *_RESPONSE,
        *_PLACES,
    }
    if unknown:
        raise _unknown(min(unknown))
    components = [
        [_response(own, _RESPONSE | _PLACES, laws) for own in each]
        for each in model.get("laws", ())
    ]
    only = replace(_response(model, _RESPONSE, laws), columns=tuple(range(model["responses"])))
    fixed = ZEROS if model.get("zero_inflated") else NOISE * bool(model.get("noise_volume"))
    return Specification(
        tuple(map(tuple, components)) or ((only,),),
        Predictors(**_fields(model, _PREDICTORS)),
        Membership(**_fields(model, _MEMBERSHIP), fixed=CURED if model.get("cure") else fixed),
        Penalty(**_fields(model, _PENALTY)),
    )


def _density(content: Mapping[str, Any], own_recipes: Recipes, laws: Sequence[Any]) -> Density:
    blocks = {name: unpacked(values) for name, values in content["parameters"].items()}
    layout = family_of(_specification(content["model"], laws)).layout(
        content["model"]["components"]
    )
    parameters = layout.from_blocks(blocks)
    parameters.check("the parameters")
    if "cells" in content:
        (tree := Tree(**_fields(content["cells"], _TREE))).check()
        parameters = Piecewise(layout, parameters.matrix, tree, **_fields(content["cells"], _CELLS))
    if "guard" in content:
        parameters = Clipped(layout, parameters.matrix, **_fields(content["guard"], _GUARD))
    return Density(
        own_recipes,
        parameters,
        content.get("component_names"),
        content.get("restrictions", 0),
    )


def from_content(
    content: Mapping[str, Any], functions: Mapping[str, Any], laws: Sequence[Any] = ()
) -> Saved:
    known = [recipes.from_record(record, functions) for record in all_recipes(content)]
    if "members" in content:
        table = pd.DataFrame({name: unpacked(column) for name, column in content["table"].items()})
        members = list(map(_density, content["members"], cycle(known), repeat(laws)))
        if "validation" in content:
            return Ensemble(members, table, (), content["validation"])
        return Average(members, table)
    density = _density(content, known[0], laws)
    if "fit" not in content:
        return density
    uncertainty = Uncertainty(**_fields(content["errors"], _ERRORS))
    estimate = Estimate(density, FitStatistics(**_fields(content["fit"], _FIT)), None, uncertainty)
    estimate.known_ends = {
        own["alpha"]: unpacked(own["ends"]) for own in content.get("profiles", ())
    }
    estimate.known_share_errors = unpacked(content.get("share_errors"))
    if "covariates" in content:
        estimate.known_covariates = {
            own["name"]: Covariate(**_fields(own, _COVARIATE)) for own in content["covariates"]
        }
    return estimate
