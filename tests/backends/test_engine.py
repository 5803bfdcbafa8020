"""The native engine on seeded random problems: every loss, with sums of penalties and options."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.backends.native import coordinate, working_set

LOSSES = {
    "squared": None,
    "logistic": fq.LogisticLoss(),
    "poisson": fq.PoissonLoss(),
    "huber": fq.HuberLoss(0.3),
    "quantile": fq.QuantileLoss(0.3),
}
# name: a function of (d, rng). Zero weights are on few enough features to keep classes inseparable.
PENALTIES = {
    "l1": lambda d, rng: fq.L1Norm(rng.uniform(0.5, 2, d) * (np.arange(d) > 0)),
    "elastic net": lambda d, rng: fq.ElasticNet(0.7),
    "non-negative l1": lambda d, rng: fq.L1Norm() + fq.NonNegative(),
    "ridge in a box without 0": lambda d, rng: fq.Ridge() + fq.Box(0.01, rng.uniform(0.02, 1, d)),
    "box": lambda d, rng: fq.Box(-0.05, rng.uniform(0, 0.1, d)),
    "rows": lambda d, rng: fq.GroupNorm(),
    "groups and ridge": lambda d, rng: fq.GroupNorm(draw_groups(d, rng)) + 0.1 * fq.Ridge(),
    "sparse groups": lambda d, rng: fq.SparseGroupNorm(0.4, draw_groups(d, rng)),
    "groups in a box": lambda d, rng: fq.GroupNorm(draw_groups(d, rng)) + fq.Box(0, 0.2),
    "sorted l1": lambda d, rng: fq.SortedL1Norm(np.linspace(2, 0, d)),
    "row maximum and ridge": lambda d, rng: fq.RowMaxNorm(rng.uniform(1, 2, d)) + fq.Ridge(),
    "fused": lambda d, rng: 3 * fq.FusedLasso(),
    "fused and l1": lambda d, rng: fq.FusedLasso() + fq.L1Norm(),
    "overlapping groups": lambda d, rng: fq.OverlappingGroupNorm(
        [range(start, min(start + 5, d)) for start in range(0, d, 3)]
    ),
}
LAYOUTS = ["single", "shared", "ragged", "sparse"]


def draw_groups(d, rng):
    return rng.integers(0, max(d // 3, 1), d)


def draw_problem(loss_name, penalty_name, layout, n, d, seed):
    rng = np.random.default_rng(seed)
    counts = {"single": [n], "shared": [n] * 3}.get(layout, [n, n + 5])
    designs = [rng.normal(size=(count, d)) + rng.normal(size=(count, 1)) / 2 for count in counts]
    designs = designs[:1] * 3 if layout == "shared" else designs
    if layout == "sparse":
        designs = [sp.csr_array(X * (rng.random(X.shape) < 0.3)) for X in designs]
    y = [X[:, :4] @ rng.normal(size=4) / 2 + rng.normal(size=X.shape[0]) for X in designs]
    if loss_name == "logistic":
        y = [1.0 * (values > 0) for values in y]
    elif loss_name == "poisson":
        y = [1.0 * rng.poisson(np.exp(values / 2)) for values in y]
    weights = [rng.integers(0, 5, count) / 2 for count in counts]
    if layout in ("single", "shared"):
        designs, weights = designs[0], weights[0]
        y = y[0] if layout == "single" else np.column_stack(y)
    options = {"intercept": seed % 3 > 0, "sample_weight": weights if seed % 2 else None}
    penalty = PENALTIES[penalty_name](d, rng)
    return fq.Regression(designs, y, penalty, 1.0, loss=LOSSES[loss_name], **options)


def solve_once(problem, tol=1e-8):
    """The engine's first attempt, which must be certified as it is."""
    prepared = fq.prepare(problem, "native", tol)
    attempt = next(prepared.backend.attempts(problem, None, tol))
    certificate = fq.certify(problem, attempt.W, attempt.intercept, attempt.dual)
    assert certificate.within(tol)
    return attempt.W


