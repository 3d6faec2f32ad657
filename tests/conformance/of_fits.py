"""The likelihood, its derivatives, effects and intervals, and what must change nothing."""

import pickle

import numpy as np
import polars
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mixreg

from .catalogue import GROUPED, TIMES


def _log_probabilities(case, results, rows, history=None):
    """Of what each row tells, from the distribution's own functions."""
    law = results.get_distribution(rows, history=history)
    y, step = rows.y.to_numpy(), float(case.law.discrete)
    if case.has("several", "spectral"):
        return law.logpdf(rows[["y", "y2"]].to_numpy())
    chances = law.pdf(y)
    if case.has("censored"):
        chances = np.where(y >= rows.high, law.sf(rows.high - step), chances)
        chances = np.where(y <= rows.low, law.cdf(rows.low), chances)
    if case.has("interval"):
        below, above = rows.under - step, rows.over
        between = np.where(
            law.cdf(above) < 0.5, law.cdf(above) - law.cdf(below), law.sf(below) - law.sf(above)
        )
        chances = np.where(rows.under == rows.over, chances, between)
    if case.has(*TIMES):
        chances = np.where(rows.event, chances, law.sf(y))
    if case.has("entry", "episodes"):
        chances = chances / law.sf(rows.entry)
    is_exact = not case.has("censored", "interval", *TIMES)
    return law.logpdf(y) if is_exact else np.log(chances)


def llf_is_a_plain_sum(fitted):
    case, data, results = fitted.case, fitted.data, fitted.results
    assert -1e30 < results.llf < np.inf
    assert_allclose(results.model.loglikeobs(results.params).sum(), results.llf, rtol=1e-7)
    weights = data.times if case.has("freq_weights") else 1.0
    in_groups = case.has(*GROUPED) and not case.has("transition")
    if case.has("sample_weight"):
        units = data.groupby("id").weight.first() if in_groups else data.weight
        weights = data.weight * units.sum() / (units**2).sum()
    beyond_the_distribution = case.has("noise", "partial") or (
        case.has("zero_inflated", "zeros")
        and case.has("censored", "interval")
        and not case.law.discrete
    )
    if not in_groups:
        assert_allclose((weights * results.logpdf(data)).sum(), results.llf, rtol=1e-7, atol=1e-5)
        if not beyond_the_distribution:
            logs = _log_probabilities(case, results, data)
            assert_allclose(logs, results.logpdf(data), rtol=1e-5, atol=1e-5)
    elif not (beyond_the_distribution or case.has("entry", "freq_weights")):
        # By the chain rule, each row given the earlier ones of its group.
        nth, logs = data.groupby("id").cumcount(), np.zeros(len(data))
        for j in range(nth.max() + 1):
            history = data[nth < j] if j else None
            logs[nth == j] = _log_probabilities(case, results, data[nth == j], history)
        assert_allclose((weights * logs).sum(), results.llf, atol=0.05)


def llf_is_no_lower_than_at_the_truth(fitted):
    """The fit stands for the truth, and gives new responses."""
    case, results = fitted.case, fitted.results
    if (
        results.status != "ok"
        or case.has("partition", "noise", "gate_penalty", "episodes", "smooth")
        or case.hostile
    ):
        return
    drawn = results.density.simulate(fitted.data, seed=1)
    if case.has("interval"):
        drawn["y"] = drawn["interval(under, over)"]
    model = case.model(case.recorded(drawn), prior=None)
    if model.exog_names == list(results.params.index):  # a level may not have been drawn
        least = model.loglike(results.params) - 1e-3
        assert model.fit(effort=fitted.effort).llf >= least or model.fit().llf >= least


