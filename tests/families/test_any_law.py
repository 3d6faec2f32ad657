"""Every law of numbers under every wrapper, held to SciPy, and the laws on levels."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, logsumexp, softmax
from support import ROOT, check_derivatives, fit, quietly

import mixreg
from mixreg import MixtureRegression, datasets, select_model
from mixreg._families import FAMILIES, takes
from mixreg.exceptions import DataError, SavedModelError


class SkewT(stats.rv_continuous):
    def _argcheck(self, skew, df):
        return df > 0

    def _pdf(self, z, skew, df):
        return (
            2
            * stats.t.pdf(z, df)
            * stats.t.cdf(skew * z * np.sqrt((df + 1) / (df + z * z)), df + 1)
        )


def gamma(mean, shape):
    return stats.gamma(shape, scale=mean / shape)


# Family: its SciPy law at a linear predictor, and the true values of its other parameters.
LAWS = {
    "gaussian": (lambda m, s: stats.norm(m, s**0.5), {"sigma2": 0.3}),
    "t": (lambda m, s, df: stats.t(df, m, s**0.5), {"sigma2": 0.3, "df": 5}),
    "skew-normal": (lambda m, s, a: stats.skewnorm(a, m, s), {"scale": 0.7, "skew": 2}),
    "skew-t": (lambda m, s, a, df: SkewT()(a, df, m, s), {"scale": 0.7, "skew": -2, "df": 5}),
    "poisson": (lambda m: stats.poisson(np.exp(m)), {}),
    "negative-binomial": (
        lambda m, a: stats.nbinom(1 / a, 1 / (1 + a * np.exp(m))),
        {"alpha": 0.3},
    ),
    "negative-binomial-1": (lambda m, a: stats.nbinom(np.exp(m) / a, 1 / (1 + a)), {"alpha": 0.8}),
    "binomial": (lambda m: stats.binom(25, expit(m)), {}),
    "gamma": (lambda m, a: gamma(np.exp(m), a), {"shape": 5}),
    "inverse-gaussian": (lambda m, p: stats.invgauss(np.exp(m) * p, scale=1 / p), {"phi": 0.1}),
    "weibull": (lambda m, c: stats.weibull_min(c, scale=np.exp(m)), {"shape": 2.5}),
    "lognormal": (lambda m, s: stats.lognorm(s, scale=np.exp(m)), {"sigma": 0.4}),
    "loglogistic": (lambda m, c: stats.fisk(c, scale=np.exp(m)), {"shape": 5}),
    "exponential": (lambda m: stats.expon(scale=np.exp(m)), {}),
    "beta": (lambda m, p: stats.beta(expit(m) * p, expit(-m) * p), {"precision": 12}),
    stats.gumbel_r: (stats.gumbel_r, {"scale": 0.5}),
    stats.johnsonsu: (
        lambda m, s, a, b: stats.johnsonsu(a, b, m, s),
        {"scale": 1, "a": -1, "b": 2},
    ),
    stats.nakagami: (lambda m, nu: stats.nakagami(nu, scale=np.exp(m)), {"nu": 2}),
}
COUNTS = "poisson", "negative-binomial", "negative-binomial-1", "binomial"
TIMES = (
    "gamma",
    "inverse-gaussian",
    "weibull",
    "lognormal",
    "loglogistic",
    "exponential",
    stats.nakagami,
)
FORMULAS = {
    "plain": "y",
    "censored": "censored(y, left=low, right=high)",
    "truncated": "truncated(y, left=low, right=high)",
    "both": "truncated(censored(y, right=high), left=low)",
    "entry and cure": "survival(y, event, entry=entry)",
    "hurdle": "y",
    "random": "y",
}
PAIRS = [
    (family, wrapper)
    for family in LAWS
    for wrapper in FORMULAS
    if family in {"hurdle": COUNTS, "entry and cure": TIMES}.get(wrapper, LAWS)
]
MEANS, GATE = [(0.1, 0.4), (1.1, -0.3)], [(0.0, 0.0), (0.2, 0.7), (-0.6, 0.3)]


def rows(family, wrapper):
    rng, (law, others) = np.random.default_rng(0), LAWS[family]
    data = pd.DataFrame({"x": rng.normal(size=18), "id": np.arange(18) // 3, "n": 25})
    drawn = (
        LAWS["gaussian"][0](0.6 + 0 * data.x, 0.5)
        if family == "skew-t"
        else law(0.6 + 0 * data.x, *others.values())
    )
    y = drawn.rvs(random_state=rng)
    y[:3] *= wrapper != "hurdle"
    low, high = np.quantile(y, [0.1, 0.9], method="nearest")
    data = data.assign(y=y, low=low, high=high, w=data.id / 5, event=data.index % 3 > 0)
    data["entry"] = y * (data.index % 2) / 2
    return data.query({"truncated": "low < y < high", "both": "low < y"}.get(wrapper, "x == x"))


def plain_llf(family, wrapper, data):
    (law, others), y, step = LAWS[family], data.y.to_numpy(), family in COUNTS
    logits = np.array(
        [a + b * data.w for a, b in GATE[: 2 + (wrapper in ("hurdle", "entry and cure"))]]
    )
    weights, low, high, terms = softmax(logits, axis=0), data.low.iloc[0], data.high.iloc[0], []
    laws = [law(a + b * data.x.to_numpy(), *others.values()) for a, b in MEANS]

    def density(own):
        return own.pmf(y) if step else own.pdf(y)

    if wrapper == "random":
        u = np.linspace(-7, 7, 141)[:, None]
        for a, b in MEANS:
            logs = np.log(
                density(law(a + b * data.x.to_numpy() + 0.3 * u, *others.values())) + 1e-300
            )
            by_group = logs.reshape(len(u), -1, 3).sum(axis=2) + stats.norm.logpdf(u)
            terms.append(logsumexp(by_group, axis=0) + np.log(0.1))
        return logsumexp(terms + np.log(weights[:, ::3]), axis=0).sum()
    for own in laws:
        term = density(own)
        if wrapper in ("censored", "both"):
            term = np.where(y >= high, own.sf(high - step), np.where(y <= low, own.cdf(low), term))
        if wrapper in ("truncated", "both"):
            term = term / ((own.cdf(high - step) if wrapper == "truncated" else 1) - own.cdf(low))
        if wrapper == "hurdle":
            term = term * (y > 0) / own.sf(0)
        terms.append(np.where(data.event, term, own.sf(y)) if wrapper == "entry and cure" else term)
    terms += {"hurdle": [y == 0], "entry and cure": [~data.event]}.get(wrapper, [])
    total = (weights * np.array(terms, dtype=float)).sum(axis=0)
    if wrapper == "entry and cure":
        total /= (weights * [*(own.sf(data.entry) for own in laws), np.ones(len(y))]).sum(axis=0)
    return np.log(total).sum()


def at_the_truth(family, wrapper):
    data = rows(family, wrapper)
    options = {
        "hurdle": {"hurdle": True},
        "entry and cure": {"cure": True},
        "random": {"random": "~ 1", "groups": "id", "quadrature": 25},
    }.get(wrapper, {}) | ({"trials": "n"} if family == "binomial" else {})
    formula = f"{FORMULAS[wrapper]} ~ x"
    model = MixtureRegression.from_formula(formula, data, gate="~ w", family=family, **options)
    truth = {f"{name}[{k}]": own for name, own in LAWS[family][1].items() for k in (0, 1)}
    for k, (mean, gate) in enumerate(zip([*MEANS, MEANS[0]], GATE, strict=True)):
        truth |= {f"mean[{k}].Intercept": mean[0], f"mean[{k}].x": mean[1]}
        truth |= {f"gate[{k}].Intercept": gate[0], f"gate[{k}].w": gate[1]}
        truth[f"random[{k}].Intercept.Intercept"] = 0.09
    with quietly():
        return data, model.fit(start_params=pd.Series(truth)[model.exog_names], maxiter=0)


def test_no_family_lacks_a_case():
    assert set(FAMILIES) - set(LAWS) == {"ordinal", "multinomial", "tweedie"}
    assert {name for name in FAMILIES if takes(name, "cure")} < set(TIMES)


@pytest.mark.parametrize(("family", "wrapper"), PAIRS, ids=lambda own: getattr(own, "name", own))
def test_likelihood_derivatives_and_total(family, wrapper):
    data, results = at_the_truth(family, wrapper)
    assert results.llf == pytest.approx(plain_llf(family, wrapper, data), abs=1e-5)
    check_derivatives(results, loose=True)
    if wrapper != "random":
        assert results.logpdf().sum() == pytest.approx(results.llf)
    law, cured = results.get_distribution(data[:1]), results.predict(data[:1], "weights").get(2, 0)
    cured = float(np.sum(cured)) * (wrapper == "entry and cure")
    if family in COUNTS:
        grid = np.arange(400.0)
        heights = law.pmf(grid[:, None])[:, 0]
        total, mean = heights.sum(), heights @ grid
    else:
        ends = law.ppf(np.array([[1e-7], [0.01], [0.5], [0.99], [1 - 1e-7]]) * (1 - cured))[:, 0]
        grid = np.interp(np.linspace(0, 4, 4001), range(5), ends)
        heights = law.pdf(grid[:, None])[:, 0]
        total, mean = (integrate.simpson(own, x=grid) for own in (heights, heights * grid))
    assert total == pytest.approx(1 - cured, abs=1e-4)
    assert law.mean()[0] == pytest.approx(mean / total, abs=1e-3)


CASES = json.loads((ROOT / "tests/reference/laws.json").read_text())


def reference_data(name):
    if name in datasets.names():
        return datasets.load(name)
    return pd.read_csv(ROOT / f"tests/reference/data/{name}.csv")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['data']}-{case['peer']}")
def test_the_peers_figures_and_everything_that_follows_a_fit(case, tmp_path):
    data = reference_data(case["data"])
    with quietly():
        results = fit(case["formula"], data, case["K"], prior=None, **case["options"])
        assert (results.dim, results.status) == (case["dim"], "ok")
        assert -0.01 < results.llf - case["llf"] < (0.01 if case["K"] == 1 else np.inf)
        results.save(tmp_path / "fit.json")
        loaded = mixreg.load(tmp_path / "fit.json")
        assert str(loaded.summary()) == str(results.summary())
        np.testing.assert_allclose(loaded.logpdf(data).dropna(), results.logpdf())
        assert len(results.get_prediction().summary_frame()) == len(results.resid) == results.nobs
        assert len(results.density.simulate(data)) == len(data)
        assert results.plot_diagnostics().axes


def effect_by_differences(results, data, name, which="mean"):
    above, below = (
        results.predict(data.assign(**{name: data[name] + h}), which) for h in (1e-4, -1e-4)
    )
    return np.mean(above - below, axis=0) / 2e-4


def rated(n=400):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=n), "id": np.arange(n) // 5})
    latent = data.x * np.where(data.id % 2, 1.5, -1.0) + rng.logistic(size=n)
    data["y"] = pd.cut(
        latent, [-np.inf, -1, 0.5, 2, np.inf], labels=["poor", "fair", "good", "best"]
    )
    return data


@pytest.mark.parametrize(
    "options",
    [
        {"family": "ordinal"},
        {"family": "ordinal", "link": "probit", "prior": "weak"},
        {"family": "ordinal", "random": "~ 1"},
        {"family": "multinomial"},
    ],
)
def test_levels_have_probabilities_and_effects_on_them(options):
    data = rated()
    results = fit("y ~ x", data, groups="id", gate="~ 1", fit_options={"effort": 0.1}, **options)
    chances = results.predict(data, "prob")
    assert list(chances) == ["poor", "fair", "good", "best"]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(results.get_distribution().pmf("good"), chances["good"])
    np.testing.assert_allclose(
        results.get_margeff().margeff, effect_by_differences(results, data, "x"), atol=1e-6
    )
    assert "random" in options or results.predict(data, "component_means").shape == (400, 8)
    if "random" not in options:
        check_derivatives(results)
    assert results.plot().axes


def test_ordinal_errors_are_those_of_statsmodels():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    data = rated()
    ours = fit("y ~ x", data, 1, family="ordinal")
    theirs = OrderedModel(data.y, data[["x"]], distr="logit").fit(method="newton", disp=False)
    np.testing.assert_allclose(ours.params[:2], theirs.params[:2], rtol=1e-4)
    np.testing.assert_allclose(ours.bse[:2], theirs.bse[:2], rtol=1e-3)


@pytest.mark.parametrize("link", ["identity", "inverse"])
@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
def test_the_other_links_of_gamma_are_those_of_statsmodels(link):
    import statsmodels.api as sm

    data = reference_data("airquality").dropna()
    own = {"identity": sm.families.links.Identity, "inverse": sm.families.links.InversePower}[link]
    theirs = sm.GLM.from_formula("Ozone ~ Temp", data, family=sm.families.Gamma(own())).fit(
        tol=1e-12
    )
    ours = fit("Ozone ~ Temp", data, 1, family="gamma", link=link)
    np.testing.assert_allclose(ours.mean_params[0], theirs.params, rtol=1e-4)
    assert ours.get_margeff().margeff[0] == pytest.approx(
        effect_by_differences(ours, data, "Temp"), rel=1e-4
    )


def flat_and_sloped(n=400):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "id": np.arange(n) // 4})
    means = np.where(data.id % 3 == 0, 8.0, 3 + data.x)
    return data.assign(y=means + 0.3 * data.z + 0.4 * rng.standard_t(6, n))


def test_a_flat_component_is_the_constrained_fit_and_keeps_its_place():
    data = flat_and_sloped()
    results = fit("y ~ x", data, None, components=[{"mean": "~ 1"}, {}], gate="~ 1")
    free = MixtureRegression.from_formula("y ~ x", data, gate="~ 1")
    assert results.llf == pytest.approx(free.fit_constrained("mean[0].x = 0").llf, abs=1e-5)
    assert (results.dim, "mean[0].x" in results.params) == (6, False)
    assert results.mean_params[0].tolist() == pytest.approx([8, 0], abs=0.15)
    grid = [[{"mean": "~ 1"}, {}], [{}, {"family": "t"}]]
    table = select_model("y ~ x", data, components=grid, gate="~ 1", effort=0.2).table
    assert table.dim.tolist() == [6, 8]


@pytest.mark.parametrize(
    ("components", "options"),
    [
        (
            [{"mean": "~ 1", "family": "t"}, {"mean": "~ poly(x, 2)"}],
            {"shared": "~ z", "covariance": "tied"},
        ),
        ([{"family": "lognormal", "mean": "~ 1"}, {"variance": "~ z"}], {"prior": "weak"}),
        ([{"mean": "~ 1"}, {}], {"groups": "id", "random": "~ 1"}),
    ],
)
def test_unlike_components_compose(components, options, tmp_path):
    data = flat_and_sloped(120).query("y > 0")
    with quietly():
        results = fit(
            "y ~ x", data, None, {"effort": 0.1}, components=components, gate="~ 1", **options
        )
        results.save(tmp_path / "fit.json")
    loaded = mixreg.load(tmp_path / "fit.json")
    assert results.model.loglike(loaded.params) == pytest.approx(results.llf)
    np.testing.assert_allclose(loaded.posterior(data).mean(), results.shares, atol=1e-6)
    assert results.get_margeff().summary_frame().coef["x"] == pytest.approx(
        effect_by_differences(results, data, "x"), abs=1e-5
    )
    if "random" not in options:
        check_derivatives(results, loose=True)


class Secant(stats.rv_continuous):
    def _pdf(self, z):
        return 1 / (np.pi * np.cosh(z))


def test_a_law_of_ones_own_fits_and_must_be_given_to_load(tmp_path):
    data = flat_and_sloped(100)
    results = fit("y ~ x", data, 1, family=Secant())
    assert results.llf == pytest.approx(fit("y ~ x", data, 1, family=stats.hypsecant).llf)
    results.save(tmp_path / "fit.json")
    with pytest.raises(SavedModelError, match="family=law"):
        mixreg.load(tmp_path / "fit.json")
    loaded = mixreg.load(tmp_path / "fit.json", family=Secant())
    assert loaded.logpdf(data).sum() == pytest.approx(results.llf)


def test_a_skew_that_runs_off_is_a_sound_fit_with_a_note():
    data = pd.DataFrame({"y": np.random.default_rng(0).exponential(size=60)})
    results = fit("y ~ 1", data, 1, family="skew-normal")
    assert results.status == "ok"
    assert any("skew" in note for note in results.notes)


def test_the_cured_are_in_the_curve_and_not_in_the_mean():
    data = datasets.load("colon")
    results = fit(
        "survival(years, status) ~ 1", data, 1, family="weibull", cure=True, gate="~ node4"
    )
    law, cured = results.get_distribution(data[:2]), results.predict(data[:2], "weights")[1]
    np.testing.assert_allclose(law.sf(1e3), cured)
    np.testing.assert_allclose(law.hazard(2.0), law.pdf(2.0) / law.sf(2.0))
    assert np.isinf(law.ppf(0.99)).all()
    assert results.get_margeff().margeff == pytest.approx(0.0, abs=1e-9)
    assert len(results.plot_survival("rx").axes[0].lines) == 7


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("share ~ x", "beta", "'share'.*row 0.*zero_inflated"),
        ("survival(share, event) ~ x", "weibull", "positive.*row 0"),
        ("survival(time, event + 1) ~ x", "weibull", "status == 2"),
        ("survival(time, event, entry=x) ~ 1", "weibull", "before its time.*row"),
        ("survival(time, event) ~ x", "gaussian", "positive numbers.*'weibull'"),
        ("truncated(time, left=3) ~ x", "gaussian", "between its bounds.*row 0"),
        ("word ~ x", "ordinal", "no stated order"),
        ("share ~ x", "multinomial", "whole-number"),
        ("time ~ x", stats.genextreme, "whatever its shapes"),
        ("time ~ x", stats.uniform, "support"),
    ],
)
def test_bad_input_is_named(formula, family, message):
    x = np.arange(20.0)
    data = pd.DataFrame(
        {"x": x, "share": x / 20, "time": 1 + x / 2, "event": x % 2, "word": list("abcd") * 5}
    )
    with pytest.raises(ValueError, match=message):
        fit(formula, data, 1, family=family)


def test_a_new_level_is_named():
    results = fit("y ~ x", rated(), 1, family="ordinal")
    with pytest.raises(DataError, match="'awful'"):
        results.logpdf({"x": [0.0], "y": ["awful"]})
