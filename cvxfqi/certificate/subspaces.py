"""The subspace on which a task's mismatch must be cancelled, with its cached bases."""

import math

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import Bases, find_bases
from cvxfqi.certificate.proposal import Proposal
from cvxfqi.data.feature_sets import FeatureMatrix
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression
from cvxfqi.proof.rounding import Indices
from cvxfqi.proof.samples import Samples
from cvxfqi.proof.subspace import ConstraintRows, Subspace

MAX_ROWS_PER_FEATURE = 20  # up to this, all rows of a bound are stacked, so one basis serves always
MAX_ROW_SCALE = 2.0**8  # of a bound's rows over the design's; more would hide the design's rank


def get_sample_bases(
    workspace: Workspace,
    samples: Samples,
    task: int,
    columns: Indices | None,
    purpose: str,
    constraints: tuple[ConstraintRows, ...] = (),
) -> Bases:
    """Return bases for the task's design and `constraints`. The latest per purpose is cached."""
    task = 0 if samples.is_shared else task
    state = [_to_key(columns), *((i, rows.tobytes(), scale) for i, rows, _, scale in constraints)]
    return workspace.get_cached(
        (purpose, samples, task),
        state,
        lambda: find_bases(Subspace(samples, task, columns, True, constraints)),
    )


def get_constraint_bases(
    problem: Regression, workspace: Workspace, samples: Samples, columns: Indices | None
) -> Bases | None:
    """Return bases for the rows of one functional bound, if they alone limit every direction."""
    for index, (_, penalty) in enumerate(problem.terms):
        if not isinstance(penalty, FunctionalBound):
            continue

        def build(index: int = index, penalty: FunctionalBound = penalty) -> Bases | None:
            features = penalty.feature_set
            is_matrix = isinstance(features, FeatureMatrix)
            # Evenly spaced rows of a matrix nearly always span it, and cost nothing to find.
            for use_span in (False, True) if is_matrix else (True,):
                rows = features.span.rows if use_span else features.get_initial_rows()
                block = ConstraintRows(index, rows, features.get_rows(rows)[0], 1.0)
                if len(rows) >= (1 if columns is None else len(columns)):
                    bases = find_bases(
                        Subspace(samples, 0, columns, False, (block,)), should_extend=False
                    )
                    if bases.numerical.rank == bases.numerical.subspace.matrix.shape[1]:
                        return bases
            return None

        key = ("constraint bases", penalty.feature_set, samples)
        if (bases := workspace.get_cached(key, (index, _to_key(columns)), build)) is not None:
            return bases
    return None


def select_constraint_rows(
    problem: Regression, proposal: Proposal, task: int
) -> tuple[ConstraintRows, ...]:
    """Return rows of each functional bound that span it and include those with a multiplier."""
    blocks = []
    for index, (_, penalty) in enumerate(problem.terms):
        if not isinstance(penalty, FunctionalBound):
            continue
        assert proposal.term_duals is not None
        features, d = penalty.feature_set, problem.shape[0]
        if isinstance(features, FeatureMatrix) and len(features) <= MAX_ROWS_PER_FEATURE * d:
            rows = np.arange(len(features))
        else:
            used = [each.rows for each in proposal.term_duals[index].multipliers or ()]
            rows = np.unique(np.concatenate([features.span.rows, *used]))
        F = features.get_rows(rows)[0]
        scale = _choose_row_scale(problem, F, penalty.bound, 0 if problem.loss.is_shared else task)
        blocks.append(ConstraintRows(index, rows, F, scale))
    return tuple(blocks)


def _choose_row_scale(problem: Regression, F: Array, bound: float, task: int) -> float:
    """Return a power of 16 at which a change of mu costs about as much as a change of theta."""
    design_norms, row_norms = problem.loss.designs[task].raw_norms, np.linalg.norm(F, axis=0)
    shared = (design_norms > 0) & (row_norms > 0)
    limit = (
        MAX_ROW_SCALE * np.median(design_norms[shared] / row_norms[shared]) if shared.any() else 1
    )
    scale = min(limit, (problem.loss.target_norm or 1.0) / bound if bound else math.inf)
    return 16.0 ** round(math.log(scale, 16))


def _to_key(columns: Indices | None) -> bytes | None:
    return None if columns is None else columns.tobytes()
