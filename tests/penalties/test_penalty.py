"""The penalised fit and its errors, held to a penalty that is written out here."""

import numpy as np
import pytest
from support import differences, fit, two_lines


@pytest.mark.parametrize("zeros", [False, True])
def test_the_gates_ridge_gives_the_estimates_and_their_errors(zeros):
    data = two_lines().assign(y=lambda d: d.y * (d.index % 7 >= zeros))
    results = fit("y ~ x", data, gate="~ w + x", gate_penalty=5.0, zero_inflated=zeros)
    is_gate, spread = results.params.index.str.startswith("gate"), data[["w", "x"]].cov(ddof=0)

    def objective(params):
        slopes = np.vstack([np.zeros(3), params[is_gate].reshape(-1, 3)])[:, 1:]
        slopes = slopes - slopes.mean(axis=0)
        return results.model.loglike(params) - 5.0 / 2 * np.trace(slopes @ spread.values @ slopes.T)

    params = results.params.to_numpy()
    np.testing.assert_allclose(differences(objective, params) * results.bse, 0, atol=1e-4)
    hessian = differences(lambda point: differences(objective, point, 1e-3), params, 1e-3)
    np.testing.assert_allclose(results.bse, np.diag(np.linalg.inv(-hessian)) ** 0.5, rtol=1e-3)
