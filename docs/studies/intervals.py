"""How often 95% intervals hold the truth under default settings, for every kind of interval.

A design draws one sample, fits it, and returns for each kind of interval the true values and the
intervals' ends. A missing end counts as a miss, and so does a sample that is refused.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import parser, run, show
from scipy import special, stats

from mixreg import MixtureDensity, MixtureRegression, datasets, select_model

Checks = dict[str, tuple[Any, Any]]
GRID = np.array([0.1, 0.35, 0.5, 0.65, 0.9])


def fit(formula: str, data: Any, k: int = 2, **options: Any) -> Any:
    return MixtureRegression.from_formula(formula, data, k, **options).fit()


def named(results: Any, truth: dict[str, float]) -> tuple[Any, Any]:
    return list(truth.values()), results.conf_int().loc[list(truth)]


def lines(means: Any, variances: Any, gate: Any, formula: str = "y ~ x") -> MixtureDensity:
    return MixtureDensity.from_params(formula, means, variances, gate, gate="~ x")


def matched(results: Any, truth: MixtureDensity, data: Any) -> Any:
    """With its two components in the order of the truth's."""
    shared = truth.posterior(data).to_numpy().T @ results.posterior().to_numpy()
    return results if shared.trace() >= shared[::-1].trace() else results.relabel([1, 0])


def true_effect(truth: MixtureDensity, data: pd.DataFrame, which: str) -> np.ndarray:
    above, below = (truth.predict(data.assign(x=data.x + h), which) for h in (1e-5, -1e-5))
    return np.ravel((above - below).mean() / 2e-5)


def of_two_lines(truth: MixtureDensity, n: int, formula: str, rng: np.random.Generator) -> Checks:
    """Every kind of interval of one fit."""
    data, new = truth.simulate({"x": rng.random(n)}, seed=rng), {"x": GRID}
    results = matched(fit(formula, data, gate="~ x"), truth, data)
    intercept, slope = truth.gate_params[1]
    checks = {
        "parameters": (truth.params, results.conf_int()),
        "predicted means": (truth.predict(new), results.get_prediction(new).conf_int()),
        "predicted weights": (
            truth.predict(new, "weights"),
            results.get_prediction(new, "weights").conf_int(),
        ),
    }
    boundaries = results.boundaries("x")[["ci_lower", "ci_upper"]]
    checks["boundary"] = -intercept / slope, boundaries if len(boundaries) else [np.nan, np.nan]
    effects = results.get_margeff()
    if not any("is a step" in note for note in effects.notes):  # which changes what an effect is
        checks["average effect"] = true_effect(truth, data, "mean"), effects.conf_int()
    return checks


STRAIGHT = lines([[0.6, 8], [0.4, -15]], [0.4, 0.3], [[0, 7], [0, -15]])
PARALLEL = lines([[0, 3], [1, 2]], [0.5, 1.0], [[0, -1], [0, 2]])
STEP = lines([[0, 4], [1, -1]], [0.1, 0.1], [[0, -20], [0, 40]])


def curved(rng: np.random.Generator, n: int) -> Checks:
    return of_two_lines(datasets.true_density("curved"), n, "y ~ x + I(x**2)", rng)


def further_kinds(rng: np.random.Generator) -> Checks:
    data = PARALLEL.simulate({"x": rng.random(300)}, seed=rng)
    results = matched(fit("y ~ x", data), PARALLEL, data)
    checks = {
        f"effect on the {name}": (
            true_effect(PARALLEL, data, which),
            results.get_margeff(which).conf_int(),
        )
        for name, which in (("variance", "var"), ("weights", "weights"))
    }
    means = results.get_prediction({"x": GRID}, "component_means").conf_int()
    shares = [[float(cell.data) for cell in row[-2:]] for row in results.summary().tables[-1][1:]]
    new = PARALLEL.simulate({"x": rng.random(20)}, seed=rng)
    return checks | {
        "effect on a component's mean": ([1, 2], results.get_margeff("component_means").conf_int()),
        "components' means": (PARALLEL.predict({"x": GRID}, "component_means"), means),
        "shares": ([0.5, 0.5], shares),
        "profiles": (PARALLEL.params, results.conf_int(method="profile")),
        "bootstrap": (PARALLEL.params, results.bootstrap().conf_int()),
        "new responses": (new.y, results.get_prediction(new).conf_int(obs=True)),
    }


