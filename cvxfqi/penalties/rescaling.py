"""Restating a CVXPY expression so that a solver meets numbers near 1, in any units.

norm1(1e16 * V) / 1e16 gives a solver variables of size 1e16. Each atom here factors out the scale
of its arguments by its own rule, such as |a x|^p = a^p |x|^p; an atom with no rule is unchanged.
Solvers and estimates use the result. Proofs do not.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.matrix_frac import MatrixFrac
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.atoms.suppfunc import SuppFuncAtom

from cvxfqi.arrays import Array
from cvxfqi.conic.expression_trees import Node, can_evaluate_anywhere, restate_atoms, to_dense
from cvxfqi.penalties.protocols import Expressible
from cvxfqi.penalties.statement import build_statement, get_given_name, list_auxiliary_variables

# atom(a x, a y, ...) = a atom(x, y, ...) for a > 0.
HOMOGENEOUS_ATOMS = (
    *(AddExpression, Concatenate, Hstack, Vstack),
    *(cp.abs, cp.max, cp.min, cp.maximum, cp.minimum, cp.cummax, cp.sum_largest),
    *(cp.Pnorm, cp.norm1, cp.norm_inf, cp.normNuc, cp.sigma_max, cp.lambda_max),
    *(GeoMean, cp.kl_div, cp.rel_entr, PerspectiveAtom, SuppFuncAtom),
)
ENTRYWISE_CONSTRAINTS = (cp.constraints.Inequality, cp.constraints.Equality)
SAMPLE_COUNT = 3  # points at which the magnitude of an expression is sampled
HUGE_SCALE = 1e60  # a size of W at which every constant is negligible
# An argument of size 1 never reaches this Huber threshold, and a larger one harms the scaling.
MAX_HUBER_THRESHOLD = 1e4
# If a V of size 1 costs more than this, the minimiser is at a V with a far smaller cost.
MAX_TYPICAL_COST = 100
MIN_DEGREE = 0.9  # a convex cost that grows slower than this is dominated by its constants

type Factored = tuple[float, cp.Expression]  # a scale, and a factor of size 1


class ScaledStatement(NamedTuple):
    """A cost and constraints, and how much larger than 1 their parts can be at a V of size 1."""

    cost: cp.Expression
    constraints: list[cp.Constraint]
    auxiliary_scale: float


class NamedVariable(NamedTuple):
    """The penalty's variable of this name equals scale * variable."""

    name: str
    scale: float
    variable: cp.Variable


def make_sample(shape: tuple[int, ...], index: int = 0) -> Array:
    """A fixed array without pattern, with entries of either sign and of size 0.5 to 1."""
    wave = np.sin((np.arange(int(np.prod(shape))) + 1.0 + index) ** 2 * (1.7 + index))
    return ((wave + np.sign(wave)) / 2).reshape(shape)


def sample_magnitude(
    expression: cp.Expression, scales: Array | float, overrides: dict[int, float] | None = None
) -> Array:
    """How large each entry tends to be; infinite for an expression with a restricted domain.

    A variable of the shape of `scales` has those magnitudes, and any other the largest of them,
    unless `overrides` has its id. The variables' values are overwritten.
    """
    if not can_evaluate_anywhere(expression):
        return np.full(expression.shape, np.inf)
    largest = np.zeros(expression.shape)
    for sample in range(SAMPLE_COUNT):
        for i, variable in enumerate(expression.variables()):
            scale = scales if variable.shape == np.shape(scales) else np.max(scales)
            scale = (overrides or {}).get(variable.id, scale)
            variable.save_value(scale * make_sample(variable.shape, sample + SAMPLE_COUNT * i))
        with np.errstate(all="ignore"):
            largest = np.fmax(largest, np.abs(to_dense(expression.value)))
    return largest


def estimate_offset(expression: cp.Expression) -> float:
    """The size at which the variables outweigh each constant added to them: 5 in abs(W - 5)."""
    if not expression.is_affine():
        return max(map(estimate_offset, expression.args))
    constant, far = sample_magnitude(expression, 0.0), sample_magnitude(expression, HUGE_SCALE)
    varies = far > constant
    return float(np.max(HUGE_SCALE * constant[varies] / far[varies], initial=0))


