"""One check per optional method of a penalty. Each compares it with the CVXPY expression only.

A check returns what is wrong at one input, "" if nothing is, or None if the solver could not tell.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array
from cvxfqi.conic.bracket import bracket_minimum
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.numerical import (
    MAX_BRACKET_WIDTH,
    PRIMAL_TOLERANCE,
    bracket_cost,
    bracket_prox,
    compute_cost,
    compute_violation,
    has_cost_value,
)
from cvxfqi.penalties.protocols import HasConjugate, HasDualNorm, Proximable, Step
from cvxfqi.penalties.rescaling import build_rescaled_statement, make_sample

BOX_RADIUS = 1e3  # a conjugate is maximised over this box, so that it is always finite
DUAL_NORM_MARGIN = 1e-5  # the conjugate is tested this far inside and outside the claimed domain
# A prox is wrong only if both its objective and its point differ by more than the solver's error.
PROX_OBJECTIVE_TOLERANCE, PROX_POINT_TOLERANCE = 1e-10, 1e-6
VALUE_TOLERANCE = 1e-8  # of a conjugate, or of a cost that needs a conic solve
ROUNDING_LEVEL = 1e-13  # a smaller fraction of a typical value is rounding error


class ConjugateBracket(NamedTuple):
    """An interval for the supremum over the box, and whether the maximiser is on its boundary."""

    lower: float
    upper: float
    is_truncated: bool


def format_array(values: ArrayLike) -> str:
    """An array or a number as Python source."""
    text = np.array2string(
        np.asarray(values, float), separator=", ", formatter={"all": lambda x: f"{x + 0.0:.8g}"}
    )
    return " ".join(text.split())


def check_value(penalty: AnalysedPenalty, W: Array, step: float) -> str | None:
    """`value` must equal the expression at a feasible W."""
    actual, typical = penalty.value(W.copy()), penalty.value(make_sample(W.shape) * np.abs(W).max())
    tolerance = ROUNDING_LEVEL * abs(typical) if math.isfinite(typical) else 0.0
    if compute_violation(penalty, W) > 0 or has_cost_value(penalty, W, actual, tolerance):
        return ""
    expected = compute_cost(penalty, W)
    return f"value({format_array(W)}) is {actual:.10g}, but the expression gives {expected:.10g}"


def check_prox(penalty: AnalysedPenalty, V: Array, step: Step) -> str | None:
    """`prox` must be feasible, and the conic solver must find no lower prox objective."""
    assert isinstance(penalty, Proximable)
    W, call = penalty.prox(V.copy(), step), f"prox({format_array(V)}, step={format_array(step)})"
    if not np.isfinite(W).all():
        return f"{call} is {format_array(W)}"
    scale, max_step = max(np.abs(V).max(), np.abs(W).max()) or 1.0, float(np.max(step))
    if compute_violation(penalty, W, np.full(len(V), scale)) > PRIMAL_TOLERANCE:
        return f"{call} is {format_array(W)}, which breaks a constraint"
    row_weights = np.sqrt(max_step / step) if np.ndim(step) else 1.0
    best = bracket_prox(penalty, V, max_step, scale, row_weights)
    if best.point is None or not best.is_tight(MAX_BRACKET_WIDTH):
        return None
    cost = max_step * bracket_cost(penalty, W)[0] if max_step else 0.0
    excess = (cost + np.sum((row_weights * (W - V)) ** 2) / 2) / scale**2 - best.upper
    if (
        excess <= PROX_OBJECTIVE_TOLERANCE * max(1, abs(best.upper))
        or np.abs(W - best.point).max() <= PROX_POINT_TOLERANCE * scale
    ):
        return ""
    better = np.round(best.point, 6 - math.floor(math.log10(scale)))
    return (
        f"{call} is {format_array(W)}, but {format_array(better)} has a prox objective "
        f"lower by {excess * scale**2:.2g}"
    )


def check_row_steps(penalty: AnalysedPenalty, V: Array, step: float) -> str | None:
    """`prox` must be right for the unequal steps that `row_steps` returns."""
    return check_prox(penalty, V, penalty.row_steps(step * 2.0 ** -(np.arange(len(V)) % 3)))


def _bracket_conjugate(penalty: AnalysedPenalty, G: Array) -> ConjugateBracket | None:
    """The supremum of <G, W> - cost(W) over the box; None if the solver has too few digits."""
    W = cp.Variable(G.shape)
    cost, constraints, _ = build_rescaled_statement(penalty, W, 1.0, 1.0)
    box = [W <= BOX_RADIUS, W >= -BOX_RADIUS]
    found = bracket_minimum(cost - cp.sum(cp.multiply(G, W)), constraints + box, W)
    if found.point is None or not found.is_tight(1 / BOX_RADIUS):
        return None
    tolerance = VALUE_TOLERANCE * (1 + abs(found.upper))
    is_truncated = np.abs(found.point).max() > 0.9 * BOX_RADIUS
    return ConjugateBracket(-found.upper - tolerance, -found.lower + tolerance, is_truncated)


def _get_free_basis(penalty: AnalysedPenalty, W: Array) -> Array:
    """The free directions as the columns of a matrix (d, k)."""
    free = penalty.free_directions(W.shape)
    if free is None:
        return np.zeros((len(W), 0))
    return np.eye(len(W))[:, free] if free.ndim == 1 else free


def _project_onto_dual_domain(penalty: AnalysedPenalty, G: Array) -> Array:
    """The admissible part of G that is orthogonal to the free directions."""
    admissible, basis = penalty.admissible(G), _get_free_basis(penalty, G)
    projected = admissible - basis @ (np.linalg.pinv(basis) @ admissible)
    return np.where(np.abs(projected) > ROUNDING_LEVEL * np.abs(G).max(), projected, 0.0)


def check_dual_norm(penalty: AnalysedPenalty, G: Array, step: float) -> str | None:
    """The conjugate must be as claimed just inside G / dual_norm(G), and grow just outside."""
    assert isinstance(penalty, HasDualNorm)
    G = _project_onto_dual_domain(penalty, G)
    norm = penalty.dual_norm(G.copy())
    call = f"dual_norm({format_array(G)}) is {norm:.10g}"
    if not norm >= 0:
        return call
    if not G.any():
        return f"{call}, not 0" if norm else ""
    boundary = G / (norm if 0 < norm < math.inf else np.abs(G).max() * (1 if norm == 0 else 10))
    if norm < math.inf:
        inside = boundary * (1 - DUAL_NORM_MARGIN)
        if (found := _bracket_conjugate(penalty, inside)) is None:
            return None
        if isinstance(penalty, HasConjugate):
            is_too_small = found.is_truncated and found.lower > penalty.conjugate(inside)
        else:
            is_too_small = found.lower > 0
        if is_too_small:
            return f"{call}, too small: scaled by it, <G, W> - cost(W) reaches {found.lower:.3g}"
    if norm > 0:
        if (found := _bracket_conjugate(penalty, boundary * (1 + DUAL_NORM_MARGIN))) is None:
            return None
        if not found.is_truncated:
            return f"{call}, too large: the conjugate is finite with less"
    return ""


def check_conjugate(penalty: AnalysedPenalty, G: Array, step: float) -> str | None:
    """`conjugate` must equal the supremum, at G scaled to a moderate size inside its domain."""
    G = _project_onto_dual_domain(penalty, G / (np.abs(G).max() or 1.0) * min(max(step, 0.1), 10))
    if isinstance(penalty, HasDualNorm):
        G = G / max(1.0, 1.01 * penalty.dual_norm(G))
    assert isinstance(penalty, HasConjugate)
    actual, found = penalty.conjugate(G.copy()), _bracket_conjugate(penalty, G)
    if found is None:
        return None
    lower, upper, is_truncated = found
    if actual >= lower and (actual <= upper or is_truncated):
        return ""
    expected = f"at least {lower:.8g}" if is_truncated else f"{(lower + upper) / 2:.8g}"
    return f"conjugate({format_array(G)}) is {actual:.10g}, but the expression gives {expected}"


def check_free_directions(penalty: AnalysedPenalty, W: Array, step: float) -> str | None:
    """A move along `free_directions` must not change the cost."""
    basis = _get_free_basis(penalty, W)
    moved = W + basis @ (np.linalg.pinv(basis) @ W[::-1])
    before, after = compute_cost(penalty, W), compute_cost(penalty, moved)
    typical = abs(compute_cost(penalty, W * np.arange(1, len(W) + 1)[:, None]))
    if math.isclose(
        before, after, rel_tol=VALUE_TOLERANCE, abs_tol=VALUE_TOLERANCE / 100 * typical
    ):
        return ""
    start, end = format_array(W), format_array(moved)
    return f"the cost goes from {before:.8g} at {start} to {after:.8g} at {end}"


METHOD_CHECKS: dict[str, Callable[[AnalysedPenalty, Array, float], str | None]] = {
    "value": check_value,
    "prox": check_prox,
    "row_steps": check_row_steps,
    "dual_norm": check_dual_norm,
    "conjugate": check_conjugate,
    "free_directions": check_free_directions,
}
