"""Which families take `weights` and `groups`, and how a case's own are applied to the penalty."""

from cvxfqi.arrays import Array
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.penalties.protocols import Proximable
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.penalties.sum_prox import SumProx
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.families import NORMS
from cvxfqi.problem.regression import Regression

type Family = str | Penalty

GROUPED_TYPES = (GroupNorm, SparseGroupNorm, OverlappingGroupNorm)
WEIGHTED_TYPES = (*GROUPED_TYPES, L1Norm, TraceNorm, RowMaxNorm, SortedL1Norm)
# These penalties have no default for the option, so every case has it if it is claimed.
REQUIRED_OPTIONS: dict[type | None, str] = {SortedL1Norm: "weights", OverlappingGroupNorm: "groups"}


def get_penalty_type(family: Family) -> type | None:
    """Return the class of the family's penalty; None for "bounded_least_squares"."""
    return NORMS.get(family) if isinstance(family, str) else type(family)


def get_fixed_groups(family: Family) -> list[list[int]] | None:
    """Return the groups with which the family's penalty was constructed, if any."""
    norm = family.group_norm if isinstance(family, SparseGroupNorm) else family
    if isinstance(norm, GroupNorm | OverlappingGroupNorm) and norm.groups is not None:
        return [rows.tolist() for rows in norm.groups]
    return None


def build_penalty(
    penalty: Penalty, weights: Array | None, groups: list[list[int]] | None
) -> Penalty:
    """Return a penalty of the same type with these `weights` and `groups`, unless both are None."""
    if weights is None and groups is None:
        return penalty
    groups = groups or get_fixed_groups(penalty)
    match penalty:
        case SparseGroupNorm():
            return SparseGroupNorm(penalty.l1_ratio, groups, weights)
        case OverlappingGroupNorm() if groups:
            return OverlappingGroupNorm(groups, weights)
        case GroupNorm():
            return GroupNorm(groups, weights)
        case L1Norm() | TraceNorm() | RowMaxNorm() | SortedL1Norm() if weights is not None:
            return type(penalty)(weights)
    return penalty


def find_prox(problem: Regression) -> SumProx | None:
    """Return prox(V, step) of lam * penalty, or None if a term of the penalty has no prox."""
    has_prox = all(isinstance(penalty, Proximable) for _, penalty in problem.terms)
    return SumProx(problem.terms) if has_prox else None
