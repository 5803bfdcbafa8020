"""The four regression problems, by name. Options, such as `loss`, are as for `Regression`."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from cvxfqi.data.feature_sets import Oracle
from cvxfqi.data.matrices import MatrixLike
from cvxfqi.data.tasks import DesignsLike, TargetsLike
from cvxfqi.losses.base import Loss
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.group_norm import GroupNorm, Groups
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression


def lasso(
    X: DesignsLike,
    y: TargetsLike,
    lam: float,
    intercept: bool = False,
    scale: str = "sum",
    sample_weight: TargetsLike | None = None,
    weights: ArrayLike | None = None,
    loss: Loss | None = None,
) -> Regression:
    """minimise ||y - X w||^2 + lam * sum_j weights_j |w_j|."""
    return Regression(X, y, L1Norm(weights), lam, intercept, scale, sample_weight, loss)


def group_lasso(
    X: DesignsLike,
    y: TargetsLike,
    lam: float,
    groups: Groups | None = None,
    intercept: bool = False,
    scale: str = "sum",
    sample_weight: TargetsLike | None = None,
    weights: ArrayLike | None = None,
    loss: Loss | None = None,
) -> Regression:
    """minimise sum_t ||y_t - X_t w_t||^2 + lam * sum_g weights_g ||W[g, :]||_F."""
    return Regression(X, y, GroupNorm(groups, weights), lam, intercept, scale, sample_weight, loss)


def trace_norm(
    X: DesignsLike,
    y: TargetsLike,
    lam: float,
    intercept: bool = False,
    scale: str = "sum",
    sample_weight: TargetsLike | None = None,
    weights: ArrayLike | None = None,
    loss: Loss | None = None,
) -> Regression:
    """minimise sum_t ||y_t - X_t w_t||^2 + lam * (sum of singular values of diag(weights) W)."""
    return Regression(X, y, TraceNorm(weights), lam, intercept, scale, sample_weight, loss)


def bounded_least_squares(
    X: DesignsLike,
    y: TargetsLike,
    features: MatrixLike | Oracle,
    bound: float,
    offset: ArrayLike = 0.0,
    intercept: bool = False,
    scale: str = "sum",
    sample_weight: TargetsLike | None = None,
    loss: Loss | None = None,
) -> Regression:
    """minimise ||y - X w||^2 subject to |phi . w + offset| <= bound for every phi in `features`."""
    penalty = FunctionalBound(features, bound, offset)
    return Regression(X, y, penalty, 1.0, intercept, scale, sample_weight, loss)


FAMILIES: dict[str, Callable[..., Regression]] = {
    "lasso": lasso,
    "group_lasso": group_lasso,
    "trace_norm": trace_norm,
    "bounded_least_squares": bounded_least_squares,
}
NORMS: dict[str, type[Penalty]] = {
    "lasso": L1Norm,
    "group_lasso": GroupNorm,
    "trace_norm": TraceNorm,
}
