"""lam_max and the unpenalised directions of a penalty, from its CVXPY expression alone."""

import math

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from cvxfqi.arrays import Array
from cvxfqi.conic.bracket import bracket_minimum
from cvxfqi.conic.expression_trees import to_dense
from cvxfqi.errors import UnsupportedError
from cvxfqi.penalties.numerical import bracket_prox, compute_cost, compute_violation
from cvxfqi.penalties.protocols import Expressible, Shape
from cvxfqi.penalties.rescaling import Rescaling, make_sample
from cvxfqi.penalties.statement import build_statement

# This near 0, every smooth part and every inactive constraint is negligible.
TINY_SCALES = (1e-40, 1e-50)
OFFSET_FRACTIONS = (1e-2, 1e-3)  # of a cost's constants: small, yet resolved by the solver
# A slope counts as positive if the solver has three digits of it, and it is above solver noise.
SLOPE_ACCURACY, MIN_SLOPE = 1e-3, 1e-11
# A prox step this many times what cancels a typical cost leaves only the unpenalised part.
LONG_STEP = 1e3
MIN_COMPONENT = 1e-5  # a smaller component of that prox is solver noise
MAX_FREE_COST = 1e-9  # along an unpenalised direction, relative to a typical cost


def compute_lam_max(penalty: Expressible, G: Array) -> float:
    """The least lam at which W = 0 is optimal, or inf: 1 / the least slope along <G, W> = 1."""
    if not penalty.has_cost:
        raise UnsupportedError("lam does not scale a constraint, so it has no lam_max")
    if compute_violation(penalty, np.zeros(G.shape)) > 0:
        return math.inf
    if not G.any():
        return 0.0 if compute_cost(penalty, G) <= MAX_FREE_COST else math.inf
    first, second = (_invert_least_slope(penalty, G, scale) for scale in TINY_SCALES)
    # A slope that depends on the scale belongs to a cost that is smooth at 0, or is not 0 there.
    if first < math.inf and math.isclose(first, second, rel_tol=10 * SLOPE_ACCURACY):
        return max(first, second)
    # A part such as pos(abs(W) - 1) is 0 near 0, but at tiny scales its constant hides the rest.
    cost, _ = build_statement(penalty, cp.Variable(G.shape))
    if offset := min(_list_added_constants(cost), default=0.0):
        first, second = (
            _invert_least_slope(penalty, G, offset * part) for part in OFFSET_FRACTIONS
        )
        if math.isclose(first, second, rel_tol=SLOPE_ACCURACY**2):
            return max(first, second)
    return math.inf


def _list_added_constants(expression: cp.Expression) -> list[float]:
    """The largest magnitude of each nonzero constant that is a summand in the expression."""
    summands = expression.args if isinstance(expression, AddExpression) else []
    sizes = [np.abs(to_dense(part.value)).max() for part in summands if part.is_constant()]
    nested = [size for part in expression.args for size in _list_added_constants(part)]
    return [size for size in sizes + nested if size]


def _invert_least_slope(penalty: Expressible, G: Array, scale: float) -> float:
    """max of <G, W> / cost(W) over W of this scale; inf if the solver cannot tell it from inf."""
    V, largest = cp.Variable(G.shape), np.abs(G).max()
    scaled = Rescaling(penalty, V, scale)
    normalization = cp.sum(cp.multiply(G / largest, V)) == 1
    found = bracket_minimum(scaled.cost, [*scaled.constraints, normalization])
    if found.infeasible:
        return 0.0
    if not found.upper - found.lower < SLOPE_ACCURACY * found.lower or found.lower < MIN_SLOPE:
        return math.inf
    return largest * scale / (found.lower * scaled.cost_scale)


def find_free_directions(penalty: Expressible, shape: Shape) -> Array | None:
    """The directions in which a column of W moves at no cost: indices (k,) or a basis (d, k)."""
    basis = _find_free_span(penalty, shape, shape[0])
    if basis is None:
        return None
    rows = np.flatnonzero(np.abs(basis).max(axis=1) > MIN_COMPONENT / 10)
    return rows if len(rows) == basis.shape[1] else basis


def find_joint_free_directions(penalty: Expressible, shape: Shape) -> list[Array]:
    """The unpenalised directions of W, including those that move several tasks at once."""
    basis = _find_free_span(penalty, shape, math.prod(shape))
    return [] if basis is None else list(basis.T.reshape(-1, *shape))


def _find_free_span(penalty: Expressible, shape: Shape, length: int) -> Array | None:
    """A basis for the columns of long prox steps' results, each reshaped to `length` rows."""
    typical_cost = compute_cost(penalty, make_sample(shape))
    if not 0 < typical_cost < math.inf:
        return None
    step, basis = LONG_STEP * math.prod(shape) / typical_cost, np.zeros((length, 0))
    results = basis
    for index in range(length + 1):
        result = bracket_prox(penalty, make_sample(shape, index), step, 1.0).point
        if result is None:
            return None
        results = np.hstack([results, result.reshape(length, -1)])
        U, singular_values, _ = np.linalg.svd(results, full_matrices=False)
        if (singular_values > MIN_COMPONENT).sum() <= basis.shape[1]:
            break
        basis = U[:, singular_values > MIN_COMPONENT]
        # A direction that is only cheap, or free only one way or in other columns too, has a cost.
        move = (basis @ make_sample((basis.shape[1], math.prod(shape) // length))).reshape(shape)
        for W in (move, -move):
            relative_cost = compute_cost(penalty, W) / typical_cost
            if max(relative_cost, compute_violation(penalty, W)) > MAX_FREE_COST:
                return None
    return basis if basis.size else None
