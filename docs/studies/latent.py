"""Latent classes: gaps in the responses, outside variables, and time beside poLCA and StepMix."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from common import parser, peak_gb, run, show, timed
from laws import in_r, seconds
from scipy.special import expit

from mixreg import MixtureRegression


def scored(name: str, table: pd.DataFrame, truth: Any) -> dict[str, Any]:
    inside = (table.ci_lower <= truth) & (truth <= table.ci_upper)
    return {"what": name, "bias": (table.coef - truth).mean(), "coverage": inside.mean()}


def with_gaps(seed: int) -> list[dict[str, Any]]:
    """Two of three responses are missing where the first is large: 30% of all."""
    rng = np.random.default_rng(seed)
    second = rng.random(400) < 0.5
    y = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 400)
    lost = rng.random((400, 2)) < expit(1.5 * y[:, :1] - 0.3)
    y += 8.0 * second[:, None]
    data = pd.DataFrame(np.where(np.insert(lost, 0, False, axis=1), np.nan, y), columns=list("abc"))
    found = []
    for missing in ("partial", "drop"):
        model = MixtureRegression.from_formula("a + b + c ~ 1", data, missing=missing)
        table = model.fit(start_labels=data.a > 4).summary_frame().filter(like="mean", axis=0)
        found.append(scored(missing, table, np.repeat([0.0, 8.0], 3)))
    return found


def outside(seed: int, grouped: bool) -> list[dict[str, Any]]:
    """1,000 people, with five items or five visits each, at an entropy near 0.6."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {"age": rng.normal(size=1000), "null": rng.normal(size=1000)}
    ).rename_axis("id")
    second = rng.random(1000) < expit(people.age.to_numpy())
    people["outcome"] = second + rng.normal(size=1000)
    if grouped:
        y = 1.03 * second[:, None] + rng.normal(size=(1000, 5))
        data = pd.DataFrame({"y": y.ravel(), "id": people.index.repeat(5)})
        model = MixtureRegression.from_formula("y ~ 1", data, groups="id")
    else:
        y = (rng.random((1000, 5)) < np.where(second, 0.75, 0.25)[:, None]) * 1
        data = pd.DataFrame(y, columns=list("abcde"))
        model = MixtureRegression.from_formula("a + b + c + d + e ~ 1", data, family="multinomial")
    fit = model.fit(start_labels=y.mean(axis=1) > 0.5)
    naive = people.outcome.groupby(fit.posterior(by_group=grouped).idxmax(axis=1)).mean()
    found = [{"what": "largest posterior", "bias": naive[1] - naive[0] - 1, "entropy": fit.entropy}]
    for method in ("bch", "ml", "two-step"):
        table = fit.distal("outcome", people, method).summary_frame()
        rejects = fit.distal("null", people, method).test_equal().pvalue < 0.05
        bias = table.coef[1] - table.coef[0] - 1
        found.append(
            scored(f"distal, {method}", table, np.array([0, 1]))
            | {"bias": bias, "rejects": 1.0 * rejects}
        )
    gate = fit.predictors("~ age + null", people)
    rejects = {"rejects": 1.0 * (gate.test_equal("null").pvalue < 0.05)}
    return [*found, scored("predictors, ml", gate.summary_frame().iloc[1:2], 1.0) | rejects]


def items(n: int) -> tuple[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    cuts, classes = rng.dirichlet(np.ones(4), (12, 4)).cumsum(axis=2), rng.integers(4, size=n)
    data = pd.DataFrame(
        {
            f"q{j}": 1 + (rng.random((n, 1)) > own[classes, :3]).sum(axis=1)
            for j, own in enumerate(cuts)
        }
    )
    return " + ".join(data) + " ~ 1", data


def times(n: int, peers: bool) -> None:
    formula, data = items(n)
    found = {"mixreg": seconds(formula, data, 4, family="multinomial")}
    if peers:
        call = f"poLCA(cbind({', '.join(data)}) ~ 1, d, 4, nrep = 20, "
        call += "verbose = FALSE, calc.se = FALSE)"
        found["poLCA"] = in_r("poLCA", call, data)
    if peers and find_spec("stepmix"):
        from stepmix.stepmix import StepMix

        peer = StepMix(4, measurement="categorical", n_init=20, random_state=0, progress_bar=0)
        found["StepMix"] = timed(peer.fit, data - 1)[0], peer.score(data - 1) * n
    show(f"{n} rows of 12 items, K = 4", pd.DataFrame(found, ["seconds", "llf"]).T.reset_index())


def main() -> None:
    given = parser(__doc__, ["million", "times", "gaps", "outside"]).parse_args()
    seeds = range(2 if given.quick else 500)
    if "million" in given.only:
        formula, data = items(2000 if given.quick else 1_000_000)
        time = timed(MixtureRegression.from_formula(formula, data, 4, family="multinomial").fit)[0]
        show("Many rows", [{"rows": len(data), "seconds": time, "GB": peak_gb()}])
    if "times" in given.only:
        times(500 if given.quick else 20_000, not given.quick)
    studies = {"gaps": [(with_gaps,)], "outside": [(outside, False), (outside, True)]}
    for function, *grouped in (
        own for name in studies if name in given.only for own in studies[name]
    ):
        rows = [
            row
            for own in run(function, [(seed, *grouped) for seed in seeds], given.jobs)
            for row in own
        ]
        means = pd.DataFrame(rows).groupby("what", sort=False).mean().reset_index()
        show("With groups" if any(grouped) else "Without groups", means)


if __name__ == "__main__":
    main()
