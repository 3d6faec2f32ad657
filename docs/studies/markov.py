"""Markov chains: the choice of K, the coverage of moves and forecasts, and time beside peers."""

import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, parser, peak_gb, run, show, side_by_side, timed
from scipy.special import softmax

from mixreg import MixtureRegression, select_model

TWO = np.array([[0.95, 0.05], [0.1, 0.9]])
THREE = np.array([[0.9, 0.07, 0.03], [0.06, 0.88, 0.06], [0.04, 0.08, 0.88]])
# By design: the matrix, the series, their length, the formula and the options.
DESIGNS = {
    "two regimes": (TWO, 1, 400, "y ~ a", {}),
    "three regimes": (THREE, 1, 600, "y ~ a", {}),
    "moves by a covariate": (TWO, 1, 600, "y ~ a", {"transition": "~ b"}),
    "lagged response": (TWO, 1, 400, "y ~ a + lag(y, 1)", {}),
    "counts": (TWO, 1, 400, "count ~ 1", {"family": "poisson"}),
    "panel": (THREE, 200, 5, "y ~ a", {"groups": "id"}),
}
AHEAD, FUTURES = 5, 100  # periods that are forecast, and true continuations of each sample
LONG = "y ~ a + b"


def logits_of(matrix: np.ndarray, slope: float, b: np.ndarray) -> np.ndarray:
    """(..., from, to). The covariate favours the later states."""
    return np.log(matrix) + slope * b[..., None, None] * np.arange(len(matrix))


