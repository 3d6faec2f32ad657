"""The models: each law of the registry, under each feature and each pair that the package takes."""

import re
from dataclasses import dataclass, field
from itertools import combinations, cycle

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from mixreg import MixtureRegression
from mixreg._families import FAMILIES, family_of
from mixreg._families.registry import class_of, named, plain_model
from mixreg._model.specification import Response

ROWS, GROUP_SIZE = 160, 4
# By feature: its options. "response" wraps the response, and "second" adds another.
OBSERVATIONS = {
    "censored": {"response": "censored({}, left=low, right=high)"},
    "interval": {"response": "interval(under, over)"},
    "truncated": {"response": "truncated({}, left=floor, right=ceiling)"},
    "survival": {"response": "survival({}, event)"},
    "entry": {"response": "survival({}, event, entry=entry)"},
    "episodes": {"response": "survival({}, event, entry=entry)", "groups": "id"},
    "hurdle": {"hurdle": True},
}
MEMBERSHIPS = {
    "groups": {"groups": "id"},
    "partition": {"partition": "id", "gate": "~ 1"},
    "zero_inflated": {"zero_inflated": True},
    "zeros": {"zero_inflated": True, "groups": "id", "zeros": "~ z"},
    "cure": {"cure": True, "response": "survival({}, event)"},
    "noise": {"noise": True},
    "transition": {"transition": "~ w", "time": "t", "gate": "stationary"},
}
OTHERS = {
    "several": {"second": True},
    "spectral": {"second": True, "covariance": "EVE"},
    "partial": {"second": True, "missing": "partial"},
    "components": {"components": [{"mean": "~ 1"}, {}]},
    "tied": {"covariance": "tied"},
    "variance": {"variance": "~ z"},
    "min_variance": {"min_variance": 0.01},
    "random": {"random": "~ 1", "groups": "id"},
    "shared": {"shared": "~ z"},
    "offset": {"offset": "shift"},
    "exposure": {"exposure": "time"},
    "freq_weights": {"freq_weights": "times"},
    "sample_weight": {"sample_weight": "weight"},
    "gate_penalty": {"gate_penalty": 0.1},
    "smooth": {"terms": "s(x, k=6)"},
    "weak": {"prior": "weak"},
}
FEATURES = OBSERVATIONS | MEMBERSHIPS | OTHERS
ZEROS = "zero_inflated", "hurdle", "zeros"
TIMES = "survival", "entry", "episodes", "cure"
GROUPED = "groups", "random", "episodes", "zeros"
HOSTILE = "outlier", "far bound", "narrow law", "rare level", "huge", "tiny", "heavy tail"
_SLOW_LAWS = "skew-t", "tweedie"  # these meet the features only in the whole suite
_NEEDED = {"far bound": ("truncated",), "narrow law": ("random",)}
_REFUSAL = re.compile("does not (combine|apply)|the only response|the time itself")
# One of each kind that SciPy has: on the line, with shapes, positive, and with a kink.
SCIPY_SAMPLE = stats.gumbel_r, stats.johnsonsu, stats.fisk, stats.laplace


