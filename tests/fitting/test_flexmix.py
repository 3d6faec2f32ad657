"""Fits held to those of R's flexmix."""

import json

import numpy as np
import pytest
from support import REFERENCE, fit

from mixreg import datasets

FLEXMIX = json.loads((REFERENCE / "flexmix.json").read_text())
TRIAL = {"family": "binomial", "trials": "Total", "groups": "Center", "gate": "~ 1"}


@pytest.mark.parametrize(
    ("name", "formula", "k", "options", "tolerance"),
    [
        ("faithful", "waiting ~ eruptions", 2, {}, 0.02),  # flexmix inflates its variances
        ("bioChemists", "art ~ kid5 + ment", 2, {"family": "poisson", "gate": "~ 1"}, 1e-4),
        ("betablocker", "Deaths ~ Treatment", 3, TRIAL, 1e-4),
    ],
)
def test_the_same_optimum(name, formula, k, options, tolerance):
    theirs, ours = FLEXMIX[name], fit(formula, datasets.load(name), k, **options)
    assert ours.dim == theirs["dim"]
    assert -1e-6 < ours.llf - theirs["llf"] < tolerance
    order = np.argsort(theirs["posterior_means"])[np.argsort(np.argsort(ours.shares.values))]
    means = np.reshape(theirs["parameters"], (k, -1))[order, : len(ours.mean_params)]
    np.testing.assert_allclose(ours.mean_params.T, means, rtol=tolerance, atol=10 * tolerance)
