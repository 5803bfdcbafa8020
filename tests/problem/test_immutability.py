"""Problems hold read-only copies of their data, so neither users nor backends can change them."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from tests.hard_penalties import PENALTIES, hard_penalty_problem
from tests.hard_problems import FAMILIES, HARD, hard_problem


def make_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 5)) + 3
    return X, X @ [2, -1, 0, 0, 1.0] + rng.normal(size=30)


def find_writable_arrays(value, path="problem"):
    """The paths of all writable arrays that are reachable from `value`."""
    if isinstance(value, np.ndarray):
        yield from [path] if value.flags.writeable else find_writable_arrays(value.base, path)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_writable_arrays(item, path)
    elif sp.issparse(value) or type(value).__module__.startswith("cvxfqi"):
        for name, item in vars(value).items():
            yield from find_writable_arrays(item, f"{path}.{name}")
    elif isinstance(value, dict):
        yield from find_writable_arrays(list(value.values()), path)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "kind", ["wide", "sparse", "shared", "sample weights", "large means", "structured"]
)
def test_solved_problem_has_no_writable_array(family, kind):
    problem = hard_problem(family, 0, **HARD[kind])
    fq.prepare(problem).solve()
    assert not list(find_writable_arrays(problem))
    assert not list(find_writable_arrays(copy.deepcopy(problem)))


@pytest.mark.parametrize("name", PENALTIES)
def test_builtin_penalty_is_read_only(name):
    problem = hard_penalty_problem(name, "tall")
    assert not list(find_writable_arrays(problem))
    for attribute in ("value", "weights", "has_cost"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(problem.penalty, attribute, None)


def test_attributes_cannot_be_assigned_or_deleted():
    problem = fq.lasso(*make_data(), 1.0)
    owners = {"lam": problem, "y": problem.tasks, "target": problem.loss}
    for name, owner in (owners | {"X": problem.loss.designs[0]}).items():
        with pytest.raises(AttributeError, match=f"'{name}' cannot be changed"):
            setattr(owner, name, 500)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(owner, name)


def flip_sign(matrix):
    (matrix.data if sp.issparse(matrix) else matrix.T)[0] *= -1


def swap_rows(matrix):
    values = matrix.data if sp.issparse(matrix) else matrix
    values[[0, 1]] = values[[1, 0]]


@pytest.mark.parametrize("modify", [flip_sign, swap_rows])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sp.csc_array, sp.csr_array])
def test_later_changes_to_the_inputs_have_no_effect(modify, intercept, convert):
    X, y = make_data()
    expected = fq.solve(fq.bounded_least_squares(X, y, X[:9], 4.0, intercept=intercept))
    design, features = convert(X), convert(X[:9].copy())
    prepared = fq.prepare(fq.bounded_least_squares(design, y, features, 4.0, intercept=intercept))
    modify(design)
    flip_sign(features)
    y[:] = 0
    actual = prepared.solve()
    np.testing.assert_allclose(actual.coef, expected.coef, atol=1e-7)
    assert actual.intercept == pytest.approx(expected.intercept)


def test_read_only_views_and_stacks_are_copied_too():
    X, y = make_data()
    expected, stack, view = fq.solve(fq.lasso(X, y, 1.0)).objective, np.array([X]), X.view()
    view.flags.writeable = False
    problems = fq.lasso(view, y, 1.0), fq.lasso(stack, [y], 1.0), fq.lasso([X], [y], 1.0)
    X[:], stack[:] = 0, 0
    assert [fq.solve(problem).objective for problem in problems] == pytest.approx([expected] * 3)


def test_backend_cannot_change_a_point_after_its_certificate():
    problem = fq.lasso([[1.0]], [3.0], 2.0)  # the minimum is 5, at w = 2 with residual 1

    class Overwriting(fq.Backend):
        def attempts(self, problem, start, tol):
            W = np.array([[1.999]])
            yield fq.Attempt(W, tentative=True)
            W[:] = 50.0
            yield fq.Attempt(W, fq.Dual(np.ones(1)))

    solution = fq.solve(problem, Overwriting(), tol=1e-6)
    assert solution.objective == pytest.approx(problem.objective(solution.coef))


def test_user_methods_receive_copies():
    def dual_norm(G):
        return np.abs(G, out=G).max()

    X, y = make_data()
    solution = fq.solve(
        fq.Regression(X, y, fq.Penalty.from_cvxpy(cp.norm1, dual_norm=dual_norm), 9)
    )
    assert solution.proved
    assert solution.objective == pytest.approx(fq.solve(fq.lasso(X, y, 9)).objective)


def test_subclass_of_a_builtin_is_not_trusted_whatever_its_module():
    class WrongNorm(fq.L1Norm):
        __module__ = fq.L1Norm.__module__

        def __init__(self):
            super().__init__()
            self.factor = 0.5

        def dual_norm(self, G):
            return self.factor * super().dual_norm(G)

    problem = fq.Regression(np.eye(2), [3.0, 1.0], WrongNorm(), 2.0)
    assert 6 - 1e-7 < fq.certify(problem, np.zeros(2)).lower_bound <= 6  # the optimum, at (2, 0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_threads_can_share_a_problem(family, backend):
    problem, expected_problem = (hard_problem(family, 0, structured=True) for _ in range(2))
    factors = np.linspace(0.5, 2, 8)

    def solve_scaled(problem, factor):
        y = [factor * vector for vector in problem.tasks.y]
        return fq.prepare(problem, backend).solve(y=y if len(y) > 1 else y[0]).objective

    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(solve_scaled, [problem] * len(factors), factors))
    assert actual == pytest.approx([solve_scaled(expected_problem, f) for f in factors], rel=2e-8)


def test_oracle_rows_keep_their_indices_under_threads():
    features = fq.FunctionalBound(lambda v: v / np.linalg.norm(v), 1.0).feature_set
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    with ThreadPoolExecutor(4) as pool:
        indices = [rows[0] for rows, _ in pool.map(features.find_extreme_rows, directions)]
    expected = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    np.testing.assert_allclose(features.get_rows(indices)[0], expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ["auto", "reference", "proximal"])
@pytest.mark.parametrize("kind", ["very wide", "sparse"])
def test_used_prepared_can_be_pickled(family, backend, kind):
    prepared = fq.prepare(hard_problem(family, 0, **HARD[kind] | {"d": 70}), backend, tol=1e-6)
    expected = prepared.solve().objective
    restored = pickle.loads(pickle.dumps(prepared))
    assert restored.solve().objective == pytest.approx(expected, rel=2e-6)
