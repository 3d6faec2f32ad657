"""Data and reference computations that share no code with the package."""

import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp

from mixreg import MixtureRegression
from mixreg.exceptions import MixregWarning

FIXTURES = Path(__file__).parent / "fixtures"
REFERENCE = Path(__file__).parent / "reference"
ROOT = Path(__file__).parents[1]
STRUCTURES = ["full", "diag", "spherical", "tied", "tied-diag", "tied-spherical"]


def two_lines(n=300, seed=0):
    """y and y2 follow one of two lines in x, with a gate in w. f is a factor without effect."""
    rng = np.random.default_rng(seed)
    x, w = rng.uniform(0, 2, n), rng.normal(size=n)
    second = rng.random(n) < expit(1.5 * w)
    noise = rng.normal(size=(2, n))
    y = np.where(second, 5 - x + 0.5 * noise[0], 1 + 0.5 * x + 0.3 * noise[0])
    y2 = np.where(second, 2 * x + 0.3 * noise[0], -x - 0.2 * noise[0]) + 0.4 * noise[1]
    return pd.DataFrame({"x": x, "w": w, "y": y, "y2": y2, "f": rng.choice(list("abc"), n)})


def repeated_measures(subjects=80, seed=0):
    """Each subject follows one of two close lines, with a gate in its own w."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=subjects)
    second = rng.random(subjects) < expit(w)
    who = rng.permutation(np.repeat(np.arange(subjects), rng.integers(1, 9, subjects)))
    x = rng.uniform(0, 2, len(who))
    y = np.where(second[who], 2 + 0.2 * x, 1 + 0.5 * x) + rng.normal(0, 0.4, len(who))
    return pd.DataFrame({"id": who, "x": x, "w": w[who], "y": y})


def regimes(series, length, seed=0, slope=0.0, echo=0.0, bend=False):
    """Two lines in x, whose states last. z, or with `bend` its square, favours the second."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, series, length))
    push = slope * (z**2 - 1 if bend else z) + rng.logistic(size=x.shape)
    states, y = np.zeros(x.shape, dtype=int), np.zeros(x.shape)
    state, last = rng.random(series) < 1 / 3, 0.0
    for t in range(length):
        state = states[:, t] = push[:, t] + np.where(state, np.log(4), -np.log(9)) > 0
        last = y[:, t] = np.where(state, 3 - x[:, t] / 2, x[:, t]) + echo * last + 0.7 * noise[:, t]
    ids, times = np.indices(x.shape)
    columns = {"id": ids, "t": times, "x": x, "z": z, "y": y, "state": states}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def fit(formula, data, k=2, fit_options=None, **options):
    """Formulas see the caller's names. The search is light, unless `fit_options` say otherwise."""
    model = MixtureRegression.from_formula(formula, data, k, eval_env=1, **options)
    given = fit_options or {}
    has_start = "start_params" in given or "start_labels" in given
    return model.fit(**{"effort": 1 if has_start else 0.3} | given)


@contextmanager
def quietly():
    """Hides the package's own warnings. Any other is still an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MixregWarning)
        yield


def plain_terms(results, v=None):
    """Log weights and log component densities, (rows, components), from the reported tables."""
    model, k = results.model, results.k_components
    y = model.endog.reshape(len(model.endog), -1)
    means = (model.exog @ results.mean_params.to_numpy()).reshape(len(y), k, -1)
    shifts = np.zeros((len(y), k)) if v is None else v @ results.variance_params.to_numpy()
    densities = []
    for j, (scale, df) in enumerate(zip(results.covariances, results.df, strict=True)):
        law = stats.multivariate_t(None, scale, df) if df < np.inf else None
        law = law or stats.multivariate_normal(None, scale)
        residuals = (y - means[:, j]) * np.exp(-shifts[:, [j]] / 2)
        densities.append(law.logpdf(residuals) - y.shape[1] * shifts[:, j] / 2)
    logits = model.exog_gate @ results.gate_params.to_numpy()
    return log_softmax(logits, axis=1), np.array(densities).T


def plain_llf(results, v=None):
    return logsumexp(np.add(*plain_terms(results, v)), axis=1).sum()


def differences(function, point, step=1e-5):
    """Central differences, one row per coordinate."""
    steps = np.diag(step * np.maximum(np.abs(point), 0.1))
    return np.array([(function(point + h) - function(point - h)) / (2 * h.sum()) for h in steps])


def check_derivatives(results, seed=0, loose=False):
    """Away from the optimum. `loose` is for a law whose own derivatives are differences."""
    model, params = results.model, results.params.to_numpy()
    point = params * np.random.default_rng(seed).uniform(0.95, 1.05, len(params))
    for exact, numerical in (
        (model.score(point), differences(model.loglike, point)),
        (model.hessian(point), differences(model.score, point, 1e-4 if loose else 1e-5)),
    ):
        atol = (1e-4 if loose else 1e-6) * np.abs(exact).max()
        np.testing.assert_allclose(exact, numerical, rtol=1e-4, atol=atol)


def assert_near_truth(results, truth):
    """Within four standard errors."""
    truth = pd.Series(truth)
    distance = ((results.params - truth) / results.bse)[truth.index]
    assert (distance.abs() < 4).all(), distance
