"""The suite. `pytest tests/conformance --whole` runs all of it."""

import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from scipy import stats
from scipy.stats._distr_params import distcont
from support import quietly

from mixreg._families.combinations import CONFLICTS
from mixreg._formula.language.censoring import OBSERVATIONS
from mixreg._membership import membership_of
from mixreg._membership.membership import Membership
from mixreg._observation import Observation
from mixreg._support.facade import unwrap

from . import catalogue, of_distributions, of_fits, of_methods
from .catalogue import Case

ALL = [*of_distributions.PROPERTIES, *of_fits.PROPERTIES, *of_methods.PROPERTIES]
pytestmark = pytest.mark.slow


@dataclass
class Fitted:
    case: Case
    folder: Path
    effort = 0.05

    @cached_property
    def data(self):
        return self.case.data()

    @cached_property
    def results(self):
        return self.case.model(self.data).fit(effort=self.effort)

    @cached_property
    def tables(self):
        return of_distributions.tables_of(self)

    @property
    def has_atom(self):
        """Whether zero has a probability beside a density."""
        if self.case.law.has_zero_mass:
            return not self.case.has("truncated")
        return self.case.has("zero_inflated", "zeros") and not self.case.law.discrete

    @cached_property
    def is_cautioned(self):
        """Whether a note says why some figures are missing."""
        words = "error", "infinite", "no mean", "no variance", "degenerate", "converged"
        return any(word in note for note in self.results.notes for word in words)

    def has_gaps_in(self, name):
        """Whether the docstring of this name promises NaN for this model."""
        if name == "entropy":
            return len(self.results.shares) == 1
        if name == "bivariate_residuals":
            return self.case.family in ("gaussian", "t")
        if name == "get_prediction":
            return self.case.kind == "levels"
        if name == "resid":
            return self.case.has("partial")
        return name == "classification_table" or (self.case.has("cure") and name == "item_table")


def check(cases, properties, folder):
    with quietly():
        case = next(filter(Case.is_taken, cases), None)
        if case is None:
            pytest.skip("refused by name")
        fitted, failures = Fitted(case, folder), []
        assert fitted.results.nobs
        for holds in properties:
            try:
                holds(fitted)
            except Exception as error:
                report = "".join(traceback.format_exception(error, limit=-2))
                failures.append(f"{case} fails {holds.__name__}:\n{report}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def each_of(lists):
    lists = list(lists)
    names = [
        "-".join([*cases[0].features, cases[0].hostile]) if cases[1:] else str(cases[0])
        for cases in lists
    ]
    return pytest.mark.parametrize("cases", lists, ids=[name.strip("-") for name in names])


@pytest.fixture
def whole(request):
    if not request.config.getoption("--whole"):
        pytest.skip("needs --whole")


@each_of(catalogue.quick())
def test_each_law_and_feature(cases, tmp_path, request):
    plots = [of_methods.plots_draw_or_refuse] if request.config.getoption("--whole") else []
    check(cases, [*ALL, *plots], tmp_path)


@each_of(catalogue.pairs())
def test_each_pair_of_features(whole, cases, tmp_path):
    check(cases, ALL, tmp_path)


@each_of(list(catalogue.pairs())[::3])
def test_the_likelihood_of_a_third_of_the_pairs(cases, tmp_path):
    check(cases, [of_fits.llf_is_a_plain_sum], tmp_path)


@each_of(catalogue.whole())
def test_each_law_under_each_feature(whole, cases, tmp_path):
    check(cases, ALL, tmp_path)


@pytest.mark.parametrize(("name", "shapes"), dict(distcont).items(), ids=list(dict(distcont)))
def test_each_of_scipys_laws(whole, name, shapes, tmp_path):
    """On its own draws, with the shapes that SciPy tests it at."""
    case = Case(getattr(stats, name), k=1, shapes=tuple(shapes))
    try:
        case.law  # noqa: B018
    except ValueError as refusal:
        pytest.skip(str(refusal))
    check([case], [*of_distributions.PROPERTIES, *of_fits.PROPERTIES], tmp_path)


def _descendants(kind):
    return {child for direct in kind.__subclasses__() for child in (direct, *_descendants(direct))}


def test_the_catalogue_has_every_observation_membership_and_option():
    kinds = set()
    with quietly():
        for feature in ("weak", *catalogue.OBSERVATIONS, *catalogue.MEMBERSHIPS):
            cases = (Case(family, (feature,)) for family in ("gamma", "poisson", "gaussian"))
            case = next(filter(Case.is_taken, cases))
            setup = unwrap(case.model(case.data())).setup
            kinds.add(type(setup.specification.observation))
            kinds.add(type(membership_of(setup.specification, setup.sample)))
    assert kinds == _descendants(Observation) | _descendants(Membership)
    assert set(OBSERVATIONS) <= set(catalogue.FEATURES)
    options = {name for pair in CONFLICTS for name in pair if name.isidentifier()}
    assert options - set(catalogue.FEATURES) == {"fit_constrained"}