class Rescaling:
    """A penalty's statement at W = scales * V: its cost is `cost_scale` times `cost`.

    The parts of the cost are taken to be as large as they are at `shrinkage` times the scales.
    """

    def __init__(
        self, penalty: Expressible, V: cp.Expression, scales: Array | float, shrinkage: float = 1.0
    ) -> None:
        W = cp.Variable(V.shape)
        cost, constraints = build_statement(penalty, W)
        self._scales = np.broadcast_to(scales * shrinkage, V.shape)
        self._auxiliary_scales = _find_independent_scales(W, cost, constraints)
        self._replacements = {id(W): cp.multiply(self._scales / shrinkage, V)}
        self.named_variables: list[NamedVariable] = []
        for variable in list_auxiliary_variables([cost, *constraints], W):
            scale = self._auxiliary_scales.setdefault(variable.id, self._scales.max())
            scaled = cp.Variable(variable.shape, **variable.attributes)
            self._replacements[id(variable)] = scale * scaled
            if name := get_given_name(variable):
                self.named_variables.append(NamedVariable(name, scale, scaled))
        self.constraints: list[cp.Constraint] = []
        self.cost_scale, self.cost = self._factor_scale(cost)
        self._scales = self._scales / shrinkage
        for constraint in constraints:
            self.constraints.append(self._rescale_constraint(constraint))

    def _rescale_constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        if isinstance(constraint, ENTRYWISE_CONSTRAINTS) and constraint.expr.is_affine():
            sizes = sample_magnitude(constraint.expr, self._scales, self._auxiliary_scales)
            substituted = constraint.expr.tree_copy(self._replacements)
            scaled = cp.multiply(1 / np.where(sizes > 0, sizes, 1), substituted)
            return type(constraint)(scaled, cp.Constant(0.0))
        # Every constraint is membership of a cone, so a common factor can be dropped.
        parts = [self._factor_scale(argument) for argument in constraint.args]
        return constraint.copy(_factor_common_scale(parts)[1])

    def _factor_scale(self, atom: cp.Expression) -> Factored:
        if atom.is_zero():
            return 0.0, cp.Constant(np.zeros(atom.shape))
        if atom.is_affine():
            scale = sample_magnitude(atom, self._scales, self._auxiliary_scales).max(initial=0)
            return float(scale), atom.tree_copy(self._replacements) * (1 / (scale or 1.0))
        parts = [self._factor_scale(argument) for argument in atom.args]
        if isinstance(atom, HOMOGENEOUS_ATOMS) or (isinstance(atom, AffAtom) and len(parts) == 1):
            scale, arguments = _factor_common_scale(parts)
            if isinstance(atom, PerspectiveAtom):  # its first argument must be a variable
                divisor = cp.Variable(atom.args[0].shape, nonneg=True)
                self.constraints.append(divisor == arguments[0])
                arguments[0] = divisor
            return scale, atom.copy(arguments)
        if factored := _apply_scaling_rule(atom, parts):
            return factored
        pairs = zip(atom.args, parts, strict=True)
        return 1.0, atom.copy([old if old.is_constant() else s * new for old, (s, new) in pairs])


def _factor_common_scale(parts: list[Factored]) -> tuple[float, list[cp.Expression]]:
    largest = max(scale for scale, _ in parts)
    return largest, [factor * (scale / (largest or 1.0)) for scale, factor in parts]


@np.errstate(over="ignore")
def _apply_scaling_rule(atom: cp.Expression, parts: list[Factored]) -> Factored | None:
    """The factored atom, if it has a rule other than homogeneity."""
    scales, arguments = [scale for scale, _ in parts], [factor for _, factor in parts]
    if isinstance(atom, MulExpression | cp.dotsort):
        return scales[0] * scales[1], atom.copy(arguments)
    if not all(scales):
        return None
    if isinstance(atom, DivExpression):
        return scales[0] / scales[1], atom.copy(arguments)
    if isinstance(atom, Power) and atom.p.is_constant():
        return float(np.power(scales[0], atom.p.value)), restate_atoms(atom.copy(arguments))
    if isinstance(atom, cp.quad_over_lin | MatrixFrac):
        return scales[0] ** 2 / scales[1], atom.copy(arguments)
    if isinstance(atom, QuadForm) and atom.is_atom_convex():
        matrix = cp.psd_wrap(atom.args[1].value / scales[1])
        return scales[0] ** 2 * scales[1], QuadForm(arguments[0], matrix)
    if isinstance(atom, cp.entr):  # entr(a x) = a entr(x) - a log(a) x
        log_scale = np.log(scales[0])
        factor = (cp.entr(arguments[0]) - log_scale * arguments[0]) / (1 + abs(log_scale))
        return scales[0] * (1 + abs(log_scale)), factor
    if isinstance(atom, HuberAtom):
        threshold = min(atom.M.value / scales[0], MAX_HUBER_THRESHOLD)
        return scales[0] ** 2, cp.huber(arguments[0], threshold)
    return None


def _find_independent_scales(
    W: cp.Variable, cost: cp.Expression, constraints: list[cp.Constraint]
) -> dict[int, float]:
    """By id, the scales of variables that a constant sets, as trace(D) <= 1 does, and not W."""
    variables = list_auxiliary_variables([cost, *constraints], W)
    scales = {each.id: 1.0 for each in variables if each.attributes["bounds"] is not None}
    if not variables:
        return scales
    entrywise = [each for each in constraints if isinstance(each, ENTRYWISE_CONSTRAINTS)]
    sums = [*entrywise, *(part for each in (cost, *constraints) for part in _list_affine(each))]
    groups = [{variable.id for variable in each.variables()} for each in sums]
    like_W = {W.id}  # the variables that are added to W or compared with it, directly or not
    for _ in variables:
        like_W = like_W.union(*(group for group in groups if group & like_W))
    for constraint in entrywise:
        ids = {variable.id for variable in constraint.variables()}
        if ids.isdisjoint(like_W) and constraint.expr.is_affine():
            offset = estimate_offset(constraint.expr)
            scales = dict.fromkeys(ids if offset else (), offset) | scales
    return scales


def _list_affine(node: Node) -> list[cp.Expression]:
    """The largest affine subexpressions."""
    if isinstance(node, cp.Expression) and node.is_affine():
        return [node]
    return [part for argument in node.args for part in _list_affine(argument)]


def build_rescaled_statement(
    penalty: Expressible, V: cp.Expression, scales: Array | float, weight: float
) -> ScaledStatement:
    """The statement of weight * penalty(scales * V), with numbers near 1 at the minimiser."""
    scaled, auxiliary_scale = Rescaling(penalty, V, scales), 1.0
    if (typical_cost := weight * scaled.cost_scale) > MAX_TYPICAL_COST:
        smaller = Rescaling(penalty, V, scales, typical_cost**-0.5)
        degree = 2 * np.log(scaled.cost_scale / smaller.cost_scale) / np.log(typical_cost)
        if degree > MIN_DEGREE:
            scaled = Rescaling(penalty, V, scales, typical_cost ** (-1 / degree))
            auxiliary_scale = typical_cost
    cost = (weight * scaled.cost_scale) * scaled.cost
    return ScaledStatement(cost, scaled.constraints, auxiliary_scale)
