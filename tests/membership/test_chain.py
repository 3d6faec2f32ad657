"""A chain's likelihood, probabilities and derivatives, against plain enumeration and the peers."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax
from support import check_derivatives, differences, fit, quietly, regimes

from mixreg import MixtureRegression, datasets, select_model, summary_wide
from mixreg.exceptions import DataError, DataWarning

CHAIN = {"transition": "~ 1", "time": "t"}


def _matrix(params, k, z):
    logits = np.zeros((k, k))
    for j, m in product(range(k), range(1, k)):
        logits[j, m] = params[f"transition[{j},{m}].Intercept"]
        logits[j, m] += params.get(f"transition[{j},{m}].z", 0.0) * z
    return softmax(logits, axis=1)


def _first_weights(params, k, row):
    if "gate[1].Intercept" in params:
        return softmax([0, *(params[f"gate[{m}].Intercept"] for m in range(1, k))])
    values, vectors = np.linalg.eig(_matrix(params, k, row.z).T)
    weights = vectors[:, values.real.argmax()].real
    return weights / weights.sum()


def _all_paths(params, k, series):
    """Every path through one series' rows, with its log probability before and after each row."""
    paths = np.array(list(product(range(k), repeat=len(series))))
    means = np.array([[params[f"mean[{m}].{x}"] for x in ("Intercept", "x")] for m in range(k)])
    scales = np.sqrt([params[f"sigma2[{m}]"] for m in range(k)])
    moves, densities = np.zeros((2, *paths.shape))
    for t, row in enumerate(series.itertuples()):
        if t:
            gap = int(row.t - series.t.iloc[t - 1])
            matrix = np.linalg.matrix_power(_matrix(params, k, row.z), gap)
            moves[:, t] = np.log(matrix[paths[:, t - 1], paths[:, t]])
        else:
            moves[:, t] = np.log(_first_weights(params, k, row)[paths[:, t]])
        densities[:, t] = stats.norm.logpdf(row.y, means @ [1, row.x], scales)[paths[:, t]]
    return paths, moves.sum(axis=1, keepdims=True), densities


def enumerated(params, k, data):
    llf, found = 0.0, {kind: {} for kind in ("smoothed", "filtered", "predicted", "path")}
    for _, series in data.dropna().sort_values("t").groupby("id"):
        paths, prior, densities = _all_paths(params, k, series)
        filtered = prior + densities.cumsum(axis=1)
        logs = {"filtered": filtered, "predicted": filtered - densities}
        logs["smoothed"] = filtered[:, -1:] + 0 * filtered
        llf += logsumexp(filtered[:, -1])
        for t, label in enumerate(series.index):
            found["path"][label] = paths[filtered[:, -1].argmax(), t]
            for kind, values in logs.items():
                found[kind][label] = np.bincount(paths[:, t], softmax(values[:, t]))
    return llf, found


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(2, 3),
    transition=st.sampled_from(["~ 1", "~ z"]),
    gate=st.sampled_from(["stationary", "~ 1"]),
)
def test_everything_matches_the_enumeration_of_all_paths(seed, k, transition, gate):
    rng = np.random.default_rng(seed)
    data = regimes(8, 9, seed).sample(frac=0.7, random_state=seed)  # shuffled, and with gaps
    data = data[data.groupby("id").cumcount() < 6]
    data.loc[data.index[:2], "y"] = np.nan
    options = {"transition": transition, "time": "t", "groups": "id", "gate": gate, "prior": None}
    model = MixtureRegression.from_formula("y ~ x", data, k, **options)
    start = pd.Series(rng.normal(size=len(model.exog_names)), model.exog_names)
    start[start.index.str.startswith("sigma2")] = rng.uniform(0.5, 2, k)
    with quietly():
        results = model.fit(start_params=start, maxiter=0)
    llf, found = enumerated(results.params, k, data)
    assert_allclose([results.llf, model.loglike(start), results.logpdf(data).sum()], llf)
    path = results.decode(data)
    assert path.dropna().to_dict() == found.pop("path")
    for kind, by_row in found.items():
        table = results.posterior(data, kind=kind)
        assert table.index.equals(data.index)
        assert_allclose(table.loc[list(by_row)], list(by_row.values()), atol=1e-10)
        assert table[:2].isna().all(axis=None)
        assert_allclose(results.posterior(kind=kind), table.dropna())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transition": "~ z"},
        {"transition": "~ z", "groups": "id"},
        {"transition": "~ z", "groups": "id", "gate": "stationary", "sample_weight": "weight"},
        {"noise": True, "transition": "~ z"},
        {"covariance": "tied", "shared": "~ z", "gate": "~ 0"},
        {"family": stats.logistic},
    ],
    ids="-".join,
)
def test_the_score_and_the_hessian_match_differences(options):
    data = regimes(*((30, 8) if "groups" in options else (1, 300))).sample(frac=0.8, random_state=0)
    with quietly():
        results = fit("y ~ x", data.assign(weight=1 + data.id % 3), 3, **CHAIN | options)
    check_derivatives(results, loose="family" in options)


