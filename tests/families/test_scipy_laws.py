"""A law that is given as an object is checked, and its moments are infinite where they must be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import fit, quietly, two_lines


class Doubled(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * stats.norm.pdf(x)


@pytest.mark.parametrize("law", [stats.vonmises, stats.pearson3, Doubled(name="doubled")])
def test_a_law_that_cannot_be_trusted_is_refused_by_name(law):
    with pytest.raises(ValueError, match=f"(?i){law.name}"):
        fit("y ~ x", two_lines(), 1, family=law)


def test_a_newer_class_is_refused_with_the_classic_law():
    if not hasattr(stats, "Normal"):
        pytest.skip("this SciPy has none")
    with pytest.raises(TypeError, match=r"stats\.norm"):
        fit("y ~ x", two_lines(), 1, family=stats.Normal)


def test_a_mean_that_does_not_exist_is_infinite_with_a_note():
    y = stats.invweibull.rvs(0.6, size=400, random_state=0)
    with quietly():
        results = fit("y ~ 1", {"y": y}, 1, family=stats.invweibull)
    assert np.isposinf(results.predict()).all()
    assert any("mean" in note for note in results.notes)
    assert_allclose(results.get_distribution().median()[0], np.median(y), rtol=0.2)
