"""What a solver is given and may return: layouts, losses, paths, gaps, zeros and estimators."""

import itertools
import os

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, MultiTaskLasso

import cvxfqi as fq
from cvxfqi.verify.cases.layouts import Layout, format_array
from tests.verify.solvers.generated import solve_lasso

X = np.array([[1.0, 2, 0], [0, 3, 1], [4, 0, 1], [2, 1, 5]])
Y = np.array([1.0, -2, 3, 1])
ENTRIES = ["canonical", "unsorted", "duplicate", "explicit-zeros"]
SPARSE_LAYOUTS = [
    Layout("C", "float32", *values)
    for values in itertools.product(["csc_array", "csr_array"], ["int32", "int64"], ENTRIES)
] + [Layout(sparse_format="coo_array", entries="duplicate"), Layout(sparse_format="csr_matrix")]


def get_received_arguments(problem, **options):
    received = []
    fq.judge(problem, lambda *arguments: received.extend(arguments), **options)
    return received


@pytest.mark.parametrize(
    "design",
    [np.asfortranarray(X), np.tile(X, 2)[:, ::2], X[::-1], X.astype("float32"), X.astype(">i2")],
)
def test_solver_receives_the_dtype_and_strides_of_dense_arrays(design):
    target = np.repeat(Y, 3).astype("float32")[::3]
    received = get_received_arguments(fq.lasso(design, target, 1.0))
    for actual, expected in zip(received, (design, target), strict=False):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.strides == expected.strides and not np.shares_memory(actual, expected)


def test_each_task_keeps_its_own_layout():
    designs = [X, np.asfortranarray(X)]
    received, _, _ = get_received_arguments(fq.group_lasso(designs, [Y, Y], 1.0))
    assert [each.strides for each in received] == [each.strides for each in designs]


def test_replaced_targets_are_not_cast_to_the_old_dtype():
    problem = fq.lasso(X, Y.astype(int), 1.0).replace(y=Y + 0.5)
    np.testing.assert_array_equal(get_received_arguments(problem)[1], Y + 0.5)


@pytest.mark.parametrize("layout", SPARSE_LAYOUTS, ids=str)
def test_sparse_layout_reaches_the_solver_and_the_snippet(layout):
    received, _, _ = get_received_arguments(fq.lasso(layout.convert_sparse(X), Y, 1.0))
    printed = eval(format_array(received), {"np": np, "scipy": scipy})
    for matrix in received, printed:
        assert Layout.from_array(matrix) == layout
        np.testing.assert_array_equal(matrix.toarray(), X)


@pytest.mark.parametrize("order", ["F", "strided", "reversed"])
def test_solver_that_assumes_c_order_fails_with_a_failing_snippet(order, capsys):
    def solver(X, y, lam):
        return solve_lasso(X if Layout.from_array(X).order != order else X[::-1], y, lam)

    (diagnosis,) = fq.check(solver, only="layout/*").diagnoses
    exec(diagnosis.snippet, {"solver": solver})
    assert capsys.readouterr().out.lower().startswith("fail")


def test_start_may_be_updated_in_place():
    def solver(X, y, lam, start):
        start[:] = solve_lasso(X, y, lam)
        return start

    case = fq.Case("warm", fq.lasso(X, Y, 1.0), start=np.ones(3))
    assert fq.judge(case, solver).passed and (case.start == 1).all()


@pytest.mark.parametrize(
    "loss", [fq.LogisticLoss(), fq.PoissonLoss(), fq.HuberLoss(1.0), fq.QuantileLoss(0.3)], ids=repr
)
def test_loss_is_checked(loss):
    def solver(X, y, lam):
        return solve_lasso(X, y, lam, loss=loss)

    assert fq.check(solver, loss=loss, only="lam/*", exact_zeros=True).passed
    assert fq.check(solve_lasso, loss=loss, only="tall", explain=False).failures


@pytest.mark.parametrize(
    ("family", "create_penalty"),
    [
        (fq.SparseGroupNorm(0.3), lambda **options: fq.SparseGroupNorm(0.3, **options)),
        (fq.OverlappingGroupNorm([[0]]), fq.OverlappingGroupNorm),
        (fq.SortedL1Norm([1.0]), fq.SortedL1Norm),
        (fq.RowMaxNorm(), fq.RowMaxNorm),
    ],
    ids=lambda value: type(value).__name__,
)
def test_single_task_solver_gets_the_weights_of_any_penalty(family, create_penalty):
    def solver(X, y, lam, **options):
        assert X.ndim == 2 and y.ndim == 1
        return fq.solve(fq.Regression(X, y, create_penalty(**options), lam)).coef

    def solve_unweighted(X, y, lam, weights=None, **options):
        return solver(X, y, lam, weights=np.ones_like(weights), **options)

    has_groups = isinstance(family, fq.SparseGroupNorm | fq.OverlappingGroupNorm)
    options = {"single_task": True, "weights": True, "groups": has_groups, "only": "weights/tall"}
    assert fq.check(solver, family, **options).passed
    assert fq.check(solve_unweighted, family, explain=False, **options).failures


