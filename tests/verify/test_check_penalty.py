"""check_penalty passes every built-in penalty, and catches methods that are subtly wrong."""

import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq

from_cvxpy = fq.Penalty.from_cvxpy
BUILT_IN = [
    fq.L1Norm(),
    fq.GroupNorm([[0, 2], [1]], [1.5, 0]),
    fq.TraceNorm([1, 2, 0, 0.5]),
    fq.FunctionalBound(np.random.default_rng(0).normal(size=(6, 3)), 1.0, 0.2),
    fq.Ridge(),
    fq.ElasticNet(0.3),
    fq.SparseGroupNorm(0.4, [0, 1, 0, 2], [1, 0, 2]),
    fq.RowMaxNorm(),
    fq.SortedL1Norm([2, 1, 1, 0]),
    fq.FusedLasso(),
    fq.NonNegative(),
    fq.Box([-1, 0.5, -np.inf], [1, 0.5, 2]),
    fq.OverlappingGroupNorm([[0, 1, 2], [2, 3], [3, 4, 0], [1, 2]], [1, 1, 2, 0.7]),
]


@pytest.mark.parametrize("penalty", BUILT_IN, ids=lambda penalty: type(penalty).__name__)
def test_every_built_in_penalty_passes(penalty):
    report = fq.check_penalty(penalty)
    assert report.passed, report
    assert {"value", "prox"} <= set(report.agreed)


def soft_threshold(V, step):
    return np.sign(V) * np.maximum(np.abs(V) - step, 0)


def shrink_groups(V, step, floor=1e-300, axis=1):
    norms = np.linalg.norm(V, axis=axis, keepdims=True)
    return V * np.maximum(norms - step, 0) / (norms + floor)


def build_group_norm(W):
    return cp.sum(cp.norm(W, 2, axis=1))


def build_elastic_net(W):
    return cp.norm1(W) + cp.sum_squares(W) / 2


def threshold_all_but_smallest(V, step):
    U, s, Vt = np.linalg.svd(V, full_matrices=False)
    s[: max(len(s) - 1, 1)] = soft_threshold(s[: max(len(s) - 1, 1)], step)
    return U * s @ Vt


def shrink_first_maximum(V, step):
    """Right for the max norm, unless the two largest entries tie."""
    W = fq.RowMaxNorm().prox(V.reshape(1, -1), step).reshape(V.shape)
    tied = np.flatnonzero(np.abs(V) == np.abs(V).max())[1:]
    W.flat[tied] = V.flat[tied]
    return W


WRONG_PROXES = {
    "half the step": (cp.norm1, lambda V, step: soft_threshold(V, step / 2)),
    "a step 0.01% long": (cp.norm1, lambda V, step: soft_threshold(V, step * 1.0001)),
    "the step squared": (cp.norm1, lambda V, step: soft_threshold(V, step**2)),
    "hard threshold": (cp.norm1, lambda V, step: V * (np.abs(V) > step)),
    "wrong on the kink": (cp.norm1, lambda V, s: np.where(np.abs(V) == s, V, soft_threshold(V, s))),
    "small results dropped": (
        cp.norm1,
        lambda V, s: soft_threshold(V, s) * (np.abs(soft_threshold(V, s)) > 1e-6),
    ),
    "half precision": (cp.norm1, lambda V, step: soft_threshold(V, step).astype(np.float16)),
    "columns for rows": (build_group_norm, lambda V, step: shrink_groups(V, step, axis=0)),
    "0 / 0 on a zero row": (build_group_norm, lambda V, step: shrink_groups(V, step, floor=0)),
    "1e-10 in the divisor": (build_group_norm, lambda V, step: shrink_groups(V, step, floor=1e-10)),
    "ridge first": (build_elastic_net, lambda V, step: soft_threshold(V / (1 + step), step)),
    "groups first": (
        lambda W: cp.norm1(W) + build_group_norm(W),
        lambda V, s: soft_threshold(shrink_groups(V, s), s),
    ),
    "a singular value missed": (cp.normNuc, threshold_all_but_smallest),
    "ties": (lambda W: cp.max(cp.abs(W)), shrink_first_maximum),
    "clip after shrinking": (
        lambda W: [build_group_norm(W), W >= 0],
        lambda V, s: shrink_groups(V, s).clip(0),
    ),
    "constraint forgotten": (lambda W: [cp.norm1(W), W <= 2], soft_threshold),
    "flattened": (cp.norm1, lambda V, step: soft_threshold(V, step).ravel()),
}