def responses(
    logits: np.ndarray,
    a: np.ndarray,
    echo: float,
    start: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States, y and counts, (series, periods), that go on from the last states and values.

    `logits` is (series, periods, from, to), and `echo` is the slope of y on its lag.
    """
    states, y = np.zeros(a.shape, dtype=int), np.zeros(a.shape)
    state, last = start
    every = np.arange(len(a))
    for t in range(a.shape[1]):
        chances = logits[every, t, state] + rng.gumbel(size=(len(a), logits.shape[-1]))
        state = states[:, t] = chances.argmax(axis=1)
        mean = 2.0 * state + (1 - state) * a[:, t] / 2 + echo * last
        last = y[:, t] = rng.normal(mean, 0.8 + 0.2 * state)
    return states, y, rng.poisson(3 * 2.7**states)


def drawn(
    matrix: np.ndarray, series: int, length: int, seed: int, slope: float = 0.0, echo: float = 0.0
) -> pd.DataFrame:
    """`slope` is that of the moves on b."""
    rng = np.random.default_rng([seed, length])
    a, b = rng.normal(size=(2, series, length))
    start = rng.integers(len(matrix), size=series), np.zeros(series)
    states, y, counts = responses(logits_of(matrix, slope, b), a, echo, start, rng)
    ids, times = np.indices(a.shape)
    columns = {"id": ids, "t": times, "a": a, "b": b, "y": y, "count": counts, "state": states}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def one_sample(name: str, seed: int) -> dict[str, float]:
    matrix, series, length, formula, options = DESIGNS[name]
    options = {"transition": "~ 1", "time": "t"} | options
    slope = 0.7 * (options["transition"] != "~ 1")
    echo = 0.5 * ("lag" in formula)
    whole = drawn(matrix, series, length + AHEAD, seed, slope, echo)
    data, later = whole[whole.t < length], whole[whole.t >= length]
    k = len(matrix)
    selection = select_model(formula, data, k_components=range(1, k + 3), **options)
    results = selection.results[k - 1]

    truth = softmax(logits_of(matrix, slope, data.b.to_numpy()[1:4]), axis=2).reshape(3, -1)
    lower, upper = results.get_prediction(data[:4], "transition").conf_int()[1:].transpose(2, 0, 1)
    logs = np.log(matrix)
    odds = {
        f"transition[{j},{m}].Intercept": logs[j, m] - logs[j, 0]
        for j in range(k)
        for m in range(1, k)
    }
    odds |= {f"transition[{j},1].b": slope for j in range(k) if slope}
    ends = results.conf_int().loc[list(odds)]

    rng = np.random.default_rng(seed)
    copies = max(FUTURES // series, 1)
    a, b = (np.tile(later[name].to_numpy().reshape(series, AHEAD), (copies, 1)) for name in "ab")
    last = data[data.t == length - 1]
    start = np.tile(last.state, copies), np.tile(last.y, copies)
    _, y, counts = responses(logits_of(matrix, slope, b), a, echo, start, rng)
    is_count = "family" in options
    y = (counts if is_count else y).reshape(copies, -1)
    # A count's interval holds more than its level, so the mass at each count is split at random.
    law, share = results.forecast(AHEAD, later), rng.random(y.shape)
    places = share * law.cdf(y) + (1 - share) * law.cdf(y - is_count)
    inside = ((places > 0.05) & (places < 0.95)).reshape(-1, AHEAD).mean(axis=0)
    return {
        "true K": selection.best.k_components == k,
        "log odds": ((ends[0] <= pd.Series(odds)) & (pd.Series(odds) <= ends[1])).mean(),
        "matrix": ((lower <= truth) & (truth <= upper)).mean(),
        "1 step": inside[0],
        f"{AHEAD} steps": inside[-1],
    }


def with_errors(data: pd.DataFrame, **options: object) -> float:
    results = MixtureRegression.from_formula(LONG, data, 3, **options).fit()
    assert results.bse.notna().all()
    return results.llf


def in_statsmodels(data: pd.DataFrame, has_covariates: bool) -> float:
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    moves = data[["a", "b"]].assign(one=1.0) if has_covariates else None
    model = MarkovRegression(
        data.y, 3, exog=data[["a", "b"]], exog_tvtp=moves, switching_variance=True
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit().llf


def in_depmix(data: pd.DataFrame, has_covariates: bool) -> list[float]:
    """Its seconds and llf; NaN without R or the package."""
    if not shutil.which("Rscript"):
        return [np.nan, np.nan]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        moves = "~ a_next + b_next" if has_covariates else "~ 1"
        command = ["Rscript", str(HERE / "markov.R"), str(path), moves]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    return list(map(float, printed.split())) or [np.nan, np.nan]


def times(rows: int, has_covariates: bool, *, peers: bool) -> dict[str, object]:
    data = drawn(THREE, 1, rows, 0, slope=0.5 * has_covariates)
    transition = "~ a + b" if has_covariates else "~ 1"
    chain = partial(with_errors, data, transition=transition, time="t")
    plain = partial(with_errors, data)
    row = {"moves": transition, "llf": chain()}
    plain()
    ours, mixture = side_by_side(3, chain, plain)
    row |= {"seconds": ours, "over plain": ours / mixture}
    if peers:
        seconds, llf = timed(in_statsmodels, data, has_covariates)
        row |= {"statsmodels / ours": seconds / ours, "its llf": llf}
        seconds, llf = in_depmix(data, has_covariates)
        row |= {"depmixS4 / ours": seconds / ours, "their llf": llf}
    return row


def at_size(thousands: int, transition: str) -> dict[str, object]:
    """Pieces laid end to end are quick to draw, and all but one series."""
    pieces = max(thousands // 10, 1)
    data = drawn(THREE, pieces, 1000 * thousands // pieces, 0)
    data = data[["a", "b", "y"]].assign(t=range(len(data)))
    seconds, _ = timed(with_errors, data, transition=transition, time="t")
    return {"rows": len(data), "moves": transition, "seconds": seconds, "GB": peak_gb()}


def main() -> None:
    options = parser(__doc__, ["size", "rates", "times", "peers"])
    options.add_argument("--samples", type=int, default=300)
    given = options.parse_args()
    if "size" in given.only:
        at_size(2, "~ a + b")  # compiles, which takes memory of its own
        with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            cases = [(2 if given.quick else 1000, each) for each in ("~ 1", "~ a + b")]
            show("Size, each in a new process", pool.starmap(at_size, cases, 1))
    if "rates" in given.only:
        rows = []
        for name in DESIGNS:
            cases = [(name, seed) for seed in range(1 if given.quick else given.samples)]
            rows.append({"design": name, **pd.DataFrame(run(one_sample, cases, given.jobs)).mean()})
        show("The true K; 95% intervals of moves, and 90% forecast intervals, that cover", rows)
    if {"times", "peers"} & set(given.only):
        size, peers = 500 if given.quick else 20_000, "peers" in given.only and not given.quick
        show("Times", [times(size, each, peers=peers) for each in (False, True)], 2)


if __name__ == "__main__":
    main()
