"""Coverage and size of `distal` under its defaults, for outcomes of each kind.

Two classes of 500 people in all are measured by five binary items, at an entropy near 0.6.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser, run, show

from mixreg import MixtureRegression

PEOPLE = 500
ITEM_CHANCES = np.array([0.255, 0.745])


class Outcome(NamedTuple):
    """`draw` takes a generator and each person's class."""

    formula: str
    family: str
    draw: Callable[[np.random.Generator, np.ndarray], dict[str, Any]]
    truth: Any


def binary(*chances: float) -> Outcome:
    def draw(rng: np.random.Generator, classes: np.ndarray) -> dict[str, Any]:
        return {"y": rng.random(len(classes)) < np.take(chances, classes)}

    return Outcome("y", "binomial", draw, chances)


def skewed(family: str, means: tuple[float, float], sigmas: tuple[float, float]) -> Outcome:
    def draw(rng: np.random.Generator, classes: np.ndarray) -> dict[str, Any]:
        sigma = np.take(sigmas, classes)
        return {"y": np.take(means, classes) * rng.lognormal(-(sigma**2) / 2, sigma)}

    return Outcome("y", family, draw, means)


def times(medians: tuple[float, float], shapes: tuple[float, float], entry: float = 0) -> Outcome:
    """Follow-up ends after 2 to 8 years. Whoever does not reach the entry is never seen."""

    def draw(rng: np.random.Generator, classes: np.ndarray) -> dict[str, Any]:
        shape, size = np.take(shapes, classes), len(classes)
        life = np.take(medians, classes) * (rng.exponential(size=size) / np.log(2)) ** (1 / shape)
        start, end = rng.uniform(0, entry, size), rng.uniform(2, 8, size)
        return {"t": np.minimum(life, end), "d": life < end, "start": start, "seen": life > start}

    formula = "survival(t, d, entry=start)" if entry else "survival(t, d)"
    return Outcome(formula, "weibull", draw, medians)


OUTCOMES = {
    "binary, 20% and 50%": binary(0.2, 0.5),
    "binary, 3% and 92%": binary(0.03, 0.92),
    "binary, 2% and 10%": binary(0.02, 0.1),
    "skewed, as Gaussian": skewed("gaussian", (1, 2.2), (0.2, 1.0)),
    "skewed, as lognormal": skewed("lognormal", (1, 2.2), (0.2, 1.2)),
    "survival, unequal shapes": times((6, 2.5), (1.0, 1.8)),
    "survival, 3% dead in one": times((45, 1.5), (1.4, 1.4)),
    "survival, delayed entry": times((6, 2.5), (1.4, 1.4), 1.9),
    "null: binary, 30%": binary(0.3, 0.3),
    "null: binary, 4%": binary(0.04, 0.04),
    "null: skewed, as Gaussian": skewed("gaussian", (1, 1), (0.4, 1.0)),
    "null: skewed, as lognormal": skewed("lognormal", (1, 1), (0.4, 1.0)),
    "null: survival": times((4, 4), (1.0, 1.8)),
}


def classes_in(answers: pd.DataFrame) -> Any:
    model = MixtureRegression.from_formula("a + b + c + e + f ~ 1", answers, family="binomial")
    return model.fit(effort=0.1)


def scored(fit: Any, data: pd.DataFrame, outcome: Outcome) -> dict[str, float]:
    try:
        found = fit.distal(outcome.formula, data, family=outcome.family)
    except ValueError:
        return {"entropy": fit.entropy, "cover": 0.0, "error": 1.0}
    lower, upper = found.conf_int().to_numpy().T
    return {
        "entropy": fit.entropy,
        "cover": np.mean((lower <= outcome.truth) & (outcome.truth <= upper)),
        "reject": float(found.test_equal().pvalue < 0.05),
        "two-step": float(any("two-step" in note for note in found.notes)),
        "error": 0.0,
    }


def one_sample(names: list[str], seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=PEOPLE)
    answers = pd.DataFrame(
        rng.random((PEOPLE, 5)) < ITEM_CHANCES[classes, None], columns=list("abcef")
    )
    of_all = classes_in(answers)
    scores = {}
    for name in names:
        outcome = OUTCOMES[name]
        data = answers.assign(
            **outcome.draw(np.random.default_rng([seed, *name.encode()]), classes)
        )
        data = data[data.seen] if "seen" in data else data
        scores[name] = scored(of_all if len(data) == PEOPLE else classes_in(data), data, outcome)
    return pd.DataFrame(scores).T.rename_axis("outcome")


def main() -> None:
    options = parser(__doc__, OUTCOMES)
    options.add_argument("--samples", type=int, default=300)
    given = options.parse_args()
    seeds = [(given.only, seed) for seed in range(2 if given.quick else given.samples)]
    table = pd.concat(run(one_sample, seeds, given.jobs))
    show("Shares of the samples", table.groupby("outcome", sort=False).mean().reset_index())


if __name__ == "__main__":
    main()
