"""From each format version to the next. What a step makes of a file never changes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._model.layout import Parameters
from .recipes import factor_records, packed, unpacked


def _renamed(section: Mapping[str, Any], **new_keys: str) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in section.items()}


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    patsy_keys = {"_all_knots": "knots", "_degree": "degree", "_constraints": "constraints"}
    patsy_keys |= {"_name": "name", "_cyclic": "cyclic"}
    for factor in factor_records(old["recipes"]):
        factor["states"] = [_renamed(state, **patsy_keys) for state in factor["states"]]
    widths = {"p": "responses", "d": "mean_columns", "q": "gate_columns", "r": "variance_columns"}
    model = _renamed(old["structure"], **widths)
    model["components"] = old["parameters"]["mean"]["shape"][0]
    new = {"recipes": old["recipes"], "model": model, "parameters": old["parameters"]}
    if "facts" in old:
        model["gate_penalty"] = old["facts"].pop("gate_penalty")
        new["fit"] = _renamed(
            old["facts"],
            n_groups="groups",
            n_dropped="dropped_rows",
            fingerprint="response_digest",
            shares="row_shares",
            n_starts="starts",
            n_starts_at_best="starts_at_best",
            calibrated="penalties",
        )
        new["errors"] = _renamed(old["uncertainty"], unidentified="invalid", doubts="warnings")
    return new


# Version 2 held notes as text. These phrases tell their kinds; any other note is a remark.
_KINDS = {
    "has collapsed:": "degenerate",
    "holds min_share": "redundant",
    "stopped before it reached": "not_converged",
    "is fitted lightly": "not_converged",
    "The information is singular": "not_identified",
    "need not be classes": "not_classes",
    "may only be a heap": "not_classes",
    "Several Poisson components": "not_classes",
    "gross outlier": "outlier",
    "The lasso chose": "chosen_terms",
    "The sandwich rests on": "few_clusters",
    "The calibrated penalties": "doubtful_choice",
    "No second start": "doubtful_search",
    "The search was interrupted": "doubtful_search",
    "has no variance": "moment",
    "has an infinite mean": "moment",
    "is far above every response": "moment",
    "run off to": "runaway",
    "The gate separates": "runaway",
    "two rows or fewer": "few_rows",
    "standard error": "no_error",
    "a sandwich has no error": "no_error",
}
_COMPONENTS = re.compile(r"(?<=omponent )\d+(, \d+)*")


def _note_record(text: str, warnings: Sequence[str] = ()) -> dict[str, Any]:
    """It lacks "parameters", whose names are known only once the model is read."""
    kind = next((kind for phrase, kind in _KINDS.items() if phrase in text), "remark")
    record = {
        "kind": kind,
        "finding": text,
        "advice": "",
        "components": [],
        "warns": text in warnings,
    }
    if len(found := list(_COMPONENTS.finditer(text))) == 1:
        record["finding"] = _COMPONENTS.sub("{components}", text)
        record["components"] = [int(number) for number in found[0][0].split(",")]
    return record


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    if "fit" not in old:
        return old
    fit = dict(old["fit"])
    errors = dict(old["errors"])
    collapse = fit.pop("collapse")
    warnings = errors.pop("warnings")
    records = [_note_record(text) for text in fit["notes"] if text != collapse]
    for sentences in filter(None, re.split(r" (?=Component \d+ has collapsed)", collapse)):
        records.append(_note_record(sentences) | {"kind": "degenerate"})
    errors["notes"] = [_note_record(text, warnings) for text in errors["notes"]]
    return old | {"fit": fit | {"notes": records}, "errors": errors}


def with_parameters(record: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """A note of version 2, with the parameters that its text lists."""
    text = record["finding"]
    positions = [
        j for j, name in enumerate(names) if re.search(re.escape(name) + r"(,|\. |\.$| and )", text)
    ]
    listed = ", ".join(names[j] for j in positions)
    if not positions or listed not in text:
        return {**record, "parameters": positions}
    return {**record, "finding": text.replace(listed, "{parameters}"), "parameters": positions}


def gentle_gate_as_mode(errors: Mapping[str, Any], parameters: Parameters) -> dict[str, Any] | None:
    """Beside a step, version 2 held the gentlest plausible gate where a mode stands now."""
    if errors.get("gentle_gate") is None:
        return None
    layout = parameters.layout
    root = unpacked(errors["root"])
    gate_root = unpacked(errors["gentle_gate_root"])
    gate = layout.positions(layout.gate)
    params = parameters.flat()
    invalid = unpacked(errors["invalid"])
    params[layout.gate_positions[1:]] = unpacked(errors["gentle_gate"])[1:]
    of_gate = np.zeros((layout.dim, len(gate)))
    of_gate[gate] = gate_root
    root[gate] = 0.0
    invalid[gate] = False
    return {
        "params": packed(params),
        "root": packed(np.hstack([root, of_gate])),
        "invalid": packed(invalid),
    }


# By the version that each reads.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: _from_version_1,
    2: _from_version_2,
}
