"""Bounded least squares as a projection: if M M' inverts Z'Z and w = M u, the loss is ||u - u0||^2.

Where Z'Z is singular, a small multiple of ||w - w_k||^2 is added and the step repeated.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.polish import polish_candidate
from cvxfqi.certificate import Dual
from cvxfqi.conic.projection import project_onto_bound
from cvxfqi.data.design import Design
from cvxfqi.data.feature_sets import NO_ROWS
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.analysed import Multipliers
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

# The multiple of ||w - w_k||^2 at each step, relative to the loss's own curvature.
DAMPINGS = (0.0, 1e-7, 1e-7, 1e-9, 1e-9, 1e-4, 1e-4, 1e-11, 1e-11, 1e-13, 1e-13)
MAX_INVERSE_ENTRY = 1e4  # in the scaled factor; beyond it, Z'Z has lost half of its digits

type Whitening = tuple[Array, Array] | None  # M and its inverse; None if Z'Z is nearly singular


class BoundedSolver:
    """Keeps each design's factor, and the rows that were active."""

    def __init__(self, problem: Regression, workspace: Workspace) -> None:
        self.workspace = workspace
        self.active_rows = [NO_ROWS] * problem.shape[1]
        self.exact_whitenings = {
            design: _compute_exact_whitening(design) for design in problem.loss.distinct_designs
        }

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Attempts that ignore W, so that a non-unique answer does not depend on earlier solves."""
        penalty = problem.get_single_term(FunctionalBound).penalty
        W = np.zeros(problem.shape)
        if penalty.bound == 0:  # every row is active, so there is nothing to search for
            yield from (
                each._replace(wrappers=())
                for each in polish_candidate(problem, self.workspace, Attempt(W), tol)
            )
        for damping in DAMPINGS:
            whitenings = (
                self.exact_whitenings
                if damping == 0
                else _compute_damped_whitenings(problem, damping)
            )
            if any(whitening is None for whitening in whitenings.values()):
                continue
            attempt = self._project_tasks(problem, W, whitenings)
            if attempt.W is None or damping == 0:
                yield attempt
            if attempt.W is not None:
                W = attempt.W
                yield from polish_candidate(problem, self.workspace, attempt, tol)
                yield from [attempt] * (damping > 0)

    def _project_tasks(
        self, problem: Regression, W: Array, whitenings: dict[Design, Whitening]
    ) -> Attempt:
        data, columns, multipliers = problem.loss, [], []
        penalty = problem.get_single_term(FunctionalBound).penalty
        G = data.correlate(data.residuals(W) if W.any() else data.target)
        for t, design in enumerate(data.designs):
            whitening = whitenings[design]
            assert whitening is not None
            M, inverse = whitening
            point = inverse @ W[:, t] + G[:, t] @ M
            u, rows, mu, solved = project_onto_bound(
                penalty.feature_set, penalty.bound, point, M, self.active_rows[t]
            )
            if not solved:
                penalty.raise_if_infeasible()
                return Attempt(None, note="the active-set method did not converge")
            self.active_rows[t] = rows
            columns.append(M @ u)
            multipliers.append(Multipliers(rows, 2 * mu))
        W = np.array(columns).T
        return Attempt(W, Dual(data.residuals(W), [penalty.build_term_dual(multipliers)]))


def _compute_exact_whitening(design: Design) -> Whitening:
    if design.shape[0] < design.shape[1] or design.gram.diagonal().min() <= 0:
        return None
    return _factorise(design.gram, design.gram.diagonal() ** -0.5, 0.0)


def _compute_damped_whitenings(problem: Regression, damping: float) -> dict[Design, Whitening]:
    target_scale = problem.loss.target_norm or 1.0
    scales = estimate_coefficient_scales(problem.loss, problem.terms, target_scale)
    return {
        Z: _factorise(
            Z.gram,
            scales,
            damping * target_scale * (float((Z.norms * scales).max()) or target_scale),
        )
        for Z in problem.loss.distinct_designs
    }


def _factorise(gram: Array, scales: Array, shift: float) -> Whitening:
    system = gram * scales * scales[:, None]
    system.flat[:: len(scales) + 1] += shift
    upper, failed = dpotrf(system.T, overwrite_a=True)
    if failed:
        return None
    inverse = dtrtri(upper)[0]
    if shift == 0 and not np.abs(inverse).max() < MAX_INVERSE_ENTRY:
        return None
    return scales[:, None] * inverse, upper / scales
