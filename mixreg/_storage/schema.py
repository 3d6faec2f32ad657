"""Format version 3, field by field. A key in a file never changes, whatever the code calls it.

A later feature only adds keys, and a reader gives an absent key its default.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, repeat
from typing import Any

import pandas as pd

from .._families import FAMILIES, family_of
from .._families.registry import CUSTOM, SCIPY, named, plain_model
from .._fitting.ensemble.clipping import Clipped
from .._formula.encoding.covariates import Covariate
from .._formula.encoding.recipes import Recipes
from .._inference.effects.classes import share_errors
from .._inference.effects.moves import matrix_band
from .._inference.errors.bends import Bends
from .._inference.errors.covariance import Uncertainty
from .._inference.fitted.approximation import Approximation
from .._inference.fitted.average import Average
from .._inference.fitted.chain_density import ChainDensity
from .._inference.fitted.density import Density
from .._inference.fitted.ensemble import Ensemble
from .._inference.fitted.estimate import Choice, Estimate
from .._inference.fitted.statistics import FitStatistics
from .._membership import membership_with
from .._membership.in_cells import Piecewise, Tree
from .._membership.logit import Logit
from .._model.specification import CURED, NOISE, ZEROS, Predictors, Response, Specification
from .._observation import observation_of
from .._observation.censored import CENSORED
from .._observation.truncated import TRUNCATED
from .._penalties.penalties import Penalties
from .._penalties.smoothing import Curve, Smooth, Smoothing
from .._support.caller import warn
from .._support.notes import Kind, Note
from ..exceptions import InferenceWarning, SavedModelError
from . import migrations, recipes
from .recipes import packed, unpacked

# For each section: the file's key, and the attribute that holds its value.
_RESPONSE = {
    "family": "family",
    "covariance": "covariance",
    "fixed_df": "df",
    "fixed_power": "power",
    "min_variance": "min_variance",
    "link": "link",
    "gaps": "gaps",
    "levels": "levels",
    "quadrature_nodes": "quadrature",
    "has_constant": "has_constant",
}
# The marks of an observation, which the recipes hold too, and the option that each stands for.
_OBSERVATION = {
    "censored": CENSORED,
    "truncated": TRUNCATED,
    "hurdle": "hurdle",
    "delayed_entry": "entry",
    "episodes": "episodes",
}
# Where a model has several laws, each has a section with these too.
_PLACES = {"responses": "columns", "mean": "mean_columns", "variance": "variance_columns"}
_PREDICTORS = {
    "mean_columns": "mean",
    "shared_columns": "shared",
    "variance_columns": "variance",
    "random_columns": "random",
    "zeros_columns": "zeros",
}
_MEMBERSHIP = {
    "gate_columns": "columns",
    "noise_volume": "volume",
    "transition_columns": "transition_columns",
}
_CHAIN = {"last_states": "last_states", "mean_matrix": "mean_matrix"}
_PENALTY = {"gate_penalty": "gate_ridge", "prior": "prior"}
_SMOOTH = {
    "name": "name",
    "factor": "code",
    "block": "block",
    "entries": "entries",
    "functions": "functions",
    "roughness": "roughness",
}
_CURVE = {"component": "component", "strength": "strength", "edf": "edf", "test_df": "test_df"}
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
    "starts": "n_starts",
    "starts_at_best": "n_starts_at_best",
    "cov_type": "cov_type",
    "penalties": "calibrated",
    "g_squared": "g_squared",
    "series": "n_series",
}
_ERRORS = {
    "root": "root",
    "invalid": "unidentified",
    "clusters": "clusters",
    "untrusted": "untrusted",
    "leverages": "leverages",
}
_BENDS = {"directions": "directions", "points": "points"}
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
    "mean_over_groups": "unit_mean",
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
    parts = content, *content.get("members", ()), *content.get("rivals", ())
    return [part["recipes"] for part in parts if "recipes" in part]


def _model_section(model: Specification) -> dict[str, Any]:
    section = _section(model.response, _RESPONSE)
    section |= {key: option in model.observation.options for key, option in _OBSERVATION.items()}
    section |= _section(model.predictors, _PREDICTORS)
    section |= _section(model.membership, _MEMBERSHIP)
    section |= _section(model.penalty, _PENALTY)
    section["responses"] = model.response_count
    section["zero_inflated"] = model.zero_inflated
    section["cure"] = model.cure
    section["curves"] = [
        _section(curve.smooth, _SMOOTH) | _section(curve, _CURVE)
        for curve in model.penalty.smoothing.learnt
    ]
    section["laws"] = []
    if model.composite:
        for component in model.components:
            section["laws"].append([_section(law, _RESPONSE | _PLACES) for law in component])
    return section


def _density_content(density: Density) -> dict[str, Any]:
    content: dict[str, Any] = {
        "recipes": recipes.to_record(density.recipes),
        "model": _model_section(density.layout.specification) | {"components": density.layout.k},
        "parameters": {name: packed(density.parameters[name]) for name in density.layout.blocks},
    }
    if isinstance(density.parameters, Clipped):
        content["guard"] = _section(density.parameters, _GUARD)
    if isinstance(parameters := density.parameters, Piecewise):
        content["cells"] = _section(parameters.tree, _TREE) | _section(parameters, _CELLS)
    if isinstance(density, ChainDensity):
        content["chain"] = _section(density, _CHAIN)
    if density.restrictions:
        content["restrictions"] = density.restrictions
    if density.names:
        content["component_names"] = packed(density.names)
    return content


def _note_record(note: Note) -> dict[str, Any]:
    return {
        "kind": note.kind.name.lower(),
        "finding": note.finding,
        "advice": note.advice,
        "components": list(note.components),
        "parameters": list(note.parameters),
        "warns": note.warns,
    }


def _errors_section(approximation: Approximation) -> dict[str, Any]:
    uncertainty = approximation.uncertainty
    section = _section(uncertainty, _ERRORS) | {"notes": list(map(_note_record, uncertainty.notes))}
    if approximation.bends is not None:
        section["bends"] = _section(approximation.bends, _BENDS)
    if approximation.mode is not None:
        section["mode"] = _optimum_section(approximation.mode)
    if approximation.optima:
        section["optima"] = list(map(_optimum_section, approximation.optima))
    return section


def _optimum_section(optimum: Approximation) -> dict[str, Any]:
    return {"params": packed(optimum.density.parameters.flat())} | _errors_section(optimum)


def _fit_content(estimate: Estimate, notes: Sequence[Note]) -> dict[str, Any]:
    content = _density_content(estimate.density)
    if estimate.source or estimate.known_covariates is not None:
        content["covariates"] = [
            {"name": name} | _section(covariate, _COVARIATE)
            for name, covariate in estimate.covariates().items()
        ]
    content["fit"] = _section(estimate.statistics, _FIT) | {"notes": list(map(_note_record, notes))}
    content["errors"] = _errors_section(estimate.approximation(quiet=True))
    return content


def _rival_content(rival: Estimate, pick: Estimate) -> dict[str, Any] | None:
    """None if its formula cannot be saved, which must not keep the pick from being saved."""
    try:
        content = _fit_content(rival, ())
        recipes.check_syntax(content["recipes"])
    except SavedModelError as reason:
        warn(
            InferenceWarning,
            f"The saved intervals will not allow for the model {rival.recipes.formula!r}, which "
            f"was a close rival in the selection. {reason}",
        )
        return None
    content["fit"]["llf_history"] = []
    if rival.recipes is pick.recipes:
        del content["recipes"]
    return content


def _results_content(estimate: Estimate) -> dict[str, Any]:
    content = _fit_content(estimate, [*estimate.statistics.notes, *estimate.cautions])
    recipes.check_syntax(content["recipes"])
    estimate.coefficients(0.05, quiet=True)  # the profiles that a summary shows
    content["profiles"] = [
        {"alpha": alpha, "ends": packed(ends)} for alpha, ends in estimate.known_ends.items()
    ]
    content["share_errors"] = packed(share_errors(estimate))
    if estimate.recipes.transition is not None:
        matrix_band(estimate)
        content["transition_errors"] = packed(estimate.known_move_errors)
    if rivals := [_rival_content(rival, estimate) for rival in estimate.rivals()]:
        content["rivals"] = [rival for rival in rivals if rival is not None]
    return content


def to_content(saved: Saved) -> dict[str, Any]:
    if isinstance(saved, Estimate):
        return _results_content(saved)
    if isinstance(saved, Density):
        return _density_content(saved)
    table = {name: packed(column.tolist()) for name, column in saved.table.items()}
    members = list(map(_density_content, saved.members))
    if not isinstance(saved, Ensemble):
        return {"members": members, "table": table}
    shared = [member.pop("recipes") for member in members][0]  # noqa: RUF015 (all are popped)
    return {"recipes": shared, "members": members, "table": table, "validation": saved.record}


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
            law
            for law in [vars(stats).get(name.removeprefix(SCIPY))]
            if isinstance(law, stats.rv_continuous)
        ]
    if laws := [law for given_name, law in map(named, given) if given_name == name]:
        return laws[0]
    if not name.startswith(CUSTOM):
        raise _unknown(name)
    raise SavedModelError(
        f"The model has a law of your own, of the class {name.removeprefix(CUSTOM)!r:.80}, which a "
        "file cannot hold. Pass it: load(path, family=law)."
    )


def _as_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {n: tuple(value) if isinstance(value, list) else value for n, value in fields.items()}


def _response(section: Mapping[str, Any], keys: Mapping[str, str], laws: Sequence[Any]) -> Response:
    return Response(**_as_tuples(_fields(section, keys)), law=_law(section["family"], laws))


def _smoothing(model: Mapping[str, Any]) -> Smoothing:
    curves = [
        Curve(Smooth(**_as_tuples(_fields(each, _SMOOTH))), **_fields(each, _CURVE))
        for each in model.get("curves", ())
    ]
    return Smoothing(tuple(dict.fromkeys(curve.smooth for curve in curves)), tuple(curves))


def _specification(
    model: Mapping[str, Any], options: Collection[str], laws: Sequence[Any]
) -> Specification:
    """Every key of this section shapes the density, so an unknown one cannot be passed over."""
    unknown = set(model) - {*_model_section(plain_model()), "components"}
    unknown |= {key for each in model.get("laws", ()) for law in each for key in law} - {
        *_RESPONSE,
        *_PLACES,
        *_OBSERVATION,
    }
    if unknown:
        raise _unknown(min(unknown))
    components = [
        [_response(law, _RESPONSE | _PLACES, laws) for law in each]
        for each in model.get("laws", ())
    ]
    only = replace(_response(model, _RESPONSE, laws), columns=tuple(range(model["responses"])))
    marks = {ZEROS: "zero_inflated", CURED: "cure", NOISE: "noise_volume"}
    fixed = next((kind for kind, key in marks.items() if model.get(key)), "")
    marked = [option for key, option in _OBSERVATION.items() if model.get(key)]
    return Specification(
        tuple(map(tuple, components)) or ((only,),),
        Predictors(**_fields(model, _PREDICTORS)),
        membership_with(options, Logit(**_fields(model, _MEMBERSHIP), fixed=fixed)),
        observation_of({*options, *marked}),
        Penalties.asked(**_fields(model, _PENALTY)).with_smoothing(_smoothing(model)),
    )


def _density(content: Mapping[str, Any], own_recipes: Recipes, laws: Sequence[Any]) -> Density:
    blocks = {name: unpacked(values) for name, values in content["parameters"].items()}
    layout = family_of(_specification(content["model"], own_recipes.options, laws)).layout(
        content["model"]["components"]
    )
    parameters = layout.from_blocks(blocks)
    parameters.check("the parameters")
    if "cells" in content:
        (tree := Tree(**_fields(content["cells"], _TREE))).check()
        parameters = Piecewise(layout, parameters.matrix, tree, **_fields(content["cells"], _CELLS))
    if "guard" in content:
        parameters = Clipped(layout, parameters.matrix, **_fields(content["guard"], _GUARD))
    fields = own_recipes, parameters, content.get("component_names"), content.get("restrictions", 0)
    if own_recipes.transition is not None:
        return ChainDensity(*fields, **_fields(content["chain"], _CHAIN))
    return Density(*fields)


def _note(record: Mapping[str, Any], density: Density) -> Note:
    if "parameters" not in record:
        record = migrations.with_parameters(record, list(density.params.index))
    subjects = tuple(record["components"]), tuple(record["parameters"])
    return Note(
        Kind[record["kind"].upper()],
        record["finding"],
        record["advice"],
        *subjects,
        record["warns"],
    )


def _approximation(section: Mapping[str, Any], density: Density) -> Approximation:
    notes = [_note(record, density) for record in section.get("notes", ())]
    uncertainty = Uncertainty(**_fields(section, _ERRORS), notes=notes)
    bends = Bends(**_fields(section["bends"], _BENDS)) if "bends" in section else None
    mode = section.get("mode") or migrations.gentle_gate_as_mode(section, density.parameters)
    optima = [_optimum(each, density) for each in section.get("optima", ())]
    at_mode = _optimum(mode, density) if mode else None
    return Approximation(density, uncertainty, bends, at_mode, optima)


def _optimum(section: Mapping[str, Any], density: Density) -> Approximation:
    return _approximation(section, density.at(unpacked(section["params"])))


def _estimate(content: Mapping[str, Any], density: Density) -> Estimate:
    notes = [_note(record, density) for record in content["fit"]["notes"]]
    approximation = _approximation(content["errors"], density)
    estimate = Estimate(
        density,
        FitStatistics(**_fields(content["fit"], _FIT), notes=notes),
        known_uncertainty=approximation.uncertainty,
        known_approximation=approximation,
        known_ends={each["alpha"]: unpacked(each["ends"]) for each in content.get("profiles", ())},
        known_share_errors=unpacked(content.get("share_errors")),
        known_move_errors=unpacked(content.get("transition_errors")),
    )
    if "covariates" in content:
        estimate.known_covariates = {
            each["name"]: Covariate(**_fields(each, _COVARIATE)) for each in content["covariates"]
        }
    return estimate


def _rivals(
    content: Mapping[str, Any], pick: Density, functions: Mapping[str, Any], laws: Sequence[Any]
) -> Iterator[Estimate]:
    for rival in content["rivals"]:
        own_recipes = pick.recipes
        if "recipes" in rival:
            own_recipes = recipes.from_record(rival["recipes"], functions)
        yield _estimate(rival, _density(rival, own_recipes, laws))


def from_content(
    content: Mapping[str, Any], functions: Mapping[str, Any], laws: Sequence[Any] = ()
) -> Saved:
    if "members" in content:
        known = [recipes.from_record(record, functions) for record in all_recipes(content)]
        table = pd.DataFrame({name: unpacked(column) for name, column in content["table"].items()})
        members = list(map(_density, content["members"], cycle(known), repeat(laws)))
        if "validation" in content:
            return Ensemble(members, table, (), content["validation"])
        return Average(members, table)
    density = _density(content, recipes.from_record(content["recipes"], functions), laws)
    if "fit" not in content:
        return density
    estimate = _estimate(content, density)
    if "rivals" in content:
        estimate.choice = Choice(list(_rivals(content, density, functions, laws)))
    return estimate
