"""The dot, and redundant columns."""

import numpy as np
import pytest
from support import fit, two_lines

import mixreg
from mixreg import select_model
from mixreg.exceptions import DataError, DataWarning, FormulaError

DATA = two_lines().rename(columns={"y2": "dose. rate"}).assign(n=2)


def columns(formula, **options):
    return list(fit(formula, DATA, 1, freq_weights="n", **options).mean_params.index[1:])


def test_the_dot_is_every_column_without_another_part():
    assert columns("np.exp(y) ~ .") == ["f[T.b]", "f[T.c]", "x", "w", "Q('dose. rate')"]
    assert columns("y ~ . - f - Q('dose. rate') + I(x**.5)") == ["x", "w", "I(x ** .5)"]
    assert columns("y ~ . - f", shared="~ x", offset="w") == ["Q('dose. rate')", "x"]
    selection = select_model(
        "y ~ .", DATA[["y", "x", "f"]], k_components=1, cov_type="cluster", cov_kwds={"groups": "f"}
    )
    assert (selection.best.model.formula, selection.best.dim) == ("y ~ .", 3)
    with pytest.raises(FormulaError, match="no column left"):
        fit("y ~ .", DATA[["y"]])


def test_redundant_columns_are_dropped_on_request(tmp_path):
    data = DATA.assign(twice=2 * DATA.x, is_b=1.0 * (DATA.f == "b"))
    with pytest.raises(DataError, match="collinear='drop'"):
        fit("y ~ x + twice", data)
    with pytest.warns(DataWarning, match="The mean: dropped .* 'twice', 'is_b'"):
        results = fit(
            "y ~ f + x + twice + is_b",
            data,
            gate="~ n + w",
            shared="~ w + I(w + x)",
            collinear="drop",
        )
    np.testing.assert_allclose(
        results.params, fit("y ~ f + x", data, gate="~ w", shared="~ w").params, atol=1e-5
    )
    assert any("The gate" in note and "'n'" in note for note in results.notes)
    results.save(tmp_path / "m")
    loaded = mixreg.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict(data), results.predict())
    assert list(loaded.wald_test_terms().table["df_constraint"]) == [2, 4, 2, 1, 1, 1]