def after_a_choice(family: str, gap: float, rng: np.random.Generator) -> Checks:
    """BIC often misses a faint second component."""
    x, draw = rng.uniform(-1, 1, 400), rng.poisson if family == "poisson" else rng.normal
    inverse = np.exp if family == "poisson" else np.asarray

    def mean(x: np.ndarray) -> np.ndarray:
        return inverse(1 + 0.5 * x) + special.expit(3 * x - 1) * (
            inverse(1 + 0.5 * x + gap) - inverse(1 + 0.5 * x)
        )

    y = draw(inverse(1 + 0.5 * x + gap * (rng.random(400) < special.expit(3 * x - 1))))
    best = select_model("y ~ x", {"x": x, "y": y}, family=family, k_components=range(1, 4)).best
    grid, effects = 2 * GRID - 1, best.get_margeff()
    return {
        "predicted means": (mean(grid), best.get_prediction({"x": grid}).conf_int()),
        "average effect": ((mean(x + 1e-5) - mean(x - 1e-5)).mean() / 2e-5, effects.conf_int()),
    }


def rare_level(family: str, rows: int, mean: float, rng: np.random.Generator) -> Checks:
    """Its mean is `mean`, and that of the other rows 0.3."""
    is_rare = np.arange(200) < rows
    means, link = np.where(is_rare, mean, 0.3), np.log if family == "poisson" else special.logit
    y = rng.poisson(means) if family == "poisson" else 1 * (rng.random(200) < means)
    results = fit(
        "y ~ rare + x", {"rare": is_rare, "x": rng.normal(size=200), "y": y}, 1, family=family
    )
    return {
        "its coefficient": named(results, {"mean[0].rare[T.True]": link(mean) - link(0.3)}),
        "its effect": (mean - 0.3, results.get_margeff().conf_int().iloc[0]),
        "its margin": (mean, results.get_prediction(at={"rare": [True]}).conf_int()),
    }


def rare_level_with_weights(rng: np.random.Generator) -> Checks:
    """Five rows, which differ in neither their mean nor their membership."""
    data = {"rare": np.arange(200) < 5, "w": rng.uniform(0.5, 2, 200), "one": rng.normal(size=200)}
    data["y"] = 8 * (rng.random(200) < 0.3) + rng.normal(size=200)
    line, mixture = (
        fit("one ~ rare", data, 1, sample_weight="w"),
        fit("y ~ 1", data, gate="~ rare", sample_weight="w"),
    )
    return {
        "its mean coefficient": named(line, {"mean[0].rare[T.True]": 0.0}),
        "its gate coefficient": named(mixture, {"gate[1].rare[T.True]": 0.0}),
        "its effect on the weights": ([0, 0], mixture.get_margeff("weights").conf_int()),
    }


def informative_sampling(rng: np.random.Generator) -> Checks:
    data = PARALLEL.simulate({"x": rng.random(1000)}, seed=rng)
    chances = 0.15 + 0.6 * special.expit(data.y - 2.5)
    data = data.assign(w=1 / chances)[rng.random(1000) < chances]
    results = matched(fit("y ~ x", data, sample_weight="w"), PARALLEL, data)
    return {"parameters": (PARALLEL.params, results.conf_int())}


def panel(subjects: int, random: str | None, rng: np.random.Generator) -> Checks:
    """Subjects differ in level within their class, and are seen three to eight times."""
    who = np.repeat(np.arange(subjects), rng.integers(3, 9, subjects))
    t, level = (
        rng.uniform(0, 5, len(who)),
        6 * (np.arange(subjects) % 2) + 0.7 * rng.normal(size=subjects),
    )
    data = {"id": who, "t": t, "y": level[who] + 0.2 * t + 0.4 * rng.normal(size=len(who))}
    results = fit("y ~ t", data, groups="id", gate="~ 1", random=random)
    truth = {"mean[0].Intercept": 0, "mean[0].t": 0.2, "mean[1].Intercept": 6, "mean[1].t": 0.2}
    return {"mean coefficients": named(results, truth)}


def items(n: int, rng: np.random.Generator) -> Checks:
    """Six binary items, two of them all but certain in a class, with a fifth of answers missing."""
    chances = np.array([[0.02, 0.2, 0.15, 0.3, 0.1, 0.25], [0.7, 0.98, 0.8, 0.85, 0.75, 0.9]])
    answers = 1.0 * (rng.random((n, 6)) < chances[rng.integers(2, size=n)])
    data = pd.DataFrame(np.where(rng.random((n, 6)) < 0.2, np.nan, answers), columns=list("abcdef"))
    results = fit("a + b + c + d + e + f ~ 1", data, family="binomial", missing="partial")
    of_yes = results.item_table().xs(1, level="level")
    return {"item probabilities": (chances, of_yes[["ci_lower", "ci_upper"]])}


