"""Recipes as plain JSON values, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._formula.encoding.design import Design
from .._formula.encoding.factors import Factor
from .._formula.encoding.recipes import Recipes
from .._formula.encoding.timeline import Timeline
from .._formula.language.expression import Expression
from .._formula.language.lags import Lag
from .._formula.language.safety import NUMPY_FUNCTIONS, check_term
from .._formula.language.transforms import STATEFUL, Site
from .._formula.tables.clock import Clock
from .._support.checks import listed
from ..exceptions import SavedModelError

_ROLES = ("response", "mean", "gate", "variance", "random", "bounds", "zeros", "transition")
_CLOCK = "unit", "step", "frequency", "zone", "day", "seconds"
_ROW_OPTIONS = ("grouped", "group_column", "weight_column", "weighted", "surveyed", "shared")


def packed(value: Any) -> Any:
    """Numbers, text, lists and arrays as strict JSON. Raises TypeError for anything else."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"array": packed(value.ravel().tolist()), "shape": list(value.shape)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, list | tuple):
        return [packed(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError


def unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    return np.array(unpacked(value["array"])).reshape(value["shape"])


def _state_record(site: Site, code: str) -> dict[str, Any]:
    if not site.is_builtin:
        raise SavedModelError(
            f"The term {code!r} uses a stateful transform of your own, whose state a saved file "
            "cannot hold. Compute the column beforehand, or pickle the results."
        )
    return {key: packed(getattr(site.state, name)) for key, name in STATEFUL[site.name][1].items()}


def _factor_record(factor: Factor) -> dict[str, Any]:
    expression = factor.expression
    values = {}
    numpy = {}
    functions = []
    for name, value in expression.captured.items():
        own_name = getattr(value, "__name__", "")
        if value is np or (own_name in NUMPY_FUNCTIONS and value is getattr(np, own_name)):
            numpy[name] = own_name
            continue
        try:
            values[name] = packed(value)
        except TypeError:
            functions.append(name)
    return {
        "code": expression.code,
        "columns": expression.variables,
        "values": values,
        "numpy": numpy,
        "functions": functions,
        "states": [_state_record(site, expression.code) for site in expression.sites],
        "levels": packed(factor.levels),
        "width": factor.width,
        "row_dependent": factor.row_dependent,
    }


def _timeline_record(timeline: Timeline) -> dict[str, Any]:
    return {
        "clock": {key: getattr(timeline.clock, key) for key in _CLOCK},
        "time_column": timeline.column,
        "series_column": timeline.series_column,
        "lags": {code: list(lag) for code, lag in timeline.lags.items()},
        "series": packed(timeline.labels),
        "last_ticks": packed(timeline.ends),
        "last_values": {name: packed(values) for name, values in timeline.recent.items()},
    }


def _timeline(record: Mapping[str, Any]) -> Timeline:
    return Timeline(
        Clock(*(record["clock"][key] for key in _CLOCK)),
        record["time_column"],
        record["series_column"],
        {code: Lag(*lag) for code, lag in record["lags"].items()},
        unpacked(record["series"]),
        record["last_ticks"],
        {name: unpacked(values) for name, values in record["last_values"].items()},
    )


def to_record(recipes: Recipes) -> dict[str, Any]:
    record = {
        name: getattr(recipes, name)
        for name in (
            "arrays",
            "columns",
            "partition",
            "namesakes",
            "partial",
            "episodes",
            "components",
            *_ROW_OPTIONS,
        )
    }
    if recipes.timeline is not None:
        record["timeline"] = _timeline_record(recipes.timeline)
    for role in _ROLES:
        if (design := getattr(recipes, role)) is None:
            continue
        record[role] = {
            "text": design.text,
            "names": design.names,
            "factors": [_factor_record(factor) for factor in design.factors.values()],
            "blocks": packed(design.blocks),
            "dropped": design.dropped,
        }
    return record


def factor_records(record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    return (factor for role in _ROLES if role in record for factor in record[role]["factors"])


def check_syntax(record: Mapping[str, Any]) -> None:
    for factor in factor_records(record):
        modules = [name for name, attribute in factor["numpy"].items() if attribute == "numpy"]
        borrowed = [
            name for name, attribute in factor["numpy"].items() if attribute in NUMPY_FUNCTIONS
        ]
        if len(modules) + len(borrowed) != len(factor["numpy"]):
            raise SavedModelError(
                f"The term {factor['code']!r:.200} names an unknown NumPy function."
            )
        functions = [*factor["functions"], *borrowed]
        check_term(factor["code"], factor["columns"], factor["values"], functions, modules)


def _factor(record: Mapping[str, Any], functions: Mapping[str, Any]) -> Factor:
    scope = {name: unpacked(value) for name, value in record["values"].items()}
    scope |= {
        n: np if attribute == "numpy" else getattr(np, attribute)
        for n, attribute in record["numpy"].items()
    }
    scope |= {name: functions[name] for name in record["functions"]}
    expression = Expression(record["code"], record["columns"], scope, with_coding=False)
    for site, state in zip(expression.sites, record["states"], strict=True):
        site.state = site.kind()
        for key, name in STATEFUL[site.name][1].items():
            setattr(site.state, name, unpacked(state[key]))
    levels = None if record["levels"] is None else tuple(unpacked(record["levels"]))
    return Factor(expression, levels, record["width"], record["row_dependent"])


def from_record(record: Mapping[str, Any], functions: Mapping[str, Any]) -> Recipes:
    """The record must have passed `check_syntax`."""
    needed = dict.fromkeys(
        name for factor in factor_records(record) for name in factor["functions"]
    )
    if absent := [name for name in needed if name not in functions]:
        raise SavedModelError(
            f"The formulas use {listed(absent)}, which a file cannot hold. Pass each by name: "
            f"load(path, functions={{{absent[0]!r}: ...}})."
        )
    designs = {
        role: Design(
            record[role]["text"],
            tuple(record[role]["names"]),
            {factor["code"]: _factor(factor, functions) for factor in record[role]["factors"]},
            tuple(tuple(map(tuple, block)) for block in unpacked(record[role]["blocks"])),  # type: ignore[misc]
            tuple(record[role].get("dropped", ())),
        )
        for role in _ROLES
        if role in record
    }
    arrays = record["arrays"] and {
        role: tuple(columns) for role, columns in record["arrays"].items()
    }
    fields: dict[str, Any] = designs | {name: record.get(name) for name in _ROW_OPTIONS}
    fields |= {
        name: tuple(record.get(name, ())) for name in ("partition", "namesakes", "components")
    }
    fields |= {name: record.get(name, False) for name in ("partial", "episodes")}
    if "timeline" in record:
        fields["timeline"] = _timeline(record["timeline"])
    return Recipes(**fields, arrays=arrays, columns=record.get("columns", {}))
