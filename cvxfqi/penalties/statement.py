"""A penalty's CVXPY expression, validated and split into its cost and its constraints."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import cvxpy as cp
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array
from cvxfqi.conic.expression_trees import (
    Node,
    extract_indicators,
    inline_partial_problems,
    list_domain_constraints,
    list_leaves,
    replace_constants,
)
from cvxfqi.conic.program import compile_problem
from cvxfqi.errors import InputError
from cvxfqi.penalties.protocols import Expressible, Items, Shape
from cvxfqi.proof.conic import ConeProgram

MAX_QUOTED_LENGTH = 200  # characters of an expression in an error message


class UnbuildableError(InputError):
    """The expression cannot be built for a W of this shape."""


class Traits(NamedTuple):
    """What CVXPY can tell about a penalty at one shape."""

    has_cost: bool
    has_constraints: bool
    nonnegative: bool
    cone: str | None


def build_statement(
    penalty: Expressible, W: cp.Expression
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The penalty's cost and its constraints at W."""
    return split_items(_list_items(penalty.expression(W)))


def split_items(items: list[Node]) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The sum of the costs, and the constraints."""
    costs = [item for item in items if not isinstance(item, cp.Constraint)]
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    return (sum(costs[1:], costs[0]) if costs else cp.Constant(0.0)), constraints


def compile_penalty(penalty: Expressible, shape: Shape) -> tuple[ConeProgram, Array]:
    """The penalty's conic form, and the index in its x of each entry of W."""
    W = cp.Variable(shape)
    cost, constraints = build_statement(penalty, W)
    compiled = compile_problem(cost, constraints) if cost.variables() or constraints else None
    if compiled is None or W.id not in compiled.offsets:
        compiled = compile_problem(cost + 0 * cp.sum(W), constraints)
    return compiled.program, compiled.get_indices(W)


def find_traits(penalty: Expressible, shape: Shape) -> Traits:
    """The penalty's Traits; raises InputError if its expression is not valid at this shape."""
    statement = build_statement(penalty, cp.Variable(shape, name="W"))
    return describe_statement(penalty.formula, *statement)


def describe_statement(
    formula: str, cost: cp.Expression, constraints: list[cp.Constraint]
) -> Traits:
    """The Traits of a cost and its constraints; raises InputError for integer variables."""
    problem = cp.Problem(cp.Minimize(cost), constraints)
    if problem.is_mixed_integer():
        raise InputError(f"{formula} is not convex: it has integer or boolean variables")
    is_semidefinite = (
        any(atom in cp.atoms.PSD_ATOMS for atom in problem.atoms())
        or any(isinstance(constraint, cp.PSD) for constraint in constraints)
        or any(each.is_psd() or each.attributes["NSD"] for each in problem.variables())
    )
    return Traits(
        has_cost=not (constraints and cost.is_constant() and cost.is_zero()),
        has_constraints=bool(constraints),
        nonnegative=cost.is_nonneg(),
        cone="semidefinite" if is_semidefinite else None,
    )


def list_auxiliary_variables(items: Iterable[Node], W: cp.Expression) -> list[cp.Variable]:
    """The distinct variables of the items, other than those of W."""
    excluded = {variable.id for variable in W.variables()}
    variables = {variable.id: variable for item in items for variable in item.variables()}
    return [variable for key, variable in variables.items() if key not in excluded]


def get_given_name(leaf: cp.Variable | cp.Parameter) -> str | None:
    """The `name=` argument of a variable or a parameter, or None if CVXPY generated its name."""
    return None if leaf.name() in (f"var{leaf.id}", f"param{leaf.id}") else leaf.name()


def substitute_variables(items: list[Node], old_W: cp.Expression, W: cp.Expression) -> list[Node]:
    """A copy of the items with W for `old_W`, and with auxiliary variables of its own."""
    replacements = {id(old_W): W} if W is not old_W else {}
    for variable in list_auxiliary_variables(items, old_W):
        name = get_given_name(variable)
        replacements[id(variable)] = cp.Variable(variable.shape, name, **variable.attributes)
    return [item.tree_copy(replacements) for item in items]


def list_named_parameters(
    function: Callable[[cp.Expression], Items], shape: Shape
) -> dict[str, ArrayLike | None]:
    """The values of the `cp.Parameter`s that have a `name=`; none if the shape does not fit."""
    try:
        items = _call_user_function(function, "", cp.Variable(shape))
    except UnbuildableError:
        return {}
    leaves = (leaf for item in items for leaf in list_leaves(item))
    parameters = (leaf for leaf in leaves if isinstance(leaf, cp.Parameter))
    return {each.name(): each.value for each in parameters if get_given_name(each)}


