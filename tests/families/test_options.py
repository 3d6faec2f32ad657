"""The manual's table of what combines is true. The conformance suite fits the pairs."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
from support import ROOT

import mixreg
from mixreg._families import FAMILIES

OPTIONS = {
    "several responses": {"formula": "y + y2 ~ x"},
    "censored": {},
    "truncated": {},
    "survival": {},
    "cure": {"cure": True},
    "hurdle": {"hurdle": True},
    "components": {"components": [{"mean": "~ 1"}, {}]},
    "spectral": {"formula": "y + y2 ~ x", "covariance": "EVE"},
    "variance": {"variance": "~ x"},
    "min_variance": {"min_variance": 0.01},
    "zero_inflated": {"zero_inflated": True},
    "noise": {"noise": True},
    "groups": {"groups": "id"},
    "random": {"random": "~ 1", "groups": "id"},
    "shared": {"shared": "~ z"},
    "offset": {"offset": "z"},
    "exposure": {"exposure": "n"},
    "trials": {"trials": "n"},
    "freq_weights": {"freq_weights": "n"},
    "sample_weight": {"sample_weight": "v"},
    "partition": {"partition": "id"},
    "transition": {"transition": "~ 1", "time": "t"},
}
KINDS = {
    "counts": ["poisson", "negative-binomial", "negative-binomial-1", "binomial"],
    "times": ["gamma", "inverse-gaussian", "weibull", "lognormal", "loglogistic", "exponential"],
    "numbers": [own for own in FAMILIES if own not in ("ordinal", "multinomial")],
    "all": FAMILIES,
}


def rows(rng, size, family):
    data = pd.DataFrame(rng.normal(size=(size, 3)), columns=["x", "z", "y2"])
    data = data.assign(id=np.arange(size) // 4, t=np.arange(size), n=rng.integers(5, 9, size))
    level = rng.choice([0.1, 1, 3])
    y = rng.gamma(rng.choice([0.5, 5]), np.exp(0.5 * data.x + data.id % 2)) * level
    if family in (*KINDS["counts"], "ordinal", "multinomial"):
        y = y.round().clip(0, np.inf if family in KINDS["counts"][:3] else 4)
    y = y / (1 + y) if family == "beta" else y
    y2 = data.y2 if family in ("gaussian", "t") else rng.permutation(y)
    return data.assign(y=y, y2=y2, v=1 + data.id % 3, event=rng.random(size) < 0.7)


def model(data, names, family):
    options = {"formula": "y ~ x", "gate": "~ 1", "family": family}
    for name in names:
        options |= OPTIONS[name]
    if {"transition", "sample_weight"} <= set(names):
        options["groups"] = "id"
    zeros = {"zero_inflated", "hurdle"} & set(names) and not {"survival", "cure"} & set(names)
    response = f"censored(y, right={data.y.quantile(0.9)})" if "censored" in names else "y"
    response = f"survival({response}, event)" if {"survival", "cure"} & set(names) else response
    response = f"truncated({response}, right=1e3)" if "truncated" in names else response
    options["formula"] = response + " + y2" * ("y2" in options["formula"]) + " ~ x"
    return options, data.assign(y=data.y * (data.id % 5 > 0) if zeros else data.y)


def documented():
    """By option: the families that take it, and the options that it refuses."""
    page = (ROOT / "docs/models.md").read_text("utf-8").partition("## What combines")[2]
    table = [line.split("|")[1:4] for line in page.splitlines() if line.startswith("| ")][2:]

    def families(text):
        listed = {own for kind in KINDS if kind in text for own in KINDS[kind]}
        return [own for own in FAMILIES if (own in listed) != (f"`{own}`" in text)]

    return {
        name.replace("`", "").strip(): (
            families(takers),
            {
                other
                for other in OPTIONS
                if re.search(rf"(?<!\w){other}(?!\w)", refused.split(";")[0])
            },
        )
        for name, takers, refused in table
    }


def builds(names, family):
    options, data = model(rows(np.random.default_rng(0), 80, family), names, family)
    if {"survival", "cure"} & set(names):
        data["y"] += 1.0
    if family == "binomial":
        options["trials"] = "n"
    try:
        mixreg.MixtureRegression.from_formula(data=data, **options)
    except ValueError as error:
        if re.search("does not (combine|apply)|the only response|the time itself", str(error)):
            return False
        raise
    return True


def test_the_manuals_table_is_true():
    table = documented()
    assert list(table) == list(OPTIONS)
    for name, (families, _) in table.items():
        assert [family for family in FAMILIES if builds([name], family)] == families, name
    for first, second in combinations(table, 2):
        common = [own for own in table[first][0] if own in table[second][0]]
        counts = [own for own in common if own in KINDS["counts"]]
        for family in (counts if counts and "zero_inflated" in (first, second) else common)[:1]:
            refused = second in table[first][1]
            assert refused == (first in table[second][1]) != builds([first, second], family), (
                first,
                second,
            )