@pytest.mark.parametrize("name", WRONG_PROXES)
def test_a_wrong_prox_is_caught_on_a_small_input(name):
    report = fq.check_penalty(from_cvxpy(*WRONG_PROXES[name]))
    (failure,) = report.failures
    assert not report.passed
    assert failure.piece == "prox"
    assert failure.point.size <= 4
    assert failure.message in str(report)
    assert "could confirm only" not in failure.message


def build_huber(W):
    return cp.sum(cp.huber(W))


def compute_max_norm(G):
    return np.abs(G).max()


@pytest.mark.parametrize(
    ("wrong", "expression", "methods"),
    [
        ("value", build_group_norm, {"value": lambda W: np.linalg.norm(W, axis=0).sum()}),
        ("dual_norm", cp.norm1, {"dual_norm": lambda G: 0.999 * compute_max_norm(G)}),
        ("dual_norm", cp.norm1, {"dual_norm": lambda G: 1.001 * compute_max_norm(G)}),
        ("dual_norm", cp.normNuc, {"dual_norm": np.linalg.norm}),
        (
            "dual_norm",
            build_huber,
            {"dual_norm": lambda G: compute_max_norm(G) / 2},
        ),  # needs a conjugate too
        ("conjugate", cp.sum_squares, {"conjugate": lambda G: np.sum(G**2) / 2}),
        ("conjugate", cp.sum_squares, {"conjugate": lambda G: np.sum(G**2) / 4.001}),
        ("free_directions", cp.norm1, {"free_directions": lambda shape: np.array([0])}),
    ],
)
def test_other_wrong_methods_are_caught(wrong, expression, methods):
    (failure,) = fq.check_penalty(from_cvxpy(expression, **methods)).failures
    assert failure.piece == wrong


def test_right_methods_pass_as_a_subclass_or_in_a_sum():
    class Huber(fq.Penalty):
        expression = staticmethod(build_huber)

        def prox(self, V, step):
            return V - np.clip(2 * step * V / (1 + 2 * step), -2 * step, 2 * step)

        def dual_norm(self, G):
            return compute_max_norm(G) / 2

        def conjugate(self, G):
            return np.sum(G**2) / 4

    assert set(fq.check_penalty(Huber(), (2, 2)).agreed) == {"prox", "dual_norm", "conjugate"}
    assert fq.check_penalty(
        from_cvxpy(build_group_norm, shrink_groups) + from_cvxpy(cp.norm1, soft_threshold), (2, 2)
    ).passed


def test_shrinking_does_not_replace_the_fault_by_an_exception():
    def compute_wrong_prox(V, step):
        return np.array([soft_threshold(V[j], step / 2) for j in range(4)])

    report = fq.check_penalty(from_cvxpy(cp.norm1, compute_wrong_prox), (4, 1))
    assert "has a prox objective lower" in report.failures[0].message
    assert report.failures[0].point.shape == (4, 1)


def test_a_penalty_of_one_size_is_found_or_asked_for():
    def make_weighted_penalty(d):
        weights = np.arange(1.0, d + 1)[:, None]
        return from_cvxpy(lambda W: cp.norm1(np.diag(weights[:, 0]) @ W), soft_threshold)

    assert len(fq.check_penalty(make_weighted_penalty(5)).failures[0].point) == 5
    with pytest.raises(fq.InputError, match=r"give shape=\(d, T\)"):
        fq.check_penalty(make_weighted_penalty(101))
