"""The closed table of penalties whose hand-written methods are trusted."""

from collections.abc import Iterable

from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.penalties.protocols import Shape
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.penalties.trace_norm import TraceNorm

# Exact types: a subclass may override any method. Each must pass `check_penalty` in the tests.
BUILTIN_PENALTIES: frozenset[type[AnalysedPenalty]] = frozenset(
    {
        Box,
        ElasticNet,
        FunctionalBound,
        FusedLasso,
        GroupNorm,
        L1Norm,
        NonNegative,
        OverlappingGroupNorm,
        Ridge,
        RowMaxNorm,
        SortedL1Norm,
        SparseGroupNorm,
        TraceNorm,
    }
)


def is_builtin(penalty: Penalty) -> bool:
    """Whether the penalty's exact type is in BUILTIN_PENALTIES."""
    return type(penalty) in BUILTIN_PENALTIES


def are_builtin(terms: Iterable[tuple[float, Penalty]]) -> bool:
    """Whether the penalty of every term is built in."""
    return all(is_builtin(penalty) for _, penalty in terms)


def analyse_penalty(penalty: Penalty, shape: Shape) -> AnalysedPenalty:
    """One term, validated for a W of this shape: itself if built in, or else a wrapper."""
    if not (is_builtin(penalty) and isinstance(penalty, AnalysedPenalty)):
        from cvxfqi.penalties.custom import AnalysedCustomPenalty

        if type(penalty) is AnalysedCustomPenalty and penalty.shape == shape:
            return penalty  # with all that it has cached
        return AnalysedCustomPenalty(penalty, shape)
    penalty.check_shape(shape)
    if isinstance(penalty, FunctionalBound):
        penalty.feature_set.bind(shape[0])
    return penalty
