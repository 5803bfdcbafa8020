"""The statement: what it means, how it changes with the data, and what it refuses."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Lasso, MultiTaskLasso

import cvxfqi as fq
from tests.hard_problems import FAMILIES, HARD, hard_problem

RNG = np.random.default_rng(0)
X, Y, F = RNG.normal(size=(20, 6)), RNG.normal(size=(20, 3)) + 1, RNG.normal(size=(15, 6))
y = Y[:, 0]


def make_problem(family, X=X, Y=Y, lam=4.0, F=F, bound=0.4, **options):
    if family == "bounded_least_squares":
        return fq.bounded_least_squares(X, Y, F, bound, **options)
    return getattr(fq, family)(X, Y, lam, **options)


def solve_coef(family, **changes):
    return fq.solve(make_problem(family, **changes), tol=1e-12).coef


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "kind", ["tall", "wide", "sparse", "shared", "sample weights", "free directions", "structured"]
)
def test_to_cvxpy_has_the_same_optimum(family, kind):
    problem = hard_problem(family, 3, **HARD[kind])
    if (family, kind) == ("bounded_least_squares", "structured"):
        with pytest.raises(fq.UnsupportedError, match="oracle"):
            problem.to_cvxpy()
        problem = make_problem(family, offset=np.linspace(-0.2, 0.2, len(F)))
    statement = problem.to_cvxpy()
    assert isinstance(statement, cp.Problem)
    assert statement.solve("CLARABEL") == pytest.approx(fq.solve(problem).objective, 1e-6, 1e-7)


def test_half_mean_is_scikit_learns_convention():
    weights = RNG.uniform(0.1, 3, 20)
    ours = fq.solve(fq.lasso(X, y, 0.05, True, "half_mean", weights), tol=1e-12)
    theirs = Lasso(0.05, tol=1e-14).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-9)
    assert ours.intercept == pytest.approx(theirs.intercept_)
    ours = fq.solve(fq.group_lasso(X, Y, 0.2, intercept=True, scale="half_mean"), tol=1e-12)
    np.testing.assert_allclose(
        ours.coef, MultiTaskLasso(0.2, tol=1e-14).fit(X, Y).coef_.T, atol=1e-9
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_solution_is_equivariant_under_data_transformations(family):
    W = solve_coef(family)
    rows, columns = RNG.permutation(20), RNG.permutation(6)

    def assert_solution_equals(expected, **changes):
        np.testing.assert_allclose(
            solve_coef(family, **changes), expected, atol=1e-7 * abs(expected).max()
        )

    assert_solution_equals(W, X=X[rows], Y=Y[rows])
    assert_solution_equals(W[columns], X=X[:, columns], F=F[:, columns])
    assert_solution_equals(W[:, ::-1], Y=Y[:, ::-1])
    assert_solution_equals(W * 1e9, X=X * 1e-4, Y=Y * 1e5, lam=40.0, bound=0.4e9)
    assert_solution_equals(W, X=[X] * 3, Y=list(Y.T))
    assert_solution_equals(W, X=np.stack([X] * 3), Y=Y.T)
    assert_solution_equals(W, X=[sp.coo_matrix(X), X, sp.csr_array(X)], Y=Y.T, F=sp.csr_array(F))
    assert_solution_equals(W, lam=0.2, scale="mean")
    assert_solution_equals(W, lam=2.0, scale="half_sum")
    assert_solution_equals(W, lam=0.1, scale="half_mean")
    assert_solution_equals(solve_coef(family, intercept=True), X=X + 1e5, Y=Y - 1e4, intercept=True)
    counts = RNG.integers(0, 4, 20)
    repeated = solve_coef(
        family, X=X.repeat(counts, 0), Y=Y.repeat(counts, 0), lam=0.2, scale="mean"
    )
    assert_solution_equals(repeated, lam=0.2, scale="mean", sample_weight=counts)


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_penalty_weights_equal_column_scaling(family):
    weights = RNG.uniform(0.3, 3, 6)
    expected = solve_coef(family, X=X / weights) / weights[:, None]
    np.testing.assert_allclose(solve_coef(family, weights=weights), expected, atol=1e-8)


def test_groups_as_lists_or_labels():
    listed = solve_coef("group_lasso", groups=[[4, 0], [1, 2, 5], [3]], weights=[1, 2, 9])
    labelled = solve_coef("group_lasso", groups=list("abbcab"), weights=[1, 2, 9])
    np.testing.assert_array_equal(listed, labelled)
    assert not listed[3].any()


def test_lam_never_scales_a_constraint():
    penalty = fq.L1Norm() + fq.FunctionalBound(F, 0.4)
    at_zero = fq.solve(fq.Regression(X, Y, penalty, 0.0)).coef
    np.testing.assert_allclose(at_zero, solve_coef("bounded_least_squares"), atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_real_input_types_are_accepted_and_not_modified(family, backend):
    integers, target = np.round(3 * X).astype(int), np.round(3 * Y).astype(int)
    expected = fq.solve(
        make_problem(family, integers * 1.0, target * 1.0, intercept=True)
    ).objective
    frozen = integers * 1.0
    frozen.flags.writeable = False
    strided = (integers * 1.0).repeat(2, axis=1)[:, ::2]
    for design in (
        integers,
        integers.astype("f4"),
        integers.tolist(),
        frozen,
        strided,
        pd.DataFrame(integers),
    ):
        solution = fq.solve(make_problem(family, design, target.tolist(), intercept=True), backend)
        assert solution.objective == pytest.approx(expected, rel=2e-8)
        np.testing.assert_array_equal(design, np.round(3 * X))


def replace_entry(array, index, value):
    array = array.astype(type(value) if not isinstance(value, str) else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fq.lasso(replace_entry(X, (3, 2), np.nan), y, 1), r"X\[3, 2\] is NaN"),
        (
            lambda: fq.lasso(sp.csr_array(replace_entry(X, (3, 2), np.inf)), y, 1),
            r"X\[3, 2\] is inf",
        ),
        (lambda: fq.lasso([X, X], [y, replace_entry(y, 4, -np.inf)], 1), r"y\[1\]\[4\] is -inf"),
        (lambda: fq.lasso(replace_entry(X, (1, 0), "a"), y, 1), r"X\[1, 0\] is 'a'"),
        (lambda: fq.lasso(pd.DataFrame({"a": ["x", "y"]}), [1, 2], 1), r"X\['a'\]\[0\] is 'x'"),
        (lambda: fq.lasso(X * 1j, y, 1), r"X\[0, 0\].*not a real number"),
        (lambda: fq.lasso(np.ma.masked_greater(X, 1), y, 1), "masked"),
        (lambda: fq.lasso(X * 1e200, y, 1), "must be below"),
        (lambda: fq.lasso(X, y * 1e-200, 1), "larger units"),
        (lambda: fq.lasso([[1, 2], [3]], [1, 2], 1), "not rectangular"),
        (lambda: fq.lasso(X, y[1:], 1), "20 rows"),
        (lambda: fq.lasso(X, Y.T, 1), "transpose it"),
        (lambda: fq.lasso(y, y, 1), "rows and columns"),
        (lambda: fq.lasso([X, X[:0]], [y, y[:0]], 1), r"X\[1\] is empty"),
        (lambda: fq.lasso([X, X[:, 1:]], [y, y], 1), r"X\[1\] has 5 columns"),
        (lambda: fq.lasso([X, X], [y], 1), "2 tasks"),
        (lambda: fq.lasso([pd.DataFrame(X), pd.DataFrame(X).iloc[:, ::-1]], [y, y], 1), "order"),
        (lambda: fq.lasso(X, y, -1), "lam is -1"),
        (lambda: fq.lasso(X, y, np.nan), "lam is NaN"),
        (lambda: fq.lasso(X, y, "1"), "lam is '1'"),
        (lambda: fq.lasso(X, y, [1, 2]), "one number"),
        (lambda: fq.lasso(X, y, 1, scale="half"), "half_mean"),
        (lambda: fq.lasso(X, y, 1, intercept="no"), "True or False"),
        (lambda: fq.lasso(X, y, 1, weights=[1, 2]), "2 entries for 6"),
        (lambda: fq.lasso(X, y, 1, sample_weight=0 * y), "all zero"),
        (lambda: fq.lasso(X, y, 1, sample_weight=-abs(y)), r"sample_weight\[0\].*negative"),
        (lambda: fq.group_lasso(X, Y, 1, groups=[[0, 1], [1, 2]]), "feature 1 more than once"),
        (lambda: fq.group_lasso(X, Y, 1, groups=[[0, 1], [3]]), "leaves out feature 2"),
        (lambda: fq.group_lasso(X, Y, 1, groups=[[0, 1], [2]]), "covers 3"),
        (lambda: fq.bounded_least_squares(X, y, F, -1), "bound is -1"),
        (lambda: fq.bounded_least_squares(X, y, F.T, 1), "features has 15 columns"),
        (lambda: fq.bounded_least_squares(X, y, F, 1, offset=[1, 2]), "offset has shape"),
        (lambda: fq.solve(fq.bounded_least_squares(X, y, lambda v: v[1:], 0.1)), "oracle"),
        (lambda: fq.solve(fq.bounded_least_squares(X, y, lambda v: -np.sign(v), 1)), "maximise"),
        (lambda: fq.group_lasso(X, y, 1, groups=[0, 0, 1, 1, 2, np.nan]), r"groups\[5\] is NaN"),
        (lambda: fq.Regression(X, y, "lasso", 1), "penalty must be"),
        (lambda: fq.solve(fq.lasso(X, y, 1), tol=0), "tol is 0"),
        (lambda: fq.solve(X), "problem must be"),
        (lambda: fq.certify(fq.lasso(X, Y, 1), np.zeros((3, 6))), "coef has shape"),
        (lambda: fq.certify(fq.lasso(X, y, 1), np.zeros(6), 1.0), "intercept=False"),
    ],
)
def test_input_error_names_the_argument_and_the_index(make, message):
    with pytest.raises(fq.InputError, match=message):
        make()


def test_repr_is_the_formula():
    text = str(
        fq.Regression([X, X[5:]], [y, y[5:]], fq.GroupNorm() + fq.FunctionalBound(F, 3), 0.5, True)
    )
    assert "sum_t ||y_t - X_t w_t - b_t||^2 + 0.5 * ||W||_2,1" in text
    assert "subject to  max |F w| <= 3" in text
    assert "n = 15 to 20, d = 6, T = 2" in text


def test_bound_on_too_many_features_is_refused():
    with pytest.raises(fq.UnsupportedError, match="up to 10000 features"):
        fq.bounded_least_squares(np.eye(1, 10_001), [1], np.sign, 1)
