"""A distribution's functions agree with its density, and so with each other."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, logit

ORDERS = expit(np.array([-20, -14, -9, -6, -4, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 4, 6, 9, 14, 20]))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_PANELS = 50  # between two of those quantiles
_DRAWS = 2000


def laws_of(fitted):
    """Those of the first response in two rows. Under a far bound, the second is far out."""
    case, rows = fitted.case, fitted.data.iloc[[0, -1]].copy()
    if case.hostile == "far bound":
        far = {"shares": 0.999, "successes": 18}.get(case.kind, np.round(60 * rows.high.iloc[0]))
        rows.iloc[1, rows.columns.get_loc("floor")] = far
    return [fitted.results.get_distribution(rows[j : j + 1]).marginal(0) for j in range(2)]


def _at(function, values):
    return function(np.asarray(values, dtype=float)[:, None, None])[:, 0, 0]


def _cured(fitted, law):
    return law.sf(np.inf)[0] if fitted.case.has("cure") else 0.0


def _masses(fitted, law):
    """Points and their probabilities, from the density alone but for where to look."""
    if fitted.case.law.discrete:
        points = np.arange(law.ppf(1e-12)[0], min(law.isf(1e-11)[0], 2e4) + 1)
        return points, _at(law.pdf, points)
    ends = np.unique(_at(law.ppf, ORDERS * (1 - _cured(fitted, law))))
    kind, has_atom = fitted.case.kind, fitted.has_atom
    if kind == "real":
        centre, unit = np.median(ends), np.diff(ends).min()
        line = np.arcsinh((np.union1d(ends, [0.0] * has_atom) - centre) / unit)
    else:
        ends = ends[(ends > 0) & (ends < (1 if kind == "shares" else np.inf))]
        line = logit(ends) if kind == "shares" else np.log(ends)
        line = np.append(line[0] - [30.0, 4.0][: 2 * has_atom] if has_atom else [], line)
    edges = np.interp(np.arange((len(line) - 1) * _PANELS + 1) / _PANELS, range(len(line)), line)
    half = np.diff(edges)[:, None] / 2
    nodes = (edges[:-1, None] + half * (1 + _NODES)).ravel()
    points, slopes = {
        "real": lambda: (centre + unit * np.sinh(nodes), unit * np.cosh(nodes)),
        "positive": lambda: (np.exp(nodes), np.exp(nodes)),
        "shares": lambda: (expit(nodes), expit(nodes) * expit(-nodes)),
    }[kind]()
    masses = _at(law.pdf, points) * slopes * (half * _WEIGHTS).ravel()
    if has_atom:
        place = np.searchsorted(points, 0.0)
        return np.insert(points, place, 0.0), np.insert(masses, place, law.pdf(0.0)[0])
    return points, masses


def tables_of(fitted):
    return [(law, *_masses(fitted, law)) for law in laws_of(fitted)]


def density_integrates_to_one(fitted):
    for law, points, masses in fitted.tables:
        beyond = law.sf(points[-1])[0] if fitted.case.law.discrete else _cured(fitted, law)
        assert_allclose(masses.sum() + beyond, 1, atol=2e-3)


def tails_are_sums_of_the_density(fitted):
    for law, points, masses in fitted.tables:
        if fitted.case.law.discrete:
            chosen = np.arange(0, len(points), len(points) // 12 + 1)
            places = following = points[chosen]
        else:  # between two panels
            first = 1 if fitted.has_atom and points[0] == 0 else 0
            chosen = np.arange(first - 1 + 4 * _PANELS, len(points) - 1, 4 * _PANELS)
            chosen = chosen[(points[chosen] < 0) | (not fitted.has_atom) | bool(first)]
            places, following = points[chosen], points[chosen + 1]
        sums = np.cumsum(masses)[chosen]
        bracketed = np.clip(sums, _at(law.cdf, places), _at(law.cdf, following))
        assert_allclose(bracketed, sums, atol=1e-3)
        assert_allclose(_at(law.cdf, places) + _at(law.sf, places), 1, atol=1e-6)


def quantiles_invert_the_tails(fitted):
    for law, *_ in fitted.tables:
        cured, tails = _cured(fitted, law), np.array([1e-8, 1e-3, 0.2, 0.45])
        for inverse, tail, orders in (
            (law.ppf, law.cdf, tails * (1 - cured)),
            (law.isf, law.sf, cured + tails * (1 - cured)),
        ):
            points = _at(inverse, orders)
            step = 0.5 if fitted.case.law.discrete else 1e-9 * np.abs(points) + 1e-300
            around = np.sort([_at(tail, points - step), _at(tail, points + step)], axis=0)
            assert (around[0] <= orders * (1 + 1e-4)).all(), (around, orders)
            assert (around[1] >= orders * (1 - 1e-4)).all(), (around, orders)


def hazard_is_the_density_over_the_tail(fitted):
    for law, *_ in fitted.tables:
        step = float(fitted.case.law.discrete)
        points = _at(law.ppf, np.array([0.3, 0.7, 0.999]) * (1 - _cured(fitted, law)))
        expected = _at(law.pdf, points) / _at(law.sf, points - step)
        assert_allclose(_at(law.hazard, points), expected, rtol=1e-6)
        if fitted.case.kind in ("positive", "counts") and not fitted.case.has("truncated"):
            far = np.ceil(1e3 * points[-1:])
            assert np.isfinite(_at(law.hazard, far)).all() or np.isinf(_at(law.logpdf, far)).all()


def moments_are_those_of_the_density(fitted):
    for law, points, masses in fitted.tables:
        masses = masses / masses.sum()
        if fitted.case.kind == "levels":
            assert_allclose(law.mean()[0], _at(law.pmf, range(3)), atol=1e-9)
            continue
        mean, variance = law.mean()[0], law.var()[0]
        assert not np.isnan([mean, variance]).any()
        assert variance > 0
        if np.isinf(variance):
            assert any("mean" in note or "variance" in note for note in fitted.results.notes)
        squares = masses * (points - masses @ points) ** 2
        outermost = squares[: 4 * _PANELS].sum() + squares[-4 * _PANELS :].sum()
        if fitted.case.law.discrete:
            outermost = np.inf if points[-1] >= 2e4 else 0.0
        if outermost < 1e-3 * squares.sum():  # then the quantiles reach far enough
            assert_allclose(mean, masses @ points, atol=5e-3 * np.sqrt(squares.sum()))
            assert np.isinf(variance) or abs(variance / squares.sum() - 1) < 2e-2, variance
        elif not fitted.case.law.discrete:  # what they reach is less than the whole
            assert variance > 0.98 * squares.sum()
            assert mean > 0.98 * masses @ points or fitted.case.kind == "real"


def expectations_are_those_of_the_density(fitted):
    for law, points, masses in fitted.tables:
        if fitted.case.law.discrete and points[-1] >= 2e4:
            continue
        unit = np.abs(points[np.searchsorted(np.cumsum(masses), 0.8 * masses.sum())]) or 1.0
        expected = masses @ np.tanh(points / unit) / masses.sum()
        cured = _cured(fitted, law)
        found = law.expect(lambda y, unit=unit: np.tanh(y / unit))
        assert_allclose(found, (1 - cured) * expected + cured, atol=3e-3)
        if fitted.case.kind != "levels":
            horizon = 1.01 * unit
            area = masses @ np.clip(points, 0, horizon) + cured * horizon
            assert_allclose(law.restricted_mean(horizon), area, atol=3e-3 * horizon)


def draws_follow_the_cdf(fitted):
    for law, *_ in fitted.tables:
        points = _at(law.ppf, np.array([0.1, 0.5, 0.9]) * (1 - _cured(fitted, law)))
        shares = (law.rvs(_DRAWS, random_state=0) <= points).mean(axis=0)
        assert_allclose(shares, _at(law.cdf, points), atol=4.5 * 0.5 / np.sqrt(_DRAWS))


PROPERTIES = [
    density_integrates_to_one,
    tails_are_sums_of_the_density,
    quantiles_invert_the_tails,
    hazard_is_the_density_over_the_tail,
    moments_are_those_of_the_density,
    expectations_are_those_of_the_density,
    draws_follow_the_cdf,
]