def list_cases():
    """Each pair of a loss and a penalty, with the layouts and shapes in rotation."""
    pairs = [(loss, penalty) for loss in list(LOSSES)[:-1] for penalty in PENALTIES]
    pairs += [("quantile", "l1")] * 4 + [("quantile", "elastic net")] * 4
    return [
        (*pair, LAYOUTS[seed % 4], *[(60, 12), (40, 90), (50, 45)][seed // 2 % 3], seed)
        for seed, pair in enumerate(pairs)
    ]


@pytest.mark.parametrize("case", list_cases(), ids=str)
def test_first_attempt_is_certified_and_warm_starts_are_too(case):
    problem = draw_problem(*case)
    solve_once(problem)
    prepared = fq.prepare(problem, "native")
    for lam in (3.0, 0.5, 1e3):
        assert prepared.solve(lam=lam).proved


@pytest.mark.parametrize("case", list_cases()[::5], ids=str)
def test_objective_matches_the_conic_reference(case):
    problem = draw_problem(*case[:3], 30, 12, case[-1])
    expected = fq.solve(problem, "reference", 1e-7).objective
    assert problem.objective(solve_once(problem)) == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize("case", list_cases()[:9] + list_cases()[14:23], ids=str)
@pytest.mark.parametrize("method", ["columns", "gram", "second order"])
def test_each_method_solves_the_subproblems(method, case, monkeypatch):
    monkeypatch.setattr(working_set, "MAX_GRAM_ENTRIES", 0)
    monkeypatch.setattr(working_set, "ROUND_OVERHEAD_ENTRIES", 0)
    gram_time, finish_time = {"columns": (1e30, 1e30), "gram": (0, 1e30)}.get(method, (0, 0))
    monkeypatch.setattr(working_set.Columns, "estimate_gram_time", lambda columns: gram_time)
    monkeypatch.setattr(
        coordinate.CoordinateSolver, "_estimate_finish_time", lambda *arguments: finish_time
    )
    monkeypatch.setattr(coordinate, "MIN_LAPACK_SIZE", 5)
    monkeypatch.setattr(coordinate, "MAX_UPDATE_COUNT", 0)
    solve_once(draw_problem(*case))


@pytest.mark.parametrize("shape", [(120, 40), (20, 600)])
def test_non_negative_least_squares_matches_scipy(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    fitted = X @ solve_once(fq.Regression(X, y, fq.NonNegative()))[:, 0]
    np.testing.assert_allclose(fitted, X @ scipy.optimize.nnls(X, y)[0], atol=1e-10)


def test_sparse_exact_fit_by_sweeps_alone_reaches_rounding_error(monkeypatch):
    monkeypatch.setattr(working_set.Columns, "estimate_gram_time", lambda columns: np.inf)
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 1200), density=0.05, rng=rng, data_sampler=rng.normal)
    solve_once(fq.Regression(X, rng.normal(size=300), fq.NonNegative()))


def test_huber_loss_with_a_negligible_delta_matches_the_median_regression():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 8)), rng.normal(size=60)
    huber = fq.lasso(X, 1e20 * y, 4.0, intercept=True, loss=fq.HuberLoss(1.0))
    median = fq.lasso(X, y, 1.0, intercept=True, loss=fq.QuantileLoss(0.5))
    expected = fq.solve(median, "reference").coef
    np.testing.assert_allclose(solve_once(huber)[:, 0] / 1e20, expected, atol=1e-6)


@pytest.mark.parametrize("case", list_cases()[::9], ids=str)
def test_extrapolated_path_matches_separate_solves(case):
    problem, lams = draw_problem(*case), np.geomspace(5, 1, 5)
    prepared = fq.prepare(problem, "native")
    last = [prepared.solve(lam=lam) for lam in lams][-1]
    assert last.objective == pytest.approx(fq.solve(problem, "native").objective, rel=2e-8)


@pytest.mark.parametrize("seed", range(4))
def test_quantile_loss_just_below_lam_max_leaves_zero(seed):
    """With an intercept, the slopes at W = 0 are not yet a dual point."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(25, 6)), rng.normal(size=25)
    problem = fq.lasso(X, y, 1.0, intercept=True, loss=fq.QuantileLoss(0.3))
    assert solve_once(problem.replace(lam=0.99 * problem.lam_max())).any()