@dataclass(frozen=True)
class Case:
    family: object
    features: tuple = ()
    hostile: str = ""
    link: str | None = None
    k: int = 2
    shapes: tuple | None = field(default=None, compare=False)  # to draw from a SciPy law itself

    def __str__(self):
        name = getattr(self.family, "name", self.family)
        return "-".join(filter(None, [name, self.link, *self.features, self.hostile]))

    def has(self, *features):
        return bool(set(features) & set(self.features))

    @property
    def law(self):
        name, law = named(self.family)
        levels = (0, 1, 2) if name in ("ordinal", "multinomial") else ()
        return family_of(plain_model(Response(name, law=law, levels=levels), d=1))

    @property
    def kind(self):
        """What its responses are."""
        law = self.law
        if law.discrete:
            if law.specification.categorical:
                return "levels"
            return "successes" if "trials" in law.options else "counts"
        return {(0, np.inf): "positive", (0, 1): "shares"}.get(law.support, "real")

    def arguments(self):
        """The formula and the options."""
        options = {"family": self.family, "link": self.link, "gate": "~ w"}
        response = "y"
        for feature in sorted(self.features, key=lambda name: name == "truncated"):
            given = dict(FEATURES[feature])
            wrapper = given.pop("response", "{}")
            if "survival" not in response or "survival" not in wrapper:
                response = wrapper.format(response)
            options |= given
        if self.has("transition") and self.has("sample_weight"):
            options["groups"] = "id"
        options["episodes"] = self.has("episodes")
        if self.kind == "successes":
            options["trials"] = "n"
        response += " + y2" if options.pop("second", False) else ""
        terms = options.pop("terms", "x + f" if self.hostile == "rare level" else "x")
        k = None if "components" in options else self.k
        return f"{response} ~ {terms}", options | {"k_components": k}

    def model(self, data, **changes):
        formula, options = self.arguments()
        return MixtureRegression.from_formula(formula, data, **options | changes)

    def _responses(self, predictor, rng):
        """Of the right kind, though seldom of the law itself."""
        size, kind = len(predictor), self.kind
        noise = (0.3 * rng.logistic(size=size) + 0.2 * rng.gumbel(size=size)) / 2
        if self.shapes is not None:
            z = self.family.rvs(*self.shapes, size=size, random_state=rng)
            return z * np.exp(predictor) if kind == "positive" else predictor + z
        if self.hostile == "narrow law":
            noise /= 30
        if self.hostile == "heavy tail":
            noise = 1.5 * rng.logistic(size=size)
            noise = noise if kind != "real" else 0.2 * rng.standard_t(0.8, size)
        latent = predictor + noise
        if kind == "counts":
            return rng.poisson(np.exp(np.minimum(latent + 1, 9))).astype(float)
        if kind == "successes":
            return rng.binomial(20, expit(latent - 1)).astype(float)
        if kind == "levels":
            return np.digitize(latent + rng.logistic(size=size) / 2, [0.3, 1.7]).astype(float)
        if self.law.has_zero_mass:  # a sum of so many gamma amounts
            return rng.gamma(rng.poisson(3 * np.exp(latent / 2)), np.exp(latent / 2) / 3)
        if kind == "positive":
            return np.exp(latent)
        return expit(latent - 1) if kind == "shares" else latent

    def data(self):
        rng = np.random.default_rng(list(str(self).encode()))
        unit = np.arange(ROWS) // GROUP_SIZE
        by_unit = rng.normal(size=(3, ROWS // GROUP_SIZE))[:, unit]
        data = pd.DataFrame({"id": unit, "w": by_unit[0], "weight": 1.0 + unit % 3})
        data["t"] = np.arange(ROWS)
        data["x"], data["z"] = rng.uniform(-1, 1, (2, ROWS))
        data["shift"], data["time"] = 0.1 * data.z, np.exp(0.1 * data.z)
        data["n"], data["times"] = 20, rng.integers(1, 4, ROWS)
        data["f"] = np.where(np.arange(ROWS) % 60 == 7, "rare", "usual")
        second = data.w + rng.logistic(size=ROWS) > 0
        if self.has(*GROUPED, "transition"):
            second = second.groupby(unit).transform("first")
        if self.has("partition"):
            second = unit % 20 >= 10
        predictor = np.where(second & (self.k > 1), 2.0 - 0.3 * data.x, 0.4 * data.x)
        if self.has("random"):
            predictor += (0.3 if self.k > 1 else 1.0) * by_unit[1]
        data["y"], data["y2"] = (self._responses(predictor, rng) for _ in range(2))
        if self.has(*ZEROS):
            data.loc[data.index % 5 == 0, "y"] = 0.0
        if self.has("cure"):
            data.loc[unit % 4 == 0, "y"] = np.inf
        if self.has("partial"):
            data.loc[3::11, "y"], data.loc[5::11, "y2"] = np.nan, np.nan
        if self.has("noise"):
            data.loc[::25, "y"] = rng.uniform(-8, 10, len(data[::25]))
        if self.hostile == "outlier":
            data.loc[5, "y"] = {"shares": 1e-12, "successes": 20, "levels": 2}.get(self.kind, 1e4)
        if self.hostile in ("huge", "tiny"):
            unit_size = 1e9 if self.hostile == "huge" else 1e-9
            data["x"] *= unit_size
            data["y"] *= unit_size if self.kind in ("real", "positive") else 1
        return self.recorded(self._with_bounds(data, rng))

    def _with_bounds(self, data, rng):
        y = data.y[np.isfinite(data.y) & (data.y != 0)]
        low, high = y.quantile([0.1, 0.9], interpolation="nearest")
        data = data.assign(low=low, high=high, step=(high - low) / 8)
        if self.has(*ZEROS):
            data["low"] = -np.inf
        data["floor"] = -np.inf if self.has(*ZEROS) else y.quantile(0.03, "lower")
        data["ceiling"] = np.inf if self.kind == "counts" else y.max() + data.step
        if self.hostile == "far bound":  # that of new rows, far in the tail of every component
            data["ceiling"] = np.inf
        data["end"] = rng.uniform(1.5, 4, len(data)) * high
        data["entry"] = rng.uniform(0, 1, len(data)) * low * (data.index % 2)
        return data

    def recorded(self, data):
        """From the latent `y`: the rows that are seen, with what is known of each."""
        data = data.copy()
        if self.has(*TIMES):
            data = data.assign(event=data.y < data.end, y=np.minimum(data.y, data.end))
        if self.has("episodes"):  # the first row's life, cut into one stretch for each row
            nth = data.groupby("id").cumcount()
            life, event = (data.groupby("id")[name].transform("first") for name in ("y", "event"))
            start, stop = (life * (nth + j) / GROUP_SIZE for j in (0, 1))
            data = data.assign(entry=start, y=stop, event=event & (nth == GROUP_SIZE - 1))
        if self.has("entry"):
            data = data[data.y > data.entry]
        if self.has("truncated"):
            data = data[(data.y > data.floor) & (data.y < data.ceiling)]
        step = 2.0 if self.law.discrete else data.step
        under = np.floor(data.y / step) * step
        over = under + step - self.law.discrete
        exact = (data.y == 0) & (self.has(*ZEROS) or self.law.has_zero_mass)
        if self.has("hurdle"):
            under = under.clip(lower=1)
        return data.assign(under=under.mask(exact, 0.0), over=over.mask(exact, 0.0))

    def is_taken(self):
        """False if the package refuses the combination by name."""
        if self.has("interval") and self.has("censored", *TIMES):
            return False  # no formula says both
        has_zeros = self.has(*ZEROS) or self.law.has_zero_mass
        if self.has(*TIMES) and (self.kind != "positive" or has_zeros):
            return False  # its draws are no times
        if sum(map(self.has, TIMES[:3])) > 1 or (self.kind == "levels" and self.has("truncated")):
            return False  # those are one response, and the bounds would leave one level
        try:
            self.model(self.data())
        except ValueError as error:
            if _REFUSAL.search(str(error)):
                return False
            raise
        return True


def _every_law():
    laws = [Case(name) for name in FAMILIES] + [Case(law) for law in SCIPY_SAMPLE]
    links = [
        Case(name, link=link.name, k=1) for name in FAMILIES for link in class_of(name).links[1:]
    ]
    return laws + links


def _hostile(family, hostile):
    k = 1 if hostile in ("narrow law", "heavy tail") else 2
    return Case(family, _NEEDED.get(hostile, ()), hostile, k=k)


def _one_law_each(case_of, items):
    """For each item, cases in which the laws take turns to come first."""
    names = [name for name in FAMILIES if name not in _SLOW_LAWS]
    for item, first in zip(items, cycle(range(0, 7 * len(names), 7))):
        yield [case_of(names[(first + j) % len(names)], item) for j in range(len(names))]


def quick():
    """Lists of cases, of which the first that the package takes is tested."""
    yield from ([case] for case in _every_law())
    yield from _one_law_each(lambda family, feature: Case(family, (feature,)), FEATURES)
    yield from _one_law_each(_hostile, HOSTILE)


def pairs():
    """Likewise, for each pair of features."""
    return _one_law_each(Case, combinations(FEATURES, 2))


def whole():
    """Every law under every feature, and on every kind of hostile data."""
    for family in (*FAMILIES, *SCIPY_SAMPLE[:3:2]):
        yield from ([Case(family, (feature,))] for feature in FEATURES)
        yield from ([_hostile(family, hostile)] for hostile in HOSTILE)