def test_estimates_and_errors_are_those_of_statsmodels():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    data = datasets.load("fedfunds")
    ours = fit("rate ~ 1", data, transition="~ 1", time="date", covariance="tied")
    theirs = MarkovRegression(data.rate, 2).fit()
    assert_allclose(ours.llf, theirs.llf, atol=1e-4)
    names = ["mean[0].Intercept", "mean[1].Intercept", "sigma2"]
    assert_allclose(ours.bse[names], theirs.bse[2:], rtol=1e-3)
    moves = ours.get_prediction(data[:1], "transition")
    assert_allclose(moves.predicted_mean[0, ::2], theirs.params[:2], rtol=1e-3)
    assert_allclose(moves.se_mean[0, ::2], theirs.bse[:2], rtol=1e-3)
    assert_allclose(ours.durations, theirs.expected_durations, rtol=1e-3)
    assert_allclose(ours.posterior(), theirs.smoothed_marginal_probabilities, atol=1e-3)
    assert ours.bic == pytest.approx(-2 * ours.llf + 5 * np.log(226))


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_taylor_rules_that_single_starts_miss(seed):
    formula = "rate ~ lag(rate, 1) + ogap + inflation"
    options = {"transition": "~ 1", "time": "date", "covariance": "tied", "prior": None}
    model = MixtureRegression.from_formula(formula, datasets.load("fedfunds"), 3, **options)
    results = model.fit(seed=seed)
    assert results.llf == pytest.approx(-180.8056, abs=0.01)
    assert results.status == "ok"  # though one move never happens
    assert results.transition_matrix.min(axis=None) < 1e-4
    assert any("never occurs" in note for note in results.notes)


def test_the_sandwich_of_a_panel_sums_the_scores_of_each_series():
    data = regimes(20, 10).sample(frac=0.75, random_state=1)
    options = CHAIN | {"groups": "id", "prior": None}
    results = fit("y ~ x", data, fit_options={"cov_type": "HC0"}, **options)
    params = results.params

    def by_series(values):
        moved = results.model.loglikeobs(pd.Series(values, params.index))
        return np.bincount(data.id, moved)

    scores = differences(by_series, params.to_numpy())
    bread = np.linalg.inv(results.model.hessian(params))
    expected = np.sqrt(np.diag(bread @ scores @ scores.T @ bread) * 20 / 19)
    # Rare directions are floored at the model's variance, so no error may be smaller.
    assert (results.bse > 0.999 * expected).all()
    assert np.median(results.bse / expected) < 1.05
    assert fit("y ~ x", data, **options).cov_type == "cluster"


def test_a_long_series_is_searched_in_stretches_and_does_not_underflow():
    data = regimes(40, 1000).assign(t=range(40_000))
    data.loc[20_000, "y"] = 80.0
    with quietly():
        results = fit("y ~ x", data, noise=True, **CHAIN)
    assert_allclose(results.transition_matrix.iloc[:2, :2], [[0.9, 0.1], [0.2, 0.8]], atol=0.015)
    assert_allclose(results.logpdf().sum(), results.llf, rtol=1e-10)


def test_a_selection_prefers_the_chain_with_the_true_k_and_tests_it():
    data = regimes(1, 300)
    selection = select_model(
        "y ~ x", data, k_components=range(1, 4), transition=[None, "~ 1"], time="t", effort=0.3
    )
    assert selection.best.k_components == 2
    assert selection.best.durations.min() > 2
    assert selection.lr_test(1, 9).pvalue == 0.1
    assert selection.average().logpdf(data).sum() > selection.best.llf - 5
    for refused in (lambda: selection.best_by("cv")), selection.bootstrap:
        with pytest.raises(ValueError, match="does not combine with transition"):
            refused()


def test_effects_on_the_moves_match_differences():
    data = regimes(40, 10, slope=1.0)
    results = fit("y ~ x", data, transition="~ z", time="t", groups="id")
    above, below = (results.predict(data.assign(z=data.z + h), "transition") for h in (1e-5, -1e-5))
    effects = results.get_margeff("transition").summary_frame()
    assert_allclose(effects.coef, (above - below).mean() / 2e-5, rtol=1e-5)
    assert (effects.pvalue < 0.01).all()
    assert_allclose(results.predict(which="transition").mean(), results.transition_matrix.stack())
    assert results.wald_test_terms().table.df_constraint["transition.z"] == 2


def test_errors_of_one_step_predictions_allow_for_the_filter():
    data = regimes(1, 150)
    results = fit("y ~ x", data, prior=None, **CHAIN)

    def means(params):
        with quietly():
            return results.model.fit(start_params=params, maxiter=0).predict().to_numpy()

    slopes = differences(means, results.params.to_numpy())
    errors = np.sqrt(np.einsum("an,ab,bn->n", slopes, results.cov_params(), slopes))
    assert_allclose(results.get_prediction().se_mean, errors, rtol=1e-4)


