"""Penalties from the literature, each as a CVXPY expression of W (d, T) and nothing else."""

import cvxpy as cp
import numpy as np


def build_group_lasso(W):
    return cp.sum(cp.norm(W, 2, axis=1))


def build_sorted_l1(W):
    return cp.dotsort(cp.abs(W[:, 0]), np.linspace(2, 1, W.shape[0])) + sum(
        cp.dotsort(cp.abs(W[:, t]), np.linspace(2, 1, W.shape[0])) for t in range(1, W.shape[1])
    )


def build_k_support_norm(W, k=3):
    """Of each task's coefficients, in its variational form."""
    theta, top = cp.Variable(W.shape), cp.Variable((1, W.shape[1]))
    ratios = cp.Variable(W.shape)
    stacked = cp.vstack([cp.vec(2 * W, order="F"), cp.vec(ratios - theta, order="F")])
    return [
        (cp.sum(ratios) + cp.sum(top)) / 2,
        cp.SOC(cp.vec(ratios + theta, order="F"), stacked, axis=0),
        theta <= top,
        cp.sum(theta, axis=0, keepdims=True) <= k * top,
    ]


def build_l1_epigraph(W):
    bound = cp.Variable(W.shape)
    return [cp.sum(bound), bound >= W, bound >= -W]


def build_dirty_model(W):
    S, B = cp.Variable(W.shape, name="S"), cp.Variable(W.shape, name="B")
    return [0.6 * cp.norm1(S) + cp.sum(cp.max(cp.abs(B), axis=1)), S + B == W]


def build_robust_feature_learning(W):
    outliers = cp.Variable(W.shape, name="outliers")
    return build_group_lasso(W - outliers) + cp.sum(cp.norm(outliers, 2, axis=0))


def build_sparse_plus_low_rank(W):
    S = cp.Variable(W.shape, name="S")
    return 0.4 * cp.norm1(S) + cp.normNuc(W - S)


def build_feature_learning(W):
    """The squared trace norm, in its variational form."""
    D = cp.Variable((W.shape[0],) * 2, PSD=True, name="D")
    return [cp.matrix_frac(W, D), cp.trace(D) <= 1]


def build_latent_group_lasso(W):
    starts = range(0, W.shape[0] - 1, 2)
    selectors = [np.eye(W.shape[0])[:, start : start + 3] for start in starts]
    parts = [cp.Variable((selector.shape[1], W.shape[1])) for selector in selectors]
    total = sum(selector @ part for selector, part in zip(selectors, parts, strict=True))
    return [sum(cp.norm(part, "fro") for part in parts), total == W]


def build_graph_net(W):
    differences = np.diff(np.eye(W.shape[0]), axis=0)
    laplacian = differences.T @ differences
    return cp.norm1(W) + sum(cp.quad_form(W[:, t], laplacian) for t in range(W.shape[1]))


def build_berhu(W):
    return cp.norm1(W) + cp.sum_squares(cp.pos(cp.abs(W) - 0.5))


def build_scaled_ridge(W):
    """The Frobenius norm, as the minimum over a scale of a perspective."""
    scale = cp.Variable(nonneg=True)
    return (cp.perspective(cp.sum_squares(W), scale) + scale) / 2


def build_total_generalized_variation(W):
    slope = cp.Variable((W.shape[0] - 1, W.shape[1]))
    return cp.norm1(cp.diff(W) - slope) + 2 * cp.norm1(cp.diff(slope))


def build_hierarchical_norm(W):
    return sum(cp.norm(W[start:], "fro") for start in range(W.shape[0])) / W.shape[0] ** 0.5


PENALTIES = {
    "lasso": cp.norm1,
    "lasso in epigraph form": build_l1_epigraph,
    "elastic net": lambda W: cp.norm1(W) + cp.sum_squares(W) / 2,
    "group lasso": build_group_lasso,
    "sparse group lasso": lambda W: build_group_lasso(W) + 0.5 * cp.norm1(W),
    "l1/l-infinity": lambda W: cp.sum(cp.max(cp.abs(W), axis=1)),
    "exclusive lasso": lambda W: cp.sum_squares(cp.sum(cp.abs(W), axis=1)),
    "latent group lasso": build_latent_group_lasso,
    "hierarchical norm": build_hierarchical_norm,
    "fused lasso": lambda W: cp.norm1(W) + cp.norm1(cp.diff(W)),
    "trend filtering": lambda W: cp.norm1(cp.diff(W, 2)),
    "total variation": cp.tv,
    "total generalized variation": build_total_generalized_variation,
    "GraphNet": build_graph_net,
    "sorted l1": build_sorted_l1,
    "sum of largest": lambda W: cp.sum_largest(cp.abs(W), 4),
    "k-support norm": build_k_support_norm,
    "bridge": lambda W: cp.sum(cp.power(cp.abs(W), 1.5, approx=False)),
    "l3 norm": lambda W: cp.pnorm(cp.vec(W, order="F"), 3),
    "Huber": lambda W: cp.sum(cp.huber(W, 0.5)),
    "reverse Huber": build_berhu,
    "log-cosh": lambda W: cp.sum(cp.logistic(2 * W) - W),
    "maximum entropy": lambda W: cp.sum(cp.kl_div(W, 0.5)),
    "trace norm": cp.normNuc,
    "spectral norm": cp.sigma_max,
    "feature learning": build_feature_learning,
    "dirty model": build_dirty_model,
    "robust feature learning": build_robust_feature_learning,
    "sparse plus low rank": build_sparse_plus_low_rank,
    "mean regularization": lambda W: cp.sum_squares(W - cp.mean(W, axis=1, keepdims=True)),
    "perspective": build_scaled_ridge,
    "non-negative lasso": lambda W: cp.sum(W) + cp.transforms.indicator([W >= 0]),
    "monotone": lambda W: W[1:] >= W[:-1],
    "simplex": lambda W: [W >= 0, cp.sum(W, axis=0) == 1],
}
