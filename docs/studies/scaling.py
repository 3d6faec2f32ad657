"""What mixreg costs: start-up, a pass, many rows and covariates, cores, options and quantiles."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from common import (
    SMALL_FIT,
    parser,
    peak_gb,
    python,
    sample,
    show,
    side_by_side,
    three_lines,
    timed,
)
from threadpoolctl import threadpool_limits

from mixreg import MixtureDensity, MixtureRegression, MixtureResults, datasets, select_model
from mixreg._likelihood.buffers import LLF, MOMENTS, PRODUCTS, SCORES
from mixreg._support.facade import unwrap


def fit(data: pd.DataFrame, k: int, n_jobs: int = 1, **options: Any) -> MixtureResults:
    effort = 0.05 if "--quick" in sys.argv else 1.0
    return MixtureRegression.from_formula("y ~ x", data, k, **options).fit(
        n_jobs=n_jobs, effort=effort
    )


def startup(quick: bool) -> None:
    scripts = partial(python, SMALL_FIT), partial(python, "import statsmodels.api")
    ours, theirs = side_by_side(1 if quick else 7, *scripts)
    row = {"import and fit s": ours, "import statsmodels.api s": theirs, "ratio": ours / theirs}
    if not quick:
        with tempfile.TemporaryDirectory() as empty:
            row["first fit s"] = timed(python, SMALL_FIT, NUMBA_CACHE_DIR=empty)[0]
    show("Start-up", [row])


def one_pass(quick: bool) -> None:
    n, k = 2000 if quick else 100_000, 4
    results = fit(datasets.simulate("curved", n), k, gate_penalty=1.0)  # no step-like gates
    # The kernel itself is private. `loglike` adds the conversion of the parameters.
    engine, theta = unwrap(results.model).engine(), unwrap(results.model).theta(results.params)
    exponents, out = -np.random.default_rng(0).exponential(3, 2 * n * k), np.empty(2 * n * k)
    kernel, public, exp = side_by_side(
        200,
        partial(engine.sums, theta, LLF),
        partial(results.model.loglike, results.params.to_numpy()),
        partial(np.exp, exponents, out=out),
    )
    x, y = results.model.exog.astype(np.longdouble), results.model.endog[:, None]
    odds, variances = np.exp(x @ results.gate_params.to_numpy()), results.covariances.ravel()
    heights = np.exp(-((y - x @ results.mean_params.to_numpy()) ** 2) / variances / 2)
    exact = np.log((odds * heights / np.sqrt(2 * np.pi * variances)).sum(1) / odds.sum(1)).sum()
    row = {"pass ms": 1e3 * kernel, "loglike ms": 1e3 * public, "np.exp ms": 1e3 * exp}
    error = f"{abs(results.model.loglike(results.params) / exact - 1):.1e}"
    show("One pass", [row | {"pass / exp": kernel / exp, "relative error": error}])


def wide_pass(quick: bool) -> None:
    """A pass that forms the information matrix, beside BLAS on a matrix of the scores' size."""
    rng, k = np.random.default_rng(0), 5
    data = pd.DataFrame(rng.normal(size=(500 if quick else 16_000, 11))).add_prefix("x")
    model = MixtureRegression.from_formula("x0 ~ " + " + ".join(data.columns[1:]), data, k)
    engine = unwrap(model).engine()
    theta = rng.normal(0, 0.1, (k, engine.layout.width))  # every component has every row
    scores = rng.normal(size=(len(data), theta.size))
    with threadpool_limits(1):
        whole, gradient, product = side_by_side(
            20,
            partial(engine.sums, theta, MOMENTS | SCORES | PRODUCTS),
            partial(engine.sums, theta, SCORES),
            partial(np.matmul, scores.T, scores),
        )
    row = {"pass ms": 1e3 * whole, "over X'X": whole / product, "gradient": gradient / product}
    show("A wide pass", [row])


def _large_fit(n: int) -> dict[str, float]:
    truth = three_lines()
    parts = range(0, n, 10**6)  # so that the peak is the fit's, and not the simulation's
    data = pd.concat(
        [sample(truth, min(n, 10**6), part)[["x", "y"]] for part in parts], ignore_index=True
    )
    fit(data.head(100), 2)  # loads the kernels
    seconds, llf = min(timed(lambda: fit(data, 3).llf) for _ in range(3 if n < 5e6 else 1))
    peak = peak_gb()
    return {"rows": n, "s": seconds, "peak GB": peak, "over truth": llf - truth.logpdf(data).sum()}


