"""Each code path of the native solvers, at a size that selects it, checked by the certificate."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.backends.native import compiled

SHAPES = {
    "wide": (25, 600, 3),
    "tall": (500, 90, 2),
    "square": (70, 70, 3),
    "many tasks": (12, 9, 30),
    "tall, many features": (420, 330, 2),
}


def make_data(shape, layout, rng):
    n, d, count = SHAPES[shape]
    X = rng.normal(size=(count, n, d)) + rng.normal(size=(count, n, 1)) + 0.5
    if layout == "sparse":
        X *= rng.random(X.shape) < 0.15
    if layout == "shared":
        X[:] = X[0]
    y = X[:, :, :6] @ rng.normal(size=6) + rng.normal(size=(count, n))
    weights = rng.uniform(0.2, 2, size=y.shape)
    if layout == "shared":
        return X[0], y.T, weights[0]
    if layout == "stacked":
        return X, y, None
    convert = sp.csr_array if layout == "sparse" else np.asfortranarray
    cut = [slice(t % 4, None) for t in range(count)]
    X, y, weights = (
        [v[rows] for v, rows in zip(each, cut, strict=True)] for each in (X, y, weights)
    )
    return [convert(design) for design in X], y, weights


@pytest.mark.parametrize("family", ["lasso", "group_lasso", "trace_norm"])
@pytest.mark.parametrize("layout", ["stacked", "ragged", "shared", "sparse"])
@pytest.mark.parametrize("shape", SHAPES)
def test_sequences_with_every_option(family, layout, shape):
    rng = np.random.default_rng(0)
    X, y, sample_weight = make_data(shape, layout, rng)
    d = SHAPES[shape][1]
    options = {"intercept": layout != "stacked", "sample_weight": sample_weight}
    if family == "group_lasso" and layout in ("ragged", "sparse"):
        options["groups"] = rng.permutation(np.arange(d) // 3)
    elif layout != "stacked":
        options["weights"] = rng.uniform(0.5, 2, d) * (np.arange(d) >= 2 * (layout == "shared"))
    problem = getattr(fq, family)(X, y, 1.0, **options)
    lam_max, prepared = problem.lam_max(), fq.prepare(problem, "native")
    for ratio, shift in ((0.3, 0), (0.02, 0), (0.02, 0.3), (2, 0), (0, 0), (0.1, 1)):
        new_y = [v + shift * np.sin(v) for v in y] if isinstance(y, list) else y + shift * np.sin(y)
        solution = prepared.solve(y=new_y, lam=ratio * lam_max)
        fresh = getattr(fq, family)(X, new_y, ratio * lam_max, **options)
        assert fq.certify(fresh, solution.coef, solution.intercept, solution.dual).within(1e-8)


@pytest.mark.parametrize("family", ["lasso", "group_lasso"])
def test_interpreted_and_compiled_kernels_agree(family, monkeypatch):
    X, y, _ = make_data("square", "stacked", np.random.default_rng(2))
    problem = getattr(fq, family)(X[:, :8, :40], y[:, :8], 2.0)
    monkeypatch.setattr(compiled, "_interpreter_seconds_left", 0.0)
    fast = fq.solve(problem, "native").coef
    monkeypatch.setattr(compiled, "_compiled_kernels", set())
    monkeypatch.setattr(compiled, "_interpreter_seconds_left", 1e9)
    slow = fq.solve(problem, "native").coef
    assert not compiled._compiled_kernels
    np.testing.assert_allclose(slow, fast, atol=1e-6)


@pytest.mark.parametrize("family", ["lasso", "group_lasso"])
def test_warm_start_responds_to_a_small_change_of_y(family):
    rng = np.random.default_rng(3)
    Y = rng.normal(size=(6, 2))
    prepared = fq.prepare(getattr(fq, family)(np.eye(6), Y, 0.01), tol=1e-4)
    before, after = prepared.solve().coef, prepared.solve(y=Y * (1 + 1e-7)).coef
    np.testing.assert_allclose(after - before, 1e-7 * Y, rtol=1e-2)


@pytest.mark.parametrize("family", ["lasso", "group_lasso", "trace_norm"])
def test_sparse_input_stays_sparse_and_a_shared_design_is_not_copied(family):
    rng = np.random.default_rng(4)
    sparse = sp.random_array((300, 40_000), density=2e-3, rng=rng).tocsc()
    for X, count, limit in (
        (sparse, 2, 300 * 40_000 * 8 / 4),
        (rng.normal(size=(4000, 100)), 10, 1e7),
    ):
        problem = getattr(fq, family)(X, rng.normal(size=(X.shape[0], count)), 1.0, intercept=True)
        problem = problem.replace(lam=0.5 * problem.lam_max())
        fq.solve(problem, "native")
        tracemalloc.start()
        fq.solve(problem, "native")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < limit


def test_first_small_solve_imports_neither_cvxpy_nor_numba():
    code = (
        "import sys, cvxfqi as fq; from cvxfqi.cli import main; main(['--help']);"
        "fq.solve(fq.lasso([[1, 2], [3, 1], [0, 1]], [1, 2, 3], 0.1));"
        "assert not {'cvxpy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_trace_norm_recovers_from_a_start_along_a_null_direction():
    # The divergence depends on the last digits of these numbers.
    designs = np.array(
        [
            [[67235897.93845087, -53788718.3507607], [47362787.0498185, -37890229.6398548]],
            [[29166963.865748666, -23333571.092598934], [34023840.620786615, -27219072.496629294]],
        ]
    )
    targets = [[-7.741142472530995, -5.290315223412464], [1.0560692821033009, 1.2183176598030048]]
    weights = [[1.0766730276754424, 1.80343455032462], [1.0754540604376053, 2.4009981973743684]]
    start = [[-7.519742971259887e-08, -2.259409207132816e-08], [6.015794377007911e-08, -7e-08]]
    problem = fq.trace_norm(
        designs, targets, 3699111.453733107, intercept=True, sample_weight=weights
    )
    expected = fq.solve(problem, "reference").objective
    assert fq.solve(problem, "native", 1e-7, start=start).objective == pytest.approx(expected)
