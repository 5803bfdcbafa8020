"""Rewriting CVXPY expression trees without changing the function that they state."""

from collections.abc import Mapping

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.quad_form import QuadForm, decomp_quad
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxfqi.arrays import Array

type Node = cp.Expression | cp.Constraint


def to_dense(value: Array | sp.sparray | float) -> Array:
    """The value of an expression as an array; CVXPY keeps some values sparse."""
    return value.toarray() if isinstance(value, sp.sparray | sp.spmatrix) else np.asarray(value)


def replace_constants(node: Node, replacements: Mapping[int, cp.Constant]) -> Node:
    """The node with parameters and constants replaced, by `id`; also in the data of its atoms."""
    if not node.args or isinstance(node, PartialProblem):
        return replacements.get(id(node), node)
    arguments = [replace_constants(argument, replacements) for argument in node.args]
    if isinstance(node, HuberAtom):
        return HuberAtom(arguments[0], replace_constants(node.M, replacements).value)
    if isinstance(node, PerspectiveAtom):
        function = replace_constants(node.f, replacements)
        return PerspectiveAtom(*arguments, function, node.f_recession)
    if isinstance(node, AddExpression) and node.is_scalar() and not node.variables():
        return cp.Constant(node.copy(arguments).value)  # so that 1 - ratio has a known sign
    return node.copy(arguments)


def list_leaves(node: Node) -> list[cp.Parameter | cp.Constant]:
    """The parameters and constants that `replace_constants` can reach."""
    if isinstance(node, cp.Parameter | cp.Constant):
        return [node]
    if isinstance(node, PartialProblem):
        return []
    data = [node.M] if isinstance(node, HuberAtom) else []
    data += [node.f] if isinstance(node, PerspectiveAtom) else []
    return [leaf for part in (*node.args, *data) for leaf in list_leaves(part)]


def extract_indicators(cost: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The cost with 0 for each `indicator` (whose value is inexact), and their constraints."""
    if isinstance(cost, indicator):
        return cp.Constant(0.0), list(cost.args)
    if isinstance(cost, PartialProblem):
        return cost, []
    parts = [extract_indicators(argument) for argument in cost.args]
    constraints = [constraint for _, own in parts for constraint in own]
    return (cost.copy([part for part, _ in parts]) if constraints else cost), constraints


def inline_partial_problems(node: Node) -> list[Node]:
    """A DCP node with each `partial_optimize` replaced by its objective; then their constraints."""
    is_partial = isinstance(node, PartialProblem)
    children = [node.args[0].objective.expr, *node.args[0].constraints] if is_partial else node.args
    parts = [inline_partial_problems(child) for child in children]
    arguments, constraints = [part[0] for part in parts], [c for part in parts for c in part[1:]]
    if is_partial:
        return arguments + constraints
    return [_copy_if_changed(node, arguments), *constraints]


def list_domain_constraints(expression: cp.Expression) -> list[cp.Constraint]:
    """The domains of the atoms, without those that always hold, as 0 <= abs(W) does."""
    return [
        constraint
        for constraint in expression.domain
        if constraint.variables()
        and not (isinstance(constraint, cp.constraints.Inequality) and constraint.expr.is_nonpos())
    ]


def can_evaluate_anywhere(expression: cp.Expression) -> bool:
    """Whether the expression has a value whatever numbers its variables hold."""
    return expression.is_affine() or not (
        PerspectiveAtom in expression.atoms() or list_domain_constraints(expression)
    )


def restate_atoms(node: Node) -> Node:
    """The same function or constraint, without the atoms whose conic form admits no proof."""
    if isinstance(node, PartialProblem):
        return node
    arguments = [restate_atoms(argument) for argument in node.args]
    if isinstance(node, PowerApprox) and node.approx_error:
        # Its conic form has a rounded exponent, whereas its value has the given one.
        return Power(arguments[0], node.p)
    if isinstance(node, QuadForm) and not node.is_constant() and not arguments[1].is_complex():
        return _factorize_quadratic_form(node.copy(arguments))
    if isinstance(node, cp.dotsort) and _has_convex_split(*arguments):
        # With one weight per entry the dual cone has no feasible interior point.
        weights = np.ravel(arguments[1].value)
        excess = weights[weights > weights.min()] - weights.min()
        uniform_part = weights.min() * cp.sum(arguments[0])
        return uniform_part + cp.dotsort(arguments[0], excess) if excess.size else uniform_part
    return _copy_if_changed(node, arguments)


def _copy_if_changed(node: Node, arguments: list[Node]) -> Node:
    is_unchanged = all(new is old for new, old in zip(arguments, node.args, strict=True))
    return node if is_unchanged else node.copy(arguments)


def _factorize_quadratic_form(form: QuadForm) -> cp.Expression:
    """A sum of squares, by CVXPY's own factorization, so that the verifier's P is diagonal.

    That factorization drops small pivots, so the diagonal is first scaled near 1, exactly.
    """
    x, P = form.args[0], form.args[1].value
    scales = np.ldexp(1.0, np.frexp(P.diagonal())[1] // 2)
    inverse = sp.diags_array(1 / scales)
    pivot, positive, negative = decomp_quad(inverse @ P @ inverse)
    if bool(positive.size) == bool(negative.size):
        return form
    sign, factor = (1, positive) if positive.size else (-1, negative)
    return sign * pivot * cp.sum_squares((factor.T @ sp.diags_array(scales)) @ x)


def _has_convex_split(values: cp.Expression, weights: cp.Expression) -> bool:
    """Whether dotsort has one weight per value, and stays DCP once the least is subtracted."""
    return values.size == weights.size and (values.is_affine() or weights.is_nonneg())