def derivatives_match_differences(fitted):
    """Along one random direction, in standard errors."""
    results, case = fitted.results, fitted.case
    errors = results.bse.to_numpy()
    if case.law.has_kink or not np.isfinite(errors).all() or case.has("partition"):
        return
    model, rng = results.model, np.random.default_rng(0)
    sizes = np.minimum(errors, np.abs(results.params.to_numpy()) / 10)
    point = results.params.to_numpy() + 0.02 * sizes * rng.normal(size=len(sizes))
    step = 1e-2 * sizes * rng.normal(size=len(sizes))
    score, hessian = model.score(point), model.hessian(point)
    bends = np.abs(step) @ np.abs(hessian) @ np.abs(step)
    rise = (model.loglike(point + step) - model.loglike(point - step)) / 2
    assert_allclose(score @ step, rise, rtol=1e-2, atol=0.05 * bends)
    change = (model.score(point + step) - model.score(point - step)) / 2
    assert_allclose(hessian @ step * step, change * step, rtol=1e-2, atol=5e-3 * bends)


def _under_the_same_weights(results, data, shift):
    weights = results.predict(data, "weights").to_numpy()
    means = results.predict(data.assign(x=data.x + shift), "component_means").to_numpy()
    means = means.reshape(*weights.shape, -1)
    weights = weights * ~np.isnan(means[..., 0])  # the cured have no mean
    return np.nansum(weights[..., None] * means, axis=1) / weights.sum(axis=1, keepdims=True)


def effects_match_differences(fitted):
    results, data = fitted.results, fitted.data
    step = 1e-4 * data.x.std()
    above, below = (results.predict(data.assign(x=data.x + h)) for h in (step, -step))
    if fitted.case.has("transition"):  # the earlier rows are held as they are
        above, below = (_under_the_same_weights(results, data, h) for h in (step, -step))
    weights = {"freq_weights": data.times, "sample_weight": data.weight}
    chosen = next((weights[name] for name in weights if fitted.case.has(name)), None)
    with np.errstate(invalid="ignore"):
        expected = np.average(above - below, axis=0, weights=chosen) / (2 * step)
    effects = results.get_margeff()
    found = np.ravel(effects.summary_frame().coef["x"])
    if np.isfinite(expected).all():
        assert_allclose(
            found, expected, rtol=2e-3, atol=1e-6 * np.abs(above).max(axis=None) / data.x.std()
        )
    else:
        assert not np.isfinite(found).all()
        assert any("not finite" in note for note in effects.notes)


def _check_range(frame, value, ends, lowest=-np.inf, highest=np.inf):
    lower, upper = (frame[end].to_numpy() for end in ends)
    slack = 1e-9 * np.abs(frame[value].to_numpy())
    with np.errstate(invalid="ignore"):
        assert not (lower > frame[value] + slack).any()
        assert not (upper < frame[value] - slack).any()
    assert not (lower < lowest).any()
    assert not (upper > highest).any()


def intervals_stay_in_range(fitted):
    results, rows = fitted.results, fitted.data[:6]
    ends = "ci_lower", "ci_upper"
    table = results.summary_frame()
    _check_range(table, "coef", ends)
    positive = table.index.str.match(r"sigma|scale|shape|phi|alpha|precision|df|volume")
    _check_range(table[positive], "coef", ends, 0)
    limits = {"real": (), "shares": (0, 1), "levels": (0, 1), "successes": (0, 20)}
    for which, within in (("mean", limits.get(fitted.case.kind, (0,))), ("weights", (0, 1))):
        frame = results.get_prediction(rows, which).summary_frame()
        if frame.columns.nlevels > 1:
            frame = frame.stack(level=0, future_stack=True)
        _check_range(frame, "mean", ("mean_ci_lower", "mean_ci_upper"), *within)


