"""A sparse W needs only some blocks of rows."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.reductions.identity import IdentityReduction
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.sum_prox import SumProx
from cvxfqi.problem.regression import Regression

INITIAL_ROW_COUNT = 60  # up to this size, CVXPY's overhead is most of a solve's time
MAX_PRUNING_ROUNDS = 8  # inactive blocks are dropped in these rounds only, to prevent cycling
INACTIVE_TOLERANCE = 1e-5  # a block with less of the largest effect on the fit is solver error


class WorkingSet(IdentityReduction):
    """Some blocks of rows of W; a block is added once the prox would make it nonzero."""

    def __init__(
        self, problem: Regression, workspace: Workspace, start: Array | None, blocks: Array
    ) -> None:
        super().__init__(problem, workspace, None)
        self.wrappers.append("working set")
        self.blocks, self.round_count = blocks, 0
        start = np.zeros(problem.shape) if start is None else start
        scores = self._score_blocks(problem.loss.residuals(start))
        self._select_blocks(self._compute_block_norms(start) > 0, scores)

    def _compute_block_norms(self, W: Array) -> Array:
        return np.sqrt(np.bincount(self.blocks, np.einsum("jt,jt->j", W, W)))

    def _score_blocks(self, theta: Array) -> Array:
        """Positive for blocks that would become nonzero; the others are ranked by gradient norm."""
        G = self.problem.loss.correlate(theta, 2.0)
        moves = self._compute_block_norms(SumProx(self.problem.terms)(G, 1.0))
        norms = self._compute_block_norms(G)
        return np.where(moves > 0, moves, -1 / (1 + norms / (norms.max() or 1)))

    def _select_blocks(self, kept: Array, scores: Array) -> None:
        violator_count = int((scores[~kept] > 0).sum())
        max_count = max(INITIAL_ROW_COUNT * len(scores) // len(self.blocks), int(kept.sum()), 1)
        extra_count = min(max_count, 2 * violator_count + INITIAL_ROW_COUNT // 6)
        count = min(int(kept.sum()) + extra_count, len(scores))
        self.selected = np.zeros(len(scores), bool)
        self.selected[np.argpartition(np.where(kept, -np.inf, -scores), count - 1)[:count]] = True
        self.rows = np.flatnonzero(self.selected[self.blocks])

    def expand_working_set(self, attempt: Attempt, tol: float) -> bool:
        assert attempt.W is not None and attempt.dual is not None
        scores = self._score_blocks(attempt.dual.theta)
        if not (scores[~self.selected] > 0).any():
            return False
        self.round_count += 1
        effects = self._compute_block_norms(attempt.W * self.problem.loss.column_norms())
        active = effects > INACTIVE_TOLERANCE * effects.max()
        self._select_blocks(
            active if self.round_count < MAX_PRUNING_ROUNDS else self.selected, scores
        )
        return True
