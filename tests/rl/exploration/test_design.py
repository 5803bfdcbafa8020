import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.rl.exploration import Design


def make_oracle(rows):
    return lambda direction: rows[np.argmax(rows @ direction)]


@pytest.mark.parametrize("convert", [np.array, make_oracle])
def test_design_is_near_conic_solver_optimum(convert):
    F = np.random.default_rng(0).normal(size=(40, 4))
    rho = cp.Variable(40, nonneg=True)
    best = cp.Problem(cp.Maximize(cp.log_det(F.T @ cp.diag(rho) @ F)), [cp.sum(rho) == 1]).solve()
    design = Design(convert(F), 4)
    matrix = design.points.T * design.weights @ design.points
    assert design.weights.sum() == pytest.approx(1)
    assert best - 4 * np.log(1.05) <= np.linalg.slogdet(matrix)[1] <= best + 1e-3
    np.testing.assert_allclose(design.whiten @ matrix @ design.whiten.T, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("convert", [np.array, make_oracle])
def test_rank_deficient_features_with_mixed_scales(convert):
    rng = np.random.default_rng(1)
    F = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 7)) * [1e-9, 1, 1e9, 0, 1, 1e-4, 1]
    design = Design(convert(F), 7)
    assert design.rank == 3
    assert 3 <= np.square(F @ design.whiten.T).sum(axis=1).max() <= 3 * 1.06
    theta = design.draw_weights(rng)
    assert design.functional_norm(theta) == pytest.approx(np.abs(F @ theta).max())


def test_ill_conditioned_features_are_refused():
    with pytest.raises(fq.InputError, match="condition number"):
        Design(np.array([[1, 1], [1, 1 + 1e-10]]), 2)
