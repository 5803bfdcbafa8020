"""A user's penalty at one shape. Its expression is the definition; nothing else is trusted."""

import math

import cvxpy as cp

from cvxfqi.arrays import Array
from cvxfqi.conic.expression_trees import Node
from cvxfqi.data.immutable import freeze, frozen_property, immutable, set_attributes
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import OPTIONAL_METHODS, CustomPenalty, Penalty, Term
from cvxfqi.penalties.lam_max import compute_lam_max, find_free_directions
from cvxfqi.penalties.numerical import bracket_cost
from cvxfqi.penalties.protocols import Items, Shape
from cvxfqi.penalties.recognition import recognise_terms
from cvxfqi.penalties.scale_estimates import estimate_row_bounds
from cvxfqi.penalties.statement import (
    compile_penalty,
    describe_statement,
    list_auxiliary_variables,
    split_items,
    substitute_variables,
)
from cvxfqi.penalties.sums import compute_sum_lam_max, find_common_free_directions
from cvxfqi.proof.conic import ConeProgram


@immutable
class AnalysedCustomPenalty(AnalysedPenalty):
    """A user's penalty with the traits that its expression has at `shape`, and its own methods.

    The expression is built once, so later changes to its parameters or arrays have no effect.
    """

    definition: CustomPenalty
    shape: Shape
    _W: cp.Variable
    _items: list[Node]  # the expression in `_W`
    _last_cost: dict[tuple[tuple[int, ...], bytes], tuple[float, float]]
    _free_directions: dict[Shape, Array | None]
    _coefficient_bounds: dict[float, Array]

    def __init__(self, penalty: Penalty, shape: Shape) -> None:
        definition = _convert_to_custom(penalty)
        if definition.source is not None:
            definition.source.check_shape(shape)
        W = cp.Variable(shape, name="W")
        set_attributes(self, _W=W, _items=definition.expression(W), formula=definition.formula)
        set_attributes(
            self,
            definition=definition,
            latex=definition.latex,
            _last_cost={},
            _free_directions={},
            _coefficient_bounds={},
            shape=shape,
            **describe_statement(self.formula, *split_items(self._items))._asdict(),
            **{name: getattr(definition, name) for name in definition.pieces},
        )

    def expression(self, W: cp.Expression) -> Items:
        if W.shape != self.shape:
            return self.definition.expression(W)
        return substitute_variables(self._items, self._W, W)

    @frozen_property
    def cone_program(self) -> tuple[ConeProgram, Array]:
        """The conic form, and the index in its x of each entry of W."""
        return compile_penalty(self, self.shape)

    @frozen_property
    def has_auxiliary_variables(self) -> bool:
        """Whether the value at a given W takes a conic solve."""
        return bool(list_auxiliary_variables(self._items, self._W))

    @frozen_property
    def _builtin_terms(self) -> tuple[Term[AnalysedPenalty], ...] | None:
        return recognise_terms(*split_items(self._items), self._W)

    def get_builtin_terms(self) -> tuple[Term[AnalysedPenalty], ...] | None:
        return self._builtin_terms

    def bound_value_error(self, W: Array) -> float:
        lower, upper = self._bracket_cost(W)
        return upper - lower if upper > lower else 0.0

    def value(self, W: Array) -> float:
        return self._bracket_cost(W)[1]

    def _bracket_cost(self, W: Array) -> tuple[float, float]:
        """It may take a conic solve, and a certificate needs it more than once: keep the last."""
        key = W.shape, W.tobytes()
        if (bracket := self._last_cost.get(key)) is None:
            bracket = bracket_cost(self, W)
            self._last_cost.clear()
            self._last_cost[key] = bracket
        return bracket

    def lam_max(self, G: Array) -> float:
        terms = self._builtin_terms
        return compute_sum_lam_max(terms, G) if terms else compute_lam_max(self, G)

    def free_directions(self, shape: Shape) -> Array | None:
        if shape == self.shape and self._builtin_terms:
            return find_common_free_directions(self._builtin_terms, shape)
        if shape not in self._free_directions:
            self._free_directions[shape] = freeze(find_free_directions(self, shape))
        return self._free_directions[shape]

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        # Rounded up to a power of 10, so that a sequence of problems shares one estimate.
        max_value = 10.0 ** math.ceil(math.log10(max_value)) if 0 < max_value < 1e300 else math.inf
        if max_value not in self._coefficient_bounds:
            bounds = estimate_row_bounds(self, max_value, shape)
            self._coefficient_bounds[max_value] = freeze(bounds)
        return self._coefficient_bounds[max_value]


def _convert_to_custom(penalty: Penalty) -> CustomPenalty:
    """A subclass's instance as `from_cvxpy` would state it: with its methods but not its flags."""
    if type(penalty) is CustomPenalty:
        return penalty
    methods = {
        name: method
        for name in OPTIONAL_METHODS
        if (method := getattr(penalty, name, None)) is not None
        and getattr(method, "__func__", method) is not getattr(AnalysedPenalty, name, None)
    }
    prox = methods.pop("prox", None)
    custom = CustomPenalty(penalty.expression, prox, type(penalty).__name__, **methods)
    if penalty.formula != Penalty.formula:
        custom.formula, custom.latex = penalty.formula, penalty.latex
    custom.source = penalty
    return custom
