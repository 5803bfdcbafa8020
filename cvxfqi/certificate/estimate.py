"""An estimated lower bound, for a problem on which the conic verifier proves too little."""

import math
from collections.abc import Sequence

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import EPS, Array
from cvxfqi.conic.bracket import bracket_program
from cvxfqi.conic.equilibration import Scales
from cvxfqi.conic.program import compile_problem
from cvxfqi.penalties.builtin import is_builtin
from cvxfqi.penalties.rescaling import build_rescaled_statement
from cvxfqi.penalties.scale_estimates import estimate_minimiser_distance
from cvxfqi.penalties.sums import Terms, estimate_sum_bounds
from cvxfqi.problem.regression import Regression
from cvxfqi.proof.conic_loss import SquaredResidual, add_squared_loss

# With a wider bracket, relative to the objective, the minimiser may be outside the solver's box.
MAX_BRACKET_WIDTH = 0.1
# A conic solver may miss a singular value below this, for columns of norm 1.
MIN_RESOLVED_SINGULAR_VALUE = 1e-6
ROUNDING_LEVEL = 16 * EPS  # a smaller relative singular value is taken to be 0
# A coefficient is unrestricted if the penalty allows this many times what fits the targets.
UNRESTRICTED_FACTOR = 1e3
NEGLIGIBLE_DECREASE = 1e-12  # of the objective, relative to it


def estimate_lower_bound(
    problem: Regression,
    terms: Terms,
    residuals: Sequence[SquaredResidual],
    W: Array,
    row_scales: Array,
    objective_scale: float,
) -> float:
    """The lower end of `bracket_program` on the rescaled problem; -inf if it is unreliable."""
    if measure_unresolved_decrease(problem, residuals, W) > NEGLIGIBLE_DECREASE * objective_scale:
        return -math.inf
    for weight, term in terms:
        if weight and not is_builtin(term):
            distance = estimate_minimiser_distance(term, W, objective_scale / weight)
            row_scales = np.maximum(row_scales, distance)
    V = cp.Variable(W.shape)
    statements = [
        build_rescaled_statement(term, V, row_scales[:, None], weight / objective_scale)
        for weight, term in terms
    ]
    compiled = compile_problem(
        sum((each.cost for each in statements), 0 * cp.sum(V)),
        [constraint for each in statements for constraint in each.constraints],
    )
    indices, old_count = compiled.get_indices(V), len(compiled.program.q)
    scaled = [_scale_residual(each, row_scales, objective_scale) for each in residuals]
    program = add_squared_loss(compiled.program, indices, scaled)
    # Each row of the loss is divided by the size of its targets.
    rows = np.ones(len(program.b))
    rows[: len(rows) - len(compiled.program.b)] = problem.loss.target_norm / objective_scale**0.5
    program = Scales(np.ones(len(program.q)), np.maximum(rows, 1), 1.0).scale_program(program)
    max_scales = np.ones(len(program.q))
    max_scales[:old_count] = max((each.auxiliary_scale for each in statements), default=1.0)
    max_scales[indices] = 1
    found = bracket_program(program, max_scales)
    is_reliable = found.upper - found.lower < MAX_BRACKET_WIDTH
    return found.lower * objective_scale if is_reliable else -math.inf


def _scale_residual(
    residual: SquaredResidual, row_scales: Array, objective_scale: float
) -> SquaredResidual:
    """The residual in terms of W / row_scales, for an objective of size 1."""
    matrix = sp.csc_array(residual.matrix)
    intercept_norms = sp.linalg.norm(matrix[:, : -len(row_scales) - 1], axis=0)
    scales = np.r_[1 / intercept_norms, np.r_[row_scales, 1.0] / objective_scale**0.5]
    return residual._replace(matrix=matrix @ sp.diags_array(scales))


def measure_unresolved_decrease(
    problem: Regression, residuals: Sequence[SquaredResidual], W: Array
) -> float:
    """How far the loss could fall along near dependencies among columns that no term restricts."""
    data, decrease = problem.loss, 0.0
    bounds = estimate_sum_bounds(problem.terms, data.target_norm**2 or 1.0, problem.shape)
    for residual, w in zip(residuals, W.T, strict=True):
        matrix = sp.csc_array(residual.matrix)
        intercept, norms = np.ones(int(problem.intercept)), sp.linalg.norm(matrix, axis=0)[:-1]
        used = np.flatnonzero(norms)
        fits = np.r_[np.inf * intercept, bounds][used] * norms[used]
        columns = used[fits > UNRESTRICTED_FACTOR * data.target_norm]
        U, s, _ = np.linalg.svd(matrix[:, columns].toarray() / norms[columns], full_matrices=False)
        is_unresolved = (s > ROUNDING_LEVEL * s.max(initial=1)) & (s < MIN_RESOLVED_SINGULAR_VALUE)
        coordinates = U[:, is_unresolved].T @ (matrix @ np.r_[0 * intercept, w, -1])
        decrease += float(coordinates @ coordinates)
    return decrease
