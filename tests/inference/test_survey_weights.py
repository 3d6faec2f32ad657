import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import check_derivatives, fit, repeated_measures, two_lines

from mixreg import select_model
from mixreg.exceptions import DataError

DATA = two_lines().assign(v=np.random.default_rng(1).lognormal(size=300), c=np.arange(300) // 6)
EFFECTIVE = DATA.v.sum() ** 2 / (DATA.v**2).sum()


def test_one_component_is_weighted_least_squares_with_a_sandwich():
    data = DATA.iloc[np.r_[:300, :40]]  # equal rows are still separate units
    ours, model = fit("y ~ x", data, 1, sample_weight="v"), smf.wls("y ~ x", data, weights=data.v)
    np.testing.assert_allclose(
        [ours.params[:2], ours.bse[:2]], [model.fit().params, model.fit(cov_type="HC0").bse]
    )
    theirs = (
        model.fit(cov_type="cluster", cov_kwds={"groups": data.c.to_numpy()}).bse
        * (338 / 339) ** 0.5
    )
    np.testing.assert_allclose(
        ours.get_robustcov_results("cluster", {"groups": "c"}).bse[:2], theirs
    )
    assert (ours.cov_type, ours.nobs) == ("HC0", 340)


def test_the_scale_of_the_weights_changes_nothing():
    first, second = (
        fit("y ~ x", DATA, gate="~ w", sample_weight=DATA.v * scale) for scale in (1, 1e7)
    )
    assert str(first.summary()) == str(second.summary())
    assert first.llf == pytest.approx(EFFECTIVE * np.average(first.logpdf(), weights=DATA.v))
    assert first.bic == pytest.approx(8 * np.log(EFFECTIVE) - 2 * first.llf)
    np.testing.assert_allclose(first.shares, np.average(first.posterior(), axis=0, weights=DATA.v))
    np.testing.assert_allclose(first.bootstrap(60).bse / first.bse, 1, atol=0.5)
    with pytest.raises(DataError, match="do not compare"):
        select_model([first, fit("y ~ x", DATA)])


def test_a_weight_multiplies_a_groups_likelihood():
    data = repeated_measures().assign(v=lambda d: 1 + d.id % 4)
    results = fit("y ~ x", data, gate="~ w", groups="id", sample_weight="v")
    plain = fit("y ~ x", data, gate="~ w", groups="id").model.loglikeobs(results.params)
    weights = data.groupby("id", sort=False).v.first()
    assert results.llf == pytest.approx(plain @ weights * weights.sum() / (weights @ weights))
    check_derivatives(results)
    assert results.classification_table()["count"].sum() == pytest.approx(80)
    selection = select_model(
        "y ~ x",
        data,
        gate="~ w",
        groups="id",
        sample_weight="v",
        k_components=[1, 2],
        criterion="cv",
        effort=0.2,
    )
    assert selection.best.k_components == 2
    with pytest.raises(DataError, match="constant within a group"):
        fit("y ~ x", data, gate="~ 1", groups="id", sample_weight=1 + data.x)