def figures_at_a_horizon_match_the_distribution(fitted):
    if not fitted.case.has(*TIMES):
        return
    results, rows, horizon = fitted.results, fitted.data[:4], fitted.data.y.median()
    step = 1e-4 * fitted.data.x.std()
    for which, highest in (("sf", 1), ("restricted_mean", horizon)):
        here, above, below = (
            getattr(results.get_distribution(rows.assign(x=rows.x + h)), which)(horizon)
            for h in (0, step, -step)
        )
        frame = results.get_prediction(rows, which, horizon=horizon).summary_frame()
        assert_allclose(frame["mean"], here, rtol=1e-8)
        _check_range(frame, "mean", ("mean_ci_lower", "mean_ci_upper"), 0, highest)
        if not fitted.case.has("freq_weights", "sample_weight", "transition"):
            effect = (
                results.get_margeff(which, data=rows, horizon=horizon).summary_frame().coef["x"]
            )
            assert_allclose(effect, (above - below).mean() / (2 * step), rtol=2e-3, atol=1e-6)


def _at_the_estimates(fitted, data, params=None, **changes):
    params = fitted.results.params if params is None else params
    return fitted.case.model(data, **changes).fit(start_params=params, maxiter=0)


def order_and_the_kind_of_frame_change_nothing(fitted):
    results, data = fitted.results, fitted.data
    shuffled = polars.from_pandas(data.sample(frac=1, random_state=0))
    if fitted.case.has("smooth"):  # a fit would learn the smoothness anew
        assert_allclose(fitted.case.model(shuffled).loglike(results.params), results.llf, rtol=1e-7)
        return
    if fitted.case.has("partition"):
        again = fitted.case.model(shuffled).fit(effort=fitted.effort)
    else:
        again = _at_the_estimates(fitted, shuffled)
    assert_allclose(again.llf, results.llf, rtol=1e-7, atol=1e-4)
    assert_allclose(again.predict(shuffled[:5]), results.predict(shuffled[:5]), rtol=1e-3)


def units_change_nothing(fitted):
    results, data = fitted.results, fitted.data
    if fitted.case.has("smooth"):  # its basis is the same in any units
        again = fitted.case.model(data.assign(x=1e6 * data.x)).fit(effort=fitted.effort)
        assert_allclose(again.llf, results.llf, atol=0.05)
    if fitted.case.has("partition", "smooth") or results.status != "ok":
        return
    factors = np.where(results.params.index.str.endswith(".x"), 1e-6, 1.0)
    results = results.model.fit(start_params=results.params)
    model = fitted.case.model(data.assign(x=1e6 * data.x))
    again = model.fit(start_params=fitted.results.params * factors)
    assert_allclose(again.llf, results.llf, atol=5e-3)
    gaps = (again.params / factors - results.params) / results.bse
    assert not (gaps.abs() > 0.05).any(), gaps


def weights_are_repeated_rows(fitted):
    if fitted.case.has("freq_weights", "sample_weight", "partition", "episodes", "transition"):
        return
    data, params = fitted.data, fitted.results.params
    weighted = fitted.case.model(data, freq_weights="times")
    repeated = fitted.case.model(data.loc[data.index.repeat(data.times)])
    assert_allclose(weighted.loglike(params), repeated.loglike(params), rtol=1e-7)


def saving_and_pickling_change_nothing(fitted):
    results, rows = fitted.results, fitted.data[:8]
    results.save(fitted.folder / "fit.json")
    loaded = mixreg.load(fitted.folder / "fit.json")
    for again in loaded, pickle.loads(pickle.dumps(results)):
        assert str(again.summary()) == str(results.summary())
        assert_allclose(again.predict(rows), results.predict(rows), rtol=1e-9)
        assert_frame_equal(again.posterior(rows), results.posterior(rows), rtol=1e-8)


LIGHT = [llf_is_a_plain_sum, effects_match_differences, saving_and_pickling_change_nothing]
PROPERTIES = [
    *LIGHT,
    llf_is_no_lower_than_at_the_truth,
    derivatives_match_differences,
    intervals_stay_in_range,
    figures_at_a_horizon_match_the_distribution,
    order_and_the_kind_of_frame_change_nothing,
    units_change_nothing,
    weights_are_repeated_rows,
]