def _call_user_function(
    function: Callable[[cp.Expression], Items], formula: str, W: cp.Expression
) -> list[Node]:
    """The items of a user's `function(W)`, as it returned them."""
    try:
        items = _list_items(function(W))
    except Exception as error:
        raise UnbuildableError(
            f"the expression of {formula} fails for W of shape {W.shape}: "
            f"{type(error).__name__}: {error}"
        ) from error
    for item in items:
        if not isinstance(item, cp.Expression | cp.Constraint):
            raise InputError(
                f"the expression gave {item!r:.60}, not a CVXPY expression or constraint of W"
            )
    return items


def call_expression(
    function: Callable[[cp.Expression], Items],
    formula: str,
    W: cp.Expression,
    parameter_values: Mapping[str, ArrayLike],
) -> list[Node]:
    """The validated items of a user's `function(W)`, followed by the domains of their atoms.

    They share no variable, parameter or array with the user's code. `parameter_values` overrides
    the values of parameters by name.
    """
    items = _freeze_constants(_call_user_function(function, formula, W), formula, parameter_values)
    items = [part for item in items for part in inline_partial_problems(_validate_item(item, W))]
    costs, constraints = [], [item for item in items if isinstance(item, cp.Constraint)]
    for item in items:
        if isinstance(item, cp.Expression):
            cost, indicated = extract_indicators(item)
            costs.append(cost)
            constraints += indicated
    # The domain of an atom, such as x >= 0 for x^3, is a constraint like any other. One that has
    # auxiliary variables is enforced by the conic solve that minimises over them.
    domain = [constraint for cost in costs for constraint in list_domain_constraints(cost)]
    constraints += [each for each in domain if not list_auxiliary_variables([each], W)]
    return substitute_variables(costs + [_validate_item(each, W) for each in constraints], W, W)


def _freeze_constants(
    items: list[Node], formula: str, parameter_values: Mapping[str, ArrayLike]
) -> list[Node]:
    """The items with a private copy of each array, and of each parameter's current value."""
    replacements, unused_names = {}, set(parameter_values)
    for leaf in (leaf for item in items for leaf in list_leaves(item)):
        value = leaf.value
        if isinstance(leaf, cp.Parameter) and leaf.name() in parameter_values:
            unused_names.discard(leaf.name())
            try:
                value = parameter_values[leaf.name()]
                value = cp.Parameter(leaf.shape, value=value, **leaf.attributes).value
            except ValueError as error:
                raise InputError(f"parameter {leaf.name()!r} of {formula}: {error}") from None
        if value is None:
            raise UnbuildableError(f"{formula} has a CVXPY Parameter without a value")
        replacements[id(leaf)] = cp.Constant(copy.copy(value))
    if unused_names:
        raise InputError(f"{formula} has no CVXPY Parameter named {min(unused_names)!r}")
    return [replace_constants(item, replacements) for item in items]


def _list_items(items: Items) -> list[Node]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _validate_item(item: Node, W: cp.Expression) -> Node:
    """A constraint or a scalar cost, if CVXPY can show that it is convex."""
    if isinstance(item, cp.Constraint):
        if not item.is_dcp():
            raise InputError(
                f"the constraint {_format_item(item, W)} is not convex by CVXPY's rules"
            )
        return item
    if item.size != 1 or item.is_complex():
        raise InputError(
            f"the cost {_format_item(item, W)} has shape {item.shape}, but must be a real scalar; "
            "wrap it in cp.sum"
        )
    if not item.is_convex():
        part = _find_nonconvex_part(item)
        raise InputError(
            f"the cost is not convex by CVXPY's rules: its part {_format_item(part, W)} is "
            + ("concave" if part.is_concave() else "of unknown curvature")
        )
    return cp.sum(item) if item.shape else item


def _find_nonconvex_part(expression: cp.Expression) -> cp.Expression:
    """The smallest subexpression that violates the DCP rules, or else the concave summand."""
    is_sum = type(expression).__name__ == "AddExpression"
    for part in expression.args:
        if not part.is_dcp() or (is_sum and not part.is_convex()):
            return _find_nonconvex_part(part)
    return expression


def _format_item(item: Node, W: cp.Expression) -> str:
    text = " ".join(str(item).replace(str(W), "W").split())
    return text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "..."
