"""The limit on coordinate descent for a sparse design on which no factorisation can take over."""

import math

import numpy as np
import scipy.sparse as sp

from cvxfqi.backends.native.columns import Columns, SparseColumns
from cvxfqi.backends.native.sweeps import MAX_SWEEP_COUNT, Progress
from cvxfqi.certificate.bases import MAX_DERIVED_ENTRIES, MAX_FALLBACK_CORE_SIZE, MIN_PIVOT
from cvxfqi.errors import NotCertifiedError
from cvxfqi.proof.elimination import eliminate_pivots

# Estimated nanoseconds in subproblems that reach MAX_SWEEP_COUNT. They are computed from the number
# of entries, so that the outcome does not depend on the machine.
MAX_UNFINISHED_TIME = 1.5e10
MAX_REMAINING_SWEEP_COUNT = 3 * MAX_SWEEP_COUNT  # sweeps that are this near convergence continue


class SweepBudget:
    """Counts the work since the last subproblem that converged to its final accuracy."""

    def __init__(self) -> None:
        self._time, self._sweep_count = 0.0, 0

    def record_subproblem(self, columns: Columns, progress: Progress, sweep_time: float) -> None:
        """Raise NotCertifiedError if the budget is spent, and no other backend could succeed."""
        if not progress.is_unfinished:
            if not progress.remaining_count:
                self._time, self._sweep_count = 0.0, 0
            return
        self._time += MAX_SWEEP_COUNT * sweep_time
        self._sweep_count += MAX_SWEEP_COUNT
        if self._time < MAX_UNFINISHED_TIME or progress.remaining_count < MAX_REMAINING_SWEEP_COUNT:
            return
        sweep_count, self._time, self._sweep_count = self._sweep_count, 0.0, 0
        if isinstance(columns, SparseColumns) and _is_too_large_to_factorise(columns):
            raise NotCertifiedError(
                f"coordinate descent is far from convergence after {sweep_count} sweeps: "
                f"{len(columns)} columns of the sparse design are too ill-conditioned for it, and "
                "their factorisation would not fit in memory; add a Ridge penalty or increase it"
            )


def _is_too_large_to_factorise(columns: SparseColumns) -> bool:
    """Whether, for some design, both Z'Z and Z Z' leave too large a dense core."""
    blocks = (sp.csr_array(columns.get_block(index)) for index in range(len(columns.designs)))
    return any(
        _compute_core_size(block) > MAX_FALLBACK_CORE_SIZE
        and _compute_core_size(block.T.tocsr()) > MAX_FALLBACK_CORE_SIZE
        for block in blocks
        if min(block.shape) > MAX_FALLBACK_CORE_SIZE
    )


def _compute_core_size(matrix: sp.csr_array) -> float:
    """The size of the dense core that sparse elimination leaves of matrix matrix'."""
    column_lengths = np.bincount(matrix.indices)
    if column_lengths @ column_lengths > MAX_DERIVED_ENTRIES:
        return math.inf
    pattern = (matrix != 0).astype(float)  # only the fill-in matters, so no pivot may vanish
    gram = sp.csr_array(pattern @ pattern.T + sp.eye_array(matrix.shape[0]))
    return len(eliminate_pivots(gram, MIN_PIVOT).core_indices)
