import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import logsumexp, softmax
from support import assert_near_truth, check_derivatives, fit

import mixreg
from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import DataError

D = np.array([[0.5, 0.1], [0.1, 0.2]])


def panel(subjects=120, seed=0, spread=D):
    """Unbalanced and unsorted, with some groups of one row."""
    rng = np.random.default_rng(seed)
    second, effects = rng.random(subjects) < 0.4, rng.multivariate_normal([0, 0], spread, subjects)
    who = rng.permutation(np.repeat(np.arange(subjects), rng.integers(1, 9, subjects)))
    t, x = rng.uniform(0, 3, (2, len(who)))
    mean = np.where(second[who], 5 - t, 1 + t) + effects[who, 0] + effects[who, 1] * t + 0.5 * x
    return pd.DataFrame({"id": [f"s{i}" for i in who], "t": t, "x": x, "y": rng.normal(mean, 0.4)})


PANEL, OPTIONS = panel(), {"groups": "id", "gate": "~ 1", "shared": "~ x"}


@pytest.fixture(scope="module")
def results():
    return fit("y ~ t", PANEL, 2, {"effort": 0.3}, random="~ t", **OPTIONS)


def joint_laws(results, rows):
    """Each component's law for all the rows of one group, with its full covariance."""
    z, means = (
        np.column_stack([np.ones(len(rows)), rows.t]),
        results.predict(rows, "component_means"),
    )
    spreads = zip(results.random_covariances, results.covariances.ravel(), strict=True)
    return [
        stats.multivariate_normal(means[k], z @ d @ z.T + v * np.eye(len(z)))
        for k, (d, v) in enumerate(spreads)
    ]


def test_the_likelihood_is_that_of_the_full_covariance(results):
    logs = [
        [law.logpdf(rows.y) for law in joint_laws(results, rows)]
        for _, rows in PANEL.groupby("id", sort=False)
    ]
    joint = logs + np.log(results.predict(PANEL[:1], "weights").to_numpy())
    np.testing.assert_allclose(results.model.loglikeobs(results.params), logsumexp(joint, axis=1))
    np.testing.assert_allclose(results.posterior(by_group=True), softmax(joint, axis=1), atol=1e-10)
    truth = {"mean[0].t": 1, "mean[1].t": -1, "shared.x": 0.5, "sigma2[0]": 0.16}
    assert_near_truth(results, truth | {"random[0].t.t": 0.2, "random[1].Intercept.t": 0.1})


@pytest.mark.parametrize("random", ["~ 1", "~ t", "~ t + x"])
@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_derivatives(random, covariance):
    model = MixtureRegression.from_formula(
        "y ~ t", PANEL, random=random, covariance=covariance, **OPTIONS
    )
    with pytest.warns(mixreg.exceptions.ConvergenceWarning):
        check_derivatives(model.fit(maxiter=2, effort=0.1))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_one_component_matches_mixedlm():
    data = datasets.load("ChickWeight").assign(
        y=lambda d: np.log(d.weight), t=lambda d: d.Time / 10
    )
    ours = fit("y ~ t + Diet", data, 1, groups="Chick", random="~ t", gate="~ 1")
    theirs = smf.mixedlm("y ~ t + Diet", data, groups="Chick", re_formula="~ t").fit(
        reml=False, gtol=1e-9
    )
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-4)
    np.testing.assert_allclose(
        [ours.params[:5], ours.bse[:5]], [theirs.fe_params, theirs.bse_fe], atol=2e-4
    )
    np.testing.assert_allclose(ours.random_covariances[0], theirs.cov_re, rtol=1e-2)
    np.testing.assert_allclose(
        ours.random_effects().sort_index(), pd.DataFrame(theirs.random_effects).T, atol=1e-3
    )


def test_a_history_conditions_the_whole_law(results, tmp_path):
    results.save(tmp_path / "m")
    loaded, past = mixreg.load(tmp_path / "m"), PANEL[PANEL.id == "s1"][:2]
    new = pd.DataFrame({"id": ["s1", "stranger"], "t": 4.0, "x": 1.0, "y": 3.0})
    weights = results.predict(new, "weights").iloc[0]
    both, before = (
        weights @ [law.pdf(rows.y) for law in joint_laws(results, rows)]
        for rows in (pd.concat([past, new[:1]]), past)
    )
    history = pd.concat([PANEL[PANEL.id == "s2"].assign(y=np.nan), PANEL[PANEL.id == "s3"], past])
    law = loaded.get_distribution(new, history=history)
    np.testing.assert_allclose(law.pdf(3.0), [both / before, np.exp(results.logpdf(new)[1])])
    np.testing.assert_allclose(loaded.predict(new, history=history), law.mean())
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.random_effects(PANEL), results.random_effects())


def test_simulation_and_resampling_keep_the_effects(results):
    np.testing.assert_allclose(results.get_robustcov_results().bse / results.bse, 1, atol=0.5)
    for kind in ("parametric", "rows"):
        samples = results.bootstrap(25, kind=kind).samples
        assert ((samples.mean() - results.params).abs() < results.bse).all()


def test_effects_take_the_place_of_false_classes():
    selection = select_model(
        "y ~ t",
        PANEL,
        k_components=[2, 3],
        random=[None, "~ t"],
        covariance="tied",
        effort=0.2,
        **OPTIONS,
    )
    assert list(selection.table["bic"].argsort()) == [2, 3, 1, 0]


def test_a_variance_at_zero_is_sound():
    data = PANEL.assign(y=np.random.default_rng(0).normal(size=len(PANEL)))
    data["y"] -= data.groupby("id").y.transform("mean")
    results = fit("y ~ t", data, 1, groups="id", random="~ 1", gate="~ 1")
    assert (results.status, results.llf) == ("ok", pytest.approx(smf.ols("y ~ t", data).fit().llf))
    assert list(results.bse.isna()) == [False, False, False, True]
    assert "boundary of zero" in results.notes[0]


def test_what_cannot_be_integrated_or_identified_is_refused():
    with pytest.raises(ValueError, match="random needs groups"):
        fit("y ~ t", PANEL, random="~ 1")
    with pytest.raises(ValueError, match="random does not apply to family='multinomial'"):
        fit("y ~ t", PANEL, random="~ 1", family="multinomial", **OPTIONS)
    waves = PANEL.groupby("id").head(2).assign(t=lambda d: d.groupby("id").cumcount())
    for data, random in ((PANEL.drop_duplicates("id"), "~ 1"), (waves, "~ t")):
        with pytest.raises(DataError, match="cannot identify"):
            fit("y ~ t", data, random=random, **OPTIONS)