def many_rows(quick: bool) -> None:
    sizes = [5000] if quick else [10**5, 10**6, 10**7]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        show("Many rows, K = 3, each in a fresh process", list(fresh.map(_large_fit, sizes)))


def rare_component(quick: bool) -> None:
    gate = [[0, 0, np.log(2 * 0.005 / 0.995)], [0, 0, 0]]
    truth = MixtureDensity.from_params("y ~ x", [[0, 3, 5], [2, -2, 1]], [0.25] * 3, gate)
    rows = []
    for seed in range(1 if quick else 5):
        data = sample(truth, 20_000 if quick else 10**6, seed)
        results = fit(data, 3)
        lead = results.llf - truth.logpdf(data).sum()
        rows.append({"seed": seed, "least share": results.shares.min(), "over truth": lead})
    show("A component with 0.5% of the rows", rows, 4)


def many_covariates(quick: bool) -> None:
    (n, d), rows = (600, 4) if quick else (5000, 20), []
    names = [f"x{j}" for j in range(d)]
    formula = "y ~ " + " + ".join(names)
    for seed in range(1 if quick else 10):
        rng = np.random.default_rng(seed)
        means, gate = rng.normal(size=(d + 1, 4)), rng.normal(0, 0.3, (d + 1, 4))
        truth = MixtureDensity.from_params(formula, means, rng.uniform(0.25, 1, 4), gate)
        data = truth.simulate(pd.DataFrame(rng.normal(size=(n, d)), columns=names), seed=rng)
        seconds, results = timed(MixtureRegression.from_formula(formula, data, 4).fit)
        lead = results.llf - truth.logpdf(data).sum()
        rows.append({"seed": seed, "s": seconds, "over truth": lead})
    show(f"{d} covariates, K = 4", rows, 2)


def cores(quick: bool) -> None:
    large = sample(three_lines(), 5000 if quick else 10**6, 0)
    grid = partial(
        select_model,
        ["y ~ x", "y ~ poly(x, 2)"],
        datasets.simulate("curved", 200 if quick else 2000),
        gate=["~ x", "~ poly(x, 2)"],
        covariance=["full", "tied"],
        k_components=range(1, 3 if quick else 11),
        effort=0.05 if quick else 1.0,
    )
    jobs = {f"fit, K = {k}": partial(fit, large, k) for k in (3, 4)}
    rows = []
    for name, job in (jobs | {"grid": grid}).items():
        one, two = side_by_side(1 if quick else 5, partial(job, n_jobs=1), partial(job, n_jobs=2))
        rows.append({"job": name, "one core s": one, "two cores s": two, "ratio": one / two})
    show("Cores", rows)


def options(quick: bool) -> None:
    rows = []
    for n in [300] if quick else [2000, 100_000]:
        data = datasets.simulate("curved", n).sort_values(["component", "x"], ignore_index=True)
        data = data.assign(count=1 + data.index % 3, id=data.index // 4)
        data["w"] = data.groupby("id")["x"].transform("mean")
        choices = [
            {"variance": "~ x"},
            {"family": "t"},
            {"freq_weights": "count"},
            {"groups": "id"},
            {"gate_penalty": 0.01},
        ]
        for k in 2, 4:
            fits = [partial(fit, data, k, gate="~ w", **choice) for choice in [{}, *choices]]
            plain, *others = side_by_side(1 if quick else 5, *fits)
            ratios = {next(iter(c)): s / plain for c, s in zip(choices, others, strict=True)}
            rows.append({"rows": n, "K": k, "plain s": plain} | ratios)
    show("Time with each option, over the time without", rows, 2)


def quantiles(quick: bool) -> None:
    rng, n = np.random.default_rng(0), 1000 if quick else 10**6
    law, levels = three_lines().get_distribution({"x": rng.random(n)}), rng.random(n)
    ppf, cdf = side_by_side(3, partial(law.ppf, levels), partial(law.cdf, law.rvs()))
    show("Quantiles", [{"rows": n, "ppf s": ppf, "cdf s": cdf, "ratio": ppf / cdf}])


def main() -> None:
    sizes = many_rows, rare_component, many_covariates
    parts = startup, one_pass, wide_pass, *sizes, cores, options, quantiles
    by_name = {part.__name__: part for part in parts}
    given = parser(__doc__, by_name).parse_args()
    for name in given.only:
        by_name[name](given.quick)


if __name__ == "__main__":
    main()