def outcomes(rng: np.random.Generator) -> Checks:
    age = rng.normal(size=500)
    upper = rng.random(500) < special.expit(0.7 * age)
    data = pd.DataFrame(
        {"age": age, "y": 2.5 * upper + rng.normal(size=500), "cost": upper + rng.normal(size=500)}
    )
    data["ill"] = 1 * (rng.random(500) < np.where(upper, 0.6, 0.2))
    results = fit("y ~ 1", data, covariance="tied")
    return {
        "distal means": ([0, 1], results.distal("cost", data).conf_int()),
        "distal chances": ([0.2, 0.6], results.distal("ill", data, family="binomial").conf_int()),
        "predictors": ([0, 0.7], results.predictors("~ age", data).conf_int()),
    }


def of_a_law(
    response: str, draw: Callable[..., Any], options: dict[str, Any], rng: np.random.Generator
) -> Checks:
    """Two classes of 150 rows. `draw` takes their linear predictors."""
    x, upper = rng.normal(size=300), rng.random(300) < 0.5
    y = draw(rng, np.where(upper, 2 + 0.2 * x, -0.3 * x))
    results = fit(f"{response} ~ x", {"x": x, "y": y}, gate="~ 1", **options)
    truth = {"mean[0].Intercept": 0, "mean[0].x": -0.3, "mean[1].Intercept": 2, "mean[1].x": 0.2}
    return {"mean coefficients": named(results, truth)}


def law(draw: Callable[..., Any], response: str = "y", **options: Any) -> Callable[..., Checks]:
    return partial(of_a_law, response, draw, options)


def no_overdispersion(rng: np.random.Generator) -> Checks:
    """alpha and the weight of the extra zeros both lie on their boundary."""
    x = rng.normal(size=200)
    data = {"x": x, "y": rng.poisson(np.exp(0.5 + 0.4 * x))}
    results = fit("y ~ x", data, 1, family="negative-binomial", zero_inflated=True, gate="~ 1")
    return {
        "mean coefficients": named(results, {"mean[0].Intercept": 0.5, "mean[0].x": 0.4}),
        "predicted means": (
            np.exp(0.5 + 0.4 * GRID),
            results.get_prediction({"x": GRID}).conf_int(),
        ),
    }


def tweedie_amounts(rng: np.random.Generator) -> Checks:
    """One regression of a sum of exponential claims, which has a power of 1.5 and a phi of 1."""
    x = rng.normal(size=200)
    root = np.exp((0.3 * x) / 2)
    results = fit(
        "y ~ x", {"x": x, "y": rng.gamma(rng.poisson(2 * root), root / 2)}, 1, family="tweedie"
    )
    truth = {"mean[0].Intercept": 0, "mean[0].x": 0.3, "phi[0]": 1, "power[0]": 1.5}
    return {"parameters": named(results, truth)}


def lives_in_episodes(rng: np.random.Generator) -> Checks:
    """A third are cured. A treatment starts at a random time, and slows the others' hazard."""
    switch, end = rng.uniform(0, 3, 300), rng.uniform(4, 10, 300)
    spent = np.where(rng.random(300) < 1 / 3, np.inf, rng.exponential(size=300))
    life = np.where(spent < switch, spent, switch + (spent - switch) * np.exp(0.5))
    first = pd.DataFrame(
        {"id": range(300), "start": 0.0, "stop": np.minimum(life, switch), "x": False}
    )
    second = first.assign(start=switch, stop=np.minimum(life, end), x=True)[life > switch]
    data = pd.concat([first, second], ignore_index=True).assign(
        event=lambda d: d.stop == life[d.id]
    )
    options = {"family": "weibull", "cure": True, "groups": "id", "gate": "~ 1"}
    results = fit("survival(stop, event, entry=start) ~ x", data, 1, **options)
    truth = {"mean[0].Intercept": 0, "mean[0].x[T.True]": 0.5, "gate[1].Intercept": np.log(0.5)}
    scales, new = np.exp([0, 0.5]), {"x": [False, True]}
    uncured = np.exp(-2 / scales)
    areas = 2 / 3 + 2 / 3 * scales * (1 - uncured)
    return {
        "coefficients": named(results, truth),
        "survival": (
            1 / 3 + 2 / 3 * uncured,
            results.get_prediction(new, "sf", horizon=2).conf_int(),
        ),
        "restricted means": (
            areas,
            results.get_prediction(new, "restricted_mean", horizon=2).conf_int(),
        ),
        "their effect": (
            areas[1] - areas[0],
            results.get_margeff("restricted_mean", horizon=2).conf_int(),
        ),
    }


