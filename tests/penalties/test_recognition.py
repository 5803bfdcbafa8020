"""Recognised expressions equal their built-in terms, and similar ones are not recognised."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.penalties.builtin import analyse_penalty
from tests.literature_penalties import PENALTIES

SHAPE = (5, 3)
rng = np.random.default_rng(0)
ROW_WEIGHTS = np.array([0.3, 0, 1.7, 2.1, 0.9])
COLUMN, ENTRY_WEIGHTS = ROW_WEIGHTS[:, None], rng.uniform(1, 2, SHAPE)
SIGNS = np.array([[1.0, 1, 1], [1, -1, 1], [1, 1, -1], [-1, 1, 1], [1, 1, 1]])
DIFFERENCES, GROUPS = np.diff(np.eye(5), axis=0), [[0, 3], [1], [2, 4]]
SHUFFLED = np.arange(5)[:, None], np.array([[0, 1, 2], [1, 2, 0], [0, 2, 1], [0, 1, 2], [2, 1, 0]])


def sum_columns(function):
    return lambda W: sum(function(W[:, t]) for t in range(W.shape[1]))


RECOGNISED = {
    "L1Norm": [
        cp.norm1,
        lambda W: cp.mean(cp.abs(W)),
        lambda W: 0.1 * cp.norm1(-0.7 * W.T / 3),
        lambda W: cp.norm1(W[1:]),
        lambda W: cp.sum(cp.multiply(COLUMN, cp.abs(W))),
        lambda W: cp.norm1(cp.multiply(COLUMN, cp.multiply(SIGNS, W))),
        lambda W: cp.norm1(np.diag(ROW_WEIGHTS + 1) @ W),
        lambda W: ROW_WEIGHTS @ cp.norm1(W, axis=1),
        lambda W: cp.norm1(cp.vstack([W[3:], W[:2]])) + 0 * cp.sum_squares(W),
        sum_columns(lambda w: cp.abs(w) @ ROW_WEIGHTS),
        sum_columns(lambda w: cp.norm(cp.reshape(w, (5, 1), order="F"), 1)),
    ],
    "L1Norm L1Norm": [lambda W: cp.norm1(W) + cp.norm1(W[2:])],
    "Ridge": [
        lambda W: cp.sum_squares(0.3 * W) / 7,
        lambda W: cp.sum(cp.abs(W) ** 2),
        lambda W: cp.norm(W, "fro") ** 2,
        lambda W: cp.quad_over_lin(W, 3),
        sum_columns(cp.sum_squares),
    ],
    "GroupNorm": [
        PENALTIES["group lasso"],
        lambda W: cp.mixed_norm(W, 2, 1),
        lambda W: cp.norm(W, "fro"),
        lambda W: ROW_WEIGHTS @ cp.norm(W.T, 2, axis=0),
        lambda W: sum(len(g) ** 0.5 * cp.norm(W[g], "fro") for g in GROUPS),
        lambda W: cp.sum(cp.hstack([cp.norm(W[g], "fro") for g in GROUPS[::2]])),
    ],
    "RowMaxNorm": [PENALTIES["l1/l-infinity"], lambda W: cp.mixed_norm(W[1:], "inf", 1)],
    "TraceNorm": [
        cp.normNuc,
        lambda W: cp.normNuc(W[1:]),
        lambda W: cp.norm(W.T, "nuc") / 3,
        lambda W: cp.normNuc(cp.multiply(COLUMN - 1, W)),
    ],
    "FusedLasso": [
        lambda W: cp.norm1(cp.diff(W)),
        lambda W: cp.sum(cp.abs(0.3 * (W[:-1] - W[1:]))),
        lambda W: cp.norm1(DIFFERENCES @ W),
        sum_columns(lambda w: cp.norm1(sp.csr_array(DIFFERENCES) @ w)),
        sum_columns(cp.tv),
    ],
    "SortedL1Norm": [
        PENALTIES["sorted l1"],
        sum_columns(lambda w: 0.3 * cp.dotsort(cp.abs(2 * w), ROW_WEIGHTS[:4])),
        sum_columns(lambda w: cp.sum_largest(cp.abs(w), 2)),
    ],
    "L1Norm Ridge": [PENALTIES["elastic net"]],
    "L1Norm FusedLasso": [PENALTIES["fused lasso"]],
    "L1Norm NonNegative": [PENALTIES["non-negative lasso"]],
    "NonNegative": [lambda W: W >= 0, lambda W: -W <= 0],
    "Box": [
        lambda W: [W >= -ENTRY_WEIGHTS, W.T <= 0.5, W[0] <= 0.25],
        lambda W: cp.abs(W) <= COLUMN,
        lambda W: cp.multiply(SIGNS, W) >= 0.5,
        lambda W: W[1, 2] == 0.5,
    ],
}
NOT_RECOGNISED = [
    lambda W: cp.norm(W, 1),
    lambda W: cp.norm(W, 2),
    lambda W: cp.norm1(W - 1e-30),
    lambda W: cp.norm1(W) + 1,
    lambda W: cp.norm1(W) + cp.sum(cp.huber(W)),
    lambda W: cp.norm1(W[:, 1:]),
    lambda W: cp.norm1(W[[0, 0, 1]]),
    lambda W: cp.norm1(W - cp.Variable(SHAPE)),
    lambda W: cp.norm1(cp.multiply(ENTRY_WEIGHTS, W)),
    lambda W: cp.norm1(cp.multiply(COLUMN, cp.multiply(COLUMN, W))),  # the product would round
    lambda W: cp.norm1(1e-200 * W),
    lambda W: cp.norm1(cp.pos(W)),
    lambda W: cp.sum_squares(W[1:]),
    lambda W: cp.sum_squares(cp.multiply(COLUMN, W)),
    lambda W: cp.sum(cp.abs(W) ** 2.0000001),
    lambda W: cp.norm1(W) ** 2,
    lambda W: cp.pnorm(cp.vec(W, order="F"), 2.0000001),
    lambda W: cp.sum(cp.norm(W, 2, axis=0)),
    lambda W: cp.sum(cp.norm(W[:, :2], 2, axis=1)),
    lambda W: cp.sum(cp.norm(cp.reshape(W.T, SHAPE, order="C"), 2, axis=1)),
    lambda W: cp.norm(cp.multiply(COLUMN, W), "fro"),
    lambda W: cp.sum(cp.max(W, axis=1)),
    lambda W: cp.max(cp.abs(W)),
    lambda W: cp.normNuc(cp.multiply(SIGNS, W)),
    lambda W: cp.normNuc(W[SHUFFLED]),
    lambda W: cp.normNuc(W[:2]) + cp.normNuc(W[2:]),
    lambda W: cp.normNuc(cp.reshape(W, (3, 5), order="C")),
    lambda W: cp.norm1(W[1:] + W[:-1]),
    lambda W: cp.norm1(W[1:] - (1 + 2**-52) * W[:-1]),
    lambda W: cp.norm1(W[2:] - W[:-2]),
    lambda W: cp.norm1(cp.diff(W[1:])),
    lambda W: cp.norm1(cp.diff(W, axis=1)),
    lambda W: cp.norm1(cp.diff(W, 2)),
    lambda W: cp.norm1(cp.diff(cp.vec(W, order="F"))),
    lambda W: cp.sum_largest(cp.abs(W), 5),
    lambda W: cp.dotsort(cp.abs(W[:, 0]), ROW_WEIGHTS),
    lambda W: sum((t + 1) * cp.dotsort(cp.abs(W[:, t]), ROW_WEIGHTS) for t in range(3)),
    sum_columns(lambda w: cp.dotsort(w, ROW_WEIGHTS)),
    sum_columns(lambda w: cp.sum_largest(cp.abs(w), 2.5)),
    cp.sum,
    lambda W: [cp.sum(W), W >= -1e-30],
    lambda W: [-cp.sum(W), W >= 0],
    lambda W: 3 * W <= 1,
    lambda W: W + 0.1 <= 1,
    lambda W: [W >= 1, W <= 0],
    PENALTIES["monotone"],
    PENALTIES["simplex"],
]


def recognise(expression, shape=SHAPE):
    return analyse_penalty(fq.Penalty.from_cvxpy(expression), shape).get_builtin_terms()


def assert_equivalent(expression, terms, shape):
    """The costs agree at feasible points, and the feasible sets entry by entry."""
    variable = cp.Variable(shape)
    items = fq.Penalty.from_cvxpy(expression).expression(variable)
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    box = terms[-1].penalty if constraints else fq.Box()
    for point in np.random.default_rng(1).normal(size=(3, *shape)):
        variable.value = W = box.prox(2 * point, 1.0)
        assert all(constraint.value(0) for constraint in constraints)
        expected = sum(item.value for item in items if not isinstance(item, cp.Constraint))
        assert sum(w * p.value(W) for w, p in terms) == pytest.approx(expected, rel=1e-14)
    for side, direction in ((box.lower, -np.inf), (box.upper, np.inf)):
        side = np.broadcast_to(side, shape)
        for entry in zip(*np.isfinite(side).nonzero(), strict=True):
            outside = W.copy()
            outside[entry] = np.nextafter(side[entry], direction)
            variable.value = outside
            assert not all(constraint.value(0) for constraint in constraints)


@pytest.mark.parametrize(
    ("names", "expression"), [(names, each) for names, all in RECOGNISED.items() for each in all]
)
def test_recognised_terms_equal_the_expression(names, expression):
    terms = recognise(expression)
    assert [type(penalty).__name__ for _, penalty in terms] == names.split()
    assert_equivalent(expression, terms, SHAPE)


@pytest.mark.parametrize("expression", NOT_RECOGNISED)
def test_similar_expression_is_not_recognised(expression):
    assert recognise(expression) is None


@pytest.mark.parametrize("shape", [(5, 1), (5, 5), (1, 4)])
def test_whatever_is_recognised_at_another_shape_is_equivalent(shape):
    """Rows and columns are easy to confuse if there is one of them, or equally many of each."""
    recognised_count = 0
    for expression in [*NOT_RECOGNISED, *(each for all in RECOGNISED.values() for each in all)]:
        try:
            terms = recognise(expression, shape)
        except fq.InputError:
            continue
        if terms:
            assert_equivalent(expression, terms, shape)
            recognised_count += 1
    assert recognised_count > 20


def test_product_of_constants_is_rounded_once():
    ((weight, _),) = recognise(lambda W: 0.1 * (0.7 * cp.norm1(0.3 * W / 0.9)) / 11)
    assert weight == float(Fraction(0.1) * Fraction(0.7) * Fraction(0.3) / Fraction(0.9) / 11)


class TestSolving:
    X, Y = rng.normal(size=(20, 5)), rng.normal(size=(20, 3))

    def test_auto_needs_no_conic_form_and_agrees_with_reference(self, monkeypatch):
        penalty = 0.7 * fq.Penalty.from_cvxpy(PENALTIES["sparse group lasso"]) + fq.NonNegative()
        problem = fq.Regression(self.X, self.Y, penalty, 2.0, intercept=True)
        reference = fq.solve(problem, "reference")
        assert "recognition" not in reference.wrappers
        with monkeypatch.context() as patch:
            patch.setattr(cp.Problem, "get_problem_data", None)
            solution = fq.solve(problem)
        assert solution.proved and "recognition" in solution.wrappers
        assert solution.problem is problem and solution.auxiliary == {}
        assert solution.objective == pytest.approx(reference.objective, rel=2e-8)
        assert fq.certify(problem, solution.coef, dual=solution.dual).within(2e-8)

    def test_certify_reference_and_plain_do_not_use_recognition(self, monkeypatch):
        monkeypatch.setattr("cvxfqi.penalties.custom.recognise_terms", None)
        problem = fq.Regression(self.X, self.Y, fq.Penalty.from_cvxpy(cp.norm1), 2.0)
        assert fq.certify(problem, fq.solve(problem, "reference").coef).within(2e-8)
        assert fq.solve(problem, plain=True).proved

    def test_prox_of_a_recognised_expression_is_used_but_not_trusted(self, monkeypatch):
        monkeypatch.setattr(cp.Problem, "get_problem_data", None)
        builtin = fq.SortedL1Norm(np.linspace(2, 1, 5))

        def solve_with(prox):
            penalty = fq.Penalty.from_cvxpy(PENALTIES["sorted l1"], prox)
            return fq.solve(fq.Regression(self.X, self.Y, penalty, 2.0), "proximal")

        assert solve_with(builtin.prox).proved
        with pytest.raises(fq.NotCertifiedError):
            solve_with(lambda V, step: builtin.prox(V, 0.99 * step))