def test_a_smooth_in_the_moves_finds_a_bend():
    data = regimes(1, 1500, slope=1.2, bend=True)
    curved, straight = (fit("y ~ x", data, transition=f"~ {z}", time="t") for z in ("s(z)", "z"))
    assert curved.bic < straight.bic - 20
    assert (curved.smooth_table().edf > 2).all()
    swapped = curved.relabel([1, 0])
    assert_allclose(swapped.smooth_table().statistic, curved.smooth_table().statistic[::-1], 1e-4)


def test_relabelling_permutes_the_moves():
    data = regimes(1, 300)
    with quietly():
        results = fit("y ~ x", data, 3, transition="~ z", time="t")
    moved = results.relabel([2, 0, 1], ["c", "a", "b"])
    order = np.ix_([2, 0, 1], [2, 0, 1])
    assert_allclose(moved.transition_matrix, results.transition_matrix.to_numpy()[order])
    assert_allclose(moved.logpdf(), results.logpdf())
    assert_allclose(moved.model.loglike(moved.params), results.llf)
    assert_allclose(
        moved.forecast(2, data[:2][["x", "z"]]).mean(),
        results.forecast(2, data[:2][["x", "z"]]).mean(),
    )
    assert set(moved.decode()) <= {"a", "b", "c"}


def test_constraints_and_given_labels_reach_the_moves():
    data = regimes(1, 300)
    model = MixtureRegression.from_formula("y ~ x", data, prior=None, **CHAIN)
    equal = model.fit_constrained("transition[0,1].Intercept = transition[1,1].Intercept")
    assert_allclose(equal.llf, fit("y ~ x", data, gate="~ 1", prior=None).llf, atol=1e-3)
    best = model.fit().llf
    assert_allclose(model.fit(start_labels="state").llf, best)
    assert_allclose(model.fit(method="em", init="cluster").llf, best, atol=1e-3)


def test_resampling_keeps_the_order_of_time_or_is_refused():
    series = fit("y ~ x", regimes(1, 300), **CHAIN)
    with pytest.raises(ValueError, match="kind='parametric'"):
        series.bootstrap(5)
    with pytest.raises(ValueError, match="one series has none"):
        series.get_robustcov_results("HC0")
    panel = fit("y ~ x", regimes(60, 8), groups="id", **CHAIN)
    for results, kind in (series, "parametric"), (panel, "rows"):
        assert_allclose(results.bootstrap(60, kind=kind).bse, results.bse, rtol=0.45)
    with pytest.raises(ValueError, match="splits one of the series"):
        panel.get_robustcov_results("cluster", {"groups": "t"})
    with pytest.raises(ValueError, match="does not combine with transition"):
        panel.distal("z", regimes(60, 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random": "~ 1", "groups": "id"}, "random does not combine with transition"),
        ({"partition": "x"}, "partition does not combine with transition"),
        ({"freq_weights": "t"}, "A period cannot occur twice"),
        ({"sample_weight": "t"}, "whole series"),
        ({"transition": None, "gate": "stationary"}, "is for a Markov chain"),
        ({"gate": "~ t", "groups": "id"}, "first row"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        MixtureRegression.from_formula("y ~ x", regimes(1, 50), **CHAIN | options)


def test_the_caution_on_serial_dependence_advises_a_chain_and_then_a_lag():
    data = regimes(1, 600)
    assert any("transition=" in note for note in fit("y ~ x", data, time="t").notes)
    assert not any("serially" in note for note in fit("y ~ x", data, **CHAIN).notes)
    echoing = fit("y ~ x", regimes(1, 600, echo=0.7), **CHAIN).notes
    assert any("lag(...)" in note and "transition=" not in note for note in echoing)


def test_tables_and_the_plot_show_the_chain():
    data = regimes(10, 30)
    results = fit("y ~ x", data, groups="id", **CHAIN)
    for table in results.summary(), summary_wide(results):
        assert (
            f"{results.transition_matrix.iloc[1, 0]:.3f}" in str(table).split("ransition matrix")[1]
        )
    assert results.n_groups == 10
    line = results.plot_regimes(series=3).axes[0].lines[0]
    assert_allclose(line.get_xydata(), data.loc[data.id == 3, ["t", "y"]])
    assert len(results.plot_regimes(data=data, kind="filtered").axes[0].lines) == 2
    plt.close("all")


def test_moves_by_wave_count_one_matrix_for_each_wave_that_is_moved_into():
    data = regimes(200, 4)
    with pytest.warns(DataWarning, match="no move leads into"):
        results = fit("y ~ x", data, transition="~ C(t)", time="t", groups="id")
    assert results.dim == 6 + 1 + 3 * 2
    assert results.bse.max() < 2
    with pytest.raises(DataError, match="no move is seen"):
        fit("y ~ x", data[data.t == 0], groups="id", **CHAIN)
