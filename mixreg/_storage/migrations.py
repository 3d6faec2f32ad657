"""From each format version to the next. These work on plain JSON values, and never change."""

from collections.abc import Callable, Mapping
from typing import Any

from .recipes import factor_records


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


# By the version that each reads.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_version_1}