def test_every_answer_of_a_path_is_judged():
    def solve_path(X, y, lams):
        assert (np.diff(lams) < 0).all()
        return [solve_lasso(X, y, lam) for lam in lams]

    def check_path(solver):
        return fq.check(solver, path=True, only="columns/late-entry", explain=False)

    assert check_path(solve_path).passed
    assert check_path(lambda *arguments: np.array(solve_path(*arguments))).passed
    (failure,) = check_path(lambda X, y, lams: [solve_lasso(X, y, lams[-1])] * len(lams)).failures
    assert failure.message.startswith("at lams[0]")
    assert check_path(lambda X, y, lams: np.zeros(7)).failures[0].reason == "shape"


@pytest.mark.parametrize(
    ("gap", "reason"),
    [(1.1e-4, ""), (0.9e-4, "understated_gap"), (np.nan, "understated_gap"), ([1, 2], "shape")],
)
def test_reported_gap_must_cover_the_excess(gap, reason):
    problem = fq.lasso(np.eye(2), [3.0, 0.5], 2.0)  # The optimum is (2, 0); the excess is 0.01^2.
    verdict = fq.judge(problem, lambda X, y, lam: ([2.01, 0], gap), tol=1e-3, reports_gap=True)
    assert verdict.reason == reason


def test_exact_zeros_are_required_only_with_a_margin():
    problem = fq.lasso(np.eye(3), [3.0, 0.5, 1.0], 2.0)  # The last entry is on the threshold.
    assert fq.judge(problem, [2, 1e-12, 0]) and fq.judge(problem, [2, 0, 1e-12], exact_zeros=True)
    assert fq.judge(problem, [2, 1e-12, 0], exact_zeros=True).reason == "inexact_zeros"


@pytest.mark.parametrize(
    ("estimator", "family", "claims"),
    [
        (Lasso(tol=1e-12), "lasso", {"sample_weight": True, "warm_start": True}),
        (Lasso(tol=1e-12), "lasso", {"intercept": True, "reports_gap": True, "exact_zeros": True}),
        (ElasticNet(l1_ratio=0.3, tol=1e-12), fq.ElasticNet(0.3), {"single_task": True}),
        (MultiTaskLasso(tol=1e-12), "group_lasso", {"intercept": True}),
    ],
)
def test_estimator_needs_no_wrapper(estimator, family, claims):
    assert fq.check(estimator, family, scale="half_mean", only="*tall", **claims).passed
    assert fq.check(estimator, family, only="tall", explain=False, **claims).failures
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    ("solver", "options", "expected_text"),
    [
        (LinearRegression(), {}, "no parameter 'alpha'"),
        (Lasso, {}, "pass an instance"),
        (Lasso(), {"weights": True}, "no parameter 'weights'"),
        ("native", {"path": True}, "Python function"),
        (solve_lasso, {"dtypes": ["complex"]}, "dtypes holds"),
        (solve_lasso, {"sparse_formats": ["csv"]}, "sparse_formats holds"),
        (solve_lasso, {"exclude": "layuot/*"}, "matches no case"),
        (solve_lasso, {"search_seconds": -1}, "search_seconds"),
        (solve_lasso, {"n_jobs": 0}, "n_jobs"),
        (solve_lasso, {"loss": "logistic"}, "must be a Loss"),
    ],
)
def test_invalid_options_raise_input_error(solver, options, expected_text):
    with pytest.raises(fq.InputError, match=expected_text):
        fq.check(solver, **options)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_crash_and_hang_in_compiled_code_fail_one_case_each():
    def solver(X, y, lam):
        import ctypes
        import signal

        if X.flags.f_contiguous:
            ctypes.string_at(0)
        if min(X.strides) > 0:  # As in compiled code, no signal handler runs.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            ctypes.CDLL(None).sleep(1000)
        return np.zeros(X.shape[1])

    report = fq.check(solver, only="layout/*", isolate=True, timeout=0.5, explain=False)
    assert [verdict.reason for verdict in report.verdicts] == ["crash", "timeout", "suboptimal"]
    assert "SIGSEGV" in report.verdicts[0].message


def test_report_does_not_depend_on_n_jobs():
    def solver(X, y, lam):
        return np.zeros(X.shape[1])

    first, second = (fq.check(solver, only="[ls][ae]*", explain=False, n_jobs=n) for n in (1, 2))
    assert str(first) == str(second) and first.failures
