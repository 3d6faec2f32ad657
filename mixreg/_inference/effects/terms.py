"""Wald tests of whole terms: all the columns of a factor or a spline at once."""

from typing import Any

import numpy as np
import pandas as pd

from ..._support.caller import warn
from ..._support.checks import listed, one_of
from ...exceptions import InferenceWarning
from ..errors.hypotheses import chi2_result, wald_test
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from ..fitted.smooths import curves_of, flatness_test


def _positions(density: Density) -> dict[str, np.ndarray]:
    """For each term, (components, coefficients): where they are in `params`."""
    layout = density.layout
    recipes = density.recipes
    blocks = [
        ("", recipes.mean, layout.mean_positions),
        ("gate.", recipes.gate, layout.gate_positions[1:]),
        ("variance.", recipes.variance, layout.free[:, layout["variance"]]),
    ]
    if recipes.transition is not None:
        of_moves = layout.gate_block.of_moves(layout.gate_positions)[:, 1:]
        blocks.append(("transition.", recipes.transition, of_moves))
    return {
        prefix + term: places[..., columns].reshape(len(places), -1)
        for prefix, design, places in blocks
        for term, columns in design.terms.items()
        if places.size and places[..., columns].max() >= 0
    }


def _test(estimate: Estimate, matrix: np.ndarray, term: str) -> Any:
    """With NaN and the reason, where the errors cannot carry it."""
    try:
        return wald_test(matrix, estimate.density.params, estimate.uncertainty(quiet=True))
    except ValueError as reason:
        warn(InferenceWarning, f"The test of {term!r} is NaN. {reason}")
        return chi2_result(np.nan, len(matrix))


def equality_test(estimate: Estimate, term: Any) -> Any:
    density = estimate.density
    layout = estimate.density.layout
    known = {
        name: positions
        for name, positions in _positions(density).items()
        if not name.startswith(("gate.", "transition."))
    }
    for label, position in zip(density.labels, range(layout.dim), strict=True):
        if label.positive and not label.parts and not label.component:
            known.setdefault(label.kind, layout.free[:, layout.free[0] == position][:, :1])
    columns = {
        name: layout.mean_positions[..., j] for j, name in enumerate(density.recipes.mean.names)
    }

    def key(name: Any) -> list[str]:
        return sorted("".join(str(name).split()).split(":"))

    alike = [places for name, places in (columns | known).items() if key(name) == key(term)]
    if term is None:
        slopes = [j for j, name in enumerate(columns) if name not in ("Intercept", "const")]
        if not slopes:
            raise ValueError(
                "The means have no slopes. Name a term, as in test_equal('Intercept')."
            )
        places = layout.mean_positions[..., slopes]
    else:
        places = alike[-1] if alike else known[one_of(term, "term", known)]
    if (places == places[0]).all():
        raise ValueError(
            f"{term or 'Each slope'!r} has a single value for all components, so there is "
            "nothing to compare."
            + (f" The terms are {listed(known)}." if layout.k > 1 else " Fit at least two.")
        )
    unit = np.eye(layout.dim + 1)[:, :-1]  # a coefficient that a component lacks is zero
    matrix = np.unique((unit[places[1:]] - unit[places[0]]).reshape(-1, layout.dim), axis=0)
    return _test(estimate, matrix[matrix.any(axis=1)], "all slopes" if term is None else term)


def term_tests(estimate: Estimate) -> Any:
    from ..errors.printed import TermTests

    unit = np.eye(estimate.density.layout.dim)
    rows = {}
    for term, places in _positions(estimate.density).items():
        layout = estimate.density.layout
        curves = [c for c in curves_of(layout) if np.isin(c.positions(layout), places).all()]
        if curves:  # a test of all their coefficients would count directions that are shrunk away
            statistic, df, _ = np.sum([flatness_test(estimate, curve) for curve in curves], axis=0)
            test = chi2_result(statistic, int(df))
        else:
            test = _test(estimate, unit[np.unique(places[places >= 0])], term)
        rows[term] = test.statistic, float(test.pvalue), test.df_denom
    table = pd.DataFrame(rows.values(), list(rows), ["statistic", "pvalue", "df_constraint"])
    return TermTests(None, "chi2", None, table=table)