def zeros_in_a_panel(rng: np.random.Generator) -> Checks:
    who, (x, z) = np.repeat(np.arange(60), 5), rng.normal(size=(2, 300))
    counts = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * rng.normal(size=60)[who]))
    data = {"id": who, "x": x, "z": z, "y": counts * (rng.random(300) > special.expit(z - 1))}
    options = {"family": "poisson", "groups": "id", "random": "~ 1"}
    results = fit("y ~ x", data, 1, zero_inflated=True, zeros="~ z", **options)
    truth = {"mean[0].Intercept": 1, "mean[0].x": 0.3, "zeros[0].Intercept": -1, "zeros[0].z": 1}
    return {"coefficients": named(results, truth)}


DESIGNS: dict[str, Callable[[np.random.Generator], Checks]] = {
    "straight, 60 rows": partial(of_two_lines, STRAIGHT, 60, "y ~ x"),
    "straight, 500 rows": partial(of_two_lines, STRAIGHT, 500, "y ~ x"),
    "a gate near a step, 60 rows": partial(of_two_lines, STEP, 60, "y ~ x"),
    "curved, 100 rows": partial(curved, n=100),
    "curved, 500 rows": partial(curved, n=500),
    "overlapping lines, 300 rows": further_kinds,
    "a pick, with a faint line": partial(after_a_choice, "gaussian", 1.2),
    "a pick, with faint counts": partial(after_a_choice, "poisson", 0.5),
    "a binary level of 4 rows": partial(rare_level, "binomial", 4, 0.4),
    "a binary level of 12 rows": partial(rare_level, "binomial", 12, 0.9),
    "a level of 6 small counts": partial(rare_level, "poisson", 6, 0.2),
    "a level of 5 weighted rows": rare_level_with_weights,
    "informative survey weights": informative_sampling,
    "a panel of 8": partial(panel, 8, None),
    "a panel of 14": partial(panel, 14, None),
    "a panel of 60": partial(panel, 60, None),
    "a panel of 60, with random": partial(panel, 60, "~ 1"),
    "items of 150 people": partial(items, 150),
    "outcomes of classes": outcomes,
    "counts on two boundaries": no_overdispersion,
    "negative binomial": law(
        lambda rng, z: rng.negative_binomial(10, 10 / (10 + np.exp(z))), family="negative-binomial"
    ),
    "beta": law(
        lambda rng, z: rng.beta(40 * special.expit(z), 40 * special.expit(-z)), family="beta"
    ),
    "t": law(lambda rng, z: z + 0.3 * rng.standard_t(4, len(z)), family="t"),
    "Laplace, with its kink": law(lambda rng, z: rng.laplace(z, 0.3), family=stats.laplace),
    "censored": law(lambda rng, z: np.maximum(rng.normal(z, 0.5), -0.2), "censored(y, left=-0.2)"),
    "Weibull survival": law(
        lambda rng, z: np.minimum(np.exp(z) * rng.weibull(3, len(z)), 8),
        "survival(y, y < 8)",
        family="weibull",
    ),
    "Tweedie": tweedie_amounts,
    "episodes with a cure": lives_in_episodes,
    "zeros in a panel": zeros_in_a_panel,
}

SLOW = (
    "items of 150 people",
    "Laplace, with its kink",
    "Weibull survival",
    "beta",
    "Tweedie",
    "episodes with a cure",
    "zeros in a panel",
)  # get fewer samples


def covered(name: str, seed: int) -> dict[str, float]:
    """By kind of interval, the share that hold the truth in one sample."""
    try:
        checks = DESIGNS[name](np.random.default_rng([seed, *name.encode()]))
    except ValueError:
        return {"refused": 1.0}
    shares = {}
    for kind, (truth, ends) in checks.items():
        values, (lower, upper) = np.ravel(truth), np.reshape(np.asarray(ends), (-1, 2)).T
        shares[kind] = float(np.mean((lower <= values) & (values <= upper)))
    return shares


def main() -> None:
    options = parser(__doc__, DESIGNS)
    options.add_argument("--samples", type=int, default=300)
    given = options.parse_args()
    for name in given.only[:: 5 if given.quick else 1]:
        samples = given.samples // 3 if name in SLOW else given.samples
        seeds = [(name, seed) for seed in range(2 if given.quick else samples)]
        table = pd.DataFrame(run(covered, seeds, given.jobs))
        refused = table.pop("refused").sum() if "refused" in table else 0
        shares = table.mean() * (1 - refused / len(seeds))
        show(f"{name}: {len(seeds)} samples, {refused:.0f} refused", [shares])


if __name__ == "__main__":
    main()
