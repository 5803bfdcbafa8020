"""`Penalty`, and the two subclasses that its own methods construct: `Sum` and `CustomPenalty`.

Modules that import CVXPY are imported on first use, so that a native solve never loads it.
"""

import contextlib
import copy
import functools
import numbers
from collections.abc import Callable, Iterable
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, real_array, validate_nonnegative_number
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.penalties.protocols import Items, Proximable, Shape, Step
from cvxfqi.penalties.sum_prox import SumProx

if TYPE_CHECKING:
    import cvxpy as cp

OPTIONAL_METHODS = (
    *("prox", "row_steps", "value"),
    *("dual_norm", "conjugate", "admissible", "free_directions"),
)
TRIAL_SHAPE = (7, 3)  # at which `from_cvxpy` validates an expression; unequal, to catch transposes


class Penalty:
    """A convex function of W (d, T): a cost, which lam multiplies, or constraints, or both.

    Call `Penalty.from_cvxpy`, or subclass this and define `expression`. The optional methods are
    described in `CustomPenalty`.
    """

    formula = "penalty(W)"
    latex = r"\mathrm{penalty}(W)"
    # Solvers never rely on a subclass's flags: they derive them from its expression.
    has_cost = True
    has_constraints = False
    degree: float | None = None  # cost(a W) = a^degree cost(W) for a > 0
    family: str | None = None  # the name of the constructor for this penalty, such as "lasso"

    if TYPE_CHECKING:
        prox: Any  # optional; test for it with `isinstance(penalty, Proximable)`

    __array_ufunc__ = None  # so that a NumPy number times a penalty reaches __rmul__

    @staticmethod
    def from_cvxpy(
        expression: Callable[[cp.Expression], Items],
        prox: Callable[..., ArrayLike] | None = None,
        name: str = "",
        **methods: Callable[..., ArrayLike | None] | None,
    ) -> CustomPenalty:
        """A penalty from a function of the CVXPY variable W; see `CustomPenalty`."""
        return CustomPenalty(expression, prox, name, **methods)

    def expression(self, W: cp.Expression) -> Items:
        """A scalar CVXPY cost, a constraint, or a list of these."""
        raise NotImplementedError

    def value(self, W: Array) -> float:
        """The cost at W, ignoring constraints."""
        from cvxfqi.penalties.numerical import compute_cost

        return compute_cost(self, W)

    def numerical_prox(self, V: ArrayLike, step: float) -> Array:
        """argmin over W of step * cost(W) + ||W - V||^2 / 2, by one conic solve."""
        from cvxfqi.penalties.numerical import compute_prox

        return compute_prox(self, V, step)

    def check_shape(self, shape: Shape) -> None:
        """Raise InputError if the penalty cannot apply to a W of this shape."""

    @property
    def terms(self) -> tuple[Term[Penalty], ...]:
        """The penalty as a sum of weighted terms."""
        return (Term(1.0, self),)

    def __add__(self, other: Penalty) -> Penalty:
        if not isinstance(other, Penalty):
            raise InputError(f"only a penalty can be added to a penalty, not {other!r:.60}")
        return Sum([*self.terms, *other.terms])

    def __radd__(self, other: int) -> Penalty:
        if not (isinstance(other, numbers.Real) and other == 0):  # `sum` starts from 0
            raise InputError(f"only a penalty can be added to a penalty, not {other!r:.60}")
        return self

    def __mul__(self, factor: float) -> Penalty:
        factor = validate_nonnegative_number(factor, "a penalty's factor")
        return Sum(Term(weight * factor, penalty) for weight, penalty in self.terms)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return self.formula

    def _repr_latex_(self) -> str:
        return f"${self.latex}$"


class Term[P: Penalty](NamedTuple):
    """weight * penalty: one summand."""

    weight: float
    penalty: P


@immutable
class Sum(Penalty):
    """sum_i weight_i * penalty_i(W), the result of `+` and `*`. It has a prox if all terms do."""

    _terms: tuple[Term[Penalty], ...]
    prox: SumProx | None

    def __init__(self, terms: Iterable[tuple[float, Penalty]]) -> None:
        terms = tuple(Term(*term) for term in terms)
        scaled = [(weight if p.has_cost else 1, p) for weight, p in terms]
        set_attributes(
            self,
            _terms=terms,
            formula=" + ".join(f"{w:g} * " * (w != 1) + p.formula for w, p in scaled) or "0",
            latex=" + ".join(rf"{w:g}\," * (w != 1) + p.latex for w, p in scaled) or "0",
            has_cost=any(p.has_cost for _, p in terms),
            has_constraints=any(p.has_constraints for _, p in terms),
            prox=SumProx(terms) if all(isinstance(p, Proximable) for _, p in terms) else None,
        )

    @property
    def terms(self) -> tuple[Term[Penalty], ...]:
        return self._terms

    def expression(self, W: cp.Expression) -> Items:
        from cvxfqi.penalties.statement import build_statement

        items = []
        for weight, penalty in self._terms:
            cost, constraints = build_statement(penalty, W)
            items += [weight * cost, *constraints]
        return items

    def value(self, W: Array) -> float:
        return float(sum(w * p.value(W) for w, p in self._terms if p.has_cost and w))

    def check_shape(self, shape: Shape) -> None:
        for _, penalty in self._terms:
            penalty.check_shape(shape)


class CustomPenalty(Penalty):
    """`expression(W)` gives a scalar convex cost, a constraint, or a list of these; W is (d, T).

    It may create CVXPY variables of its own: the cost is then the minimum over them. Optional:

    prox(V, step)           argmin over W of step * cost(W) + ||W - V||^2 / 2, within constraints
    value(W)                the cost, in NumPy
    dual_norm(G)            the least s for which the conjugate is finite at G / s
    conjugate(G)            sup over W of <G, W> - cost(W); 0 if only dual_norm is given
    admissible(G)           G without the part on which the conjugate is infinite at every scale
    free_directions(shape)  rows (k,) or a basis (d, k) along which a column moves at no cost
    row_steps(steps)        `steps[:, None]`, if prox can take a step per row
    name                    what to call it in formulas
    """

    prox: Callable[[Array, Step], Array] | None = None
    source: Penalty | None = None  # a penalty whose `check_shape` also applies

    def __init__(
        self,
        expression: Callable[[cp.Expression], Items],
        prox: Callable[..., ArrayLike] | None = None,
        name: str = "",
        **methods: Callable[..., ArrayLike | None] | None,
    ) -> None:
        import cvxpy as cp

        from cvxfqi.penalties.statement import UnbuildableError, find_traits

        if not callable(expression) or isinstance(expression, cp.Expression):
            raise InputError("expression must be a function of W, such as lambda W: cp.norm1(W)")
        self.function = expression
        self.parameter_values: dict[str, ArrayLike] = {}  # overrides, by a cp.Parameter's name
        self._methods = {key: f for key, f in {"prox": prox, **methods}.items() if f is not None}
        for key, method in self._methods.items():
            if key not in OPTIONAL_METHODS:
                known = ", ".join(OPTIONAL_METHODS)
                raise InputError(f"{key!r} is not an optional method of a penalty; use {known}")
            if not callable(method):
                raise InputError(f"{key} must be a function, not {method!r:.60}")
            setattr(self, key, functools.partial(_call_user_method, key, method))
        name = name or getattr(expression, "__name__", "")
        if name.isidentifier():
            self.formula = f"{name}(W)"
            self.latex = r"\mathrm{" + name.replace("_", r"\_") + "}(W)"
        # Refuse an invalid expression now, unless it only fits another shape.
        with contextlib.suppress(UnbuildableError):
            self.has_cost, self.has_constraints = find_traits(self, TRIAL_SHAPE)[:2]

    @property
    def pieces(self) -> MappingProxyType[str, Callable[..., ArrayLike | None]]:
        """The optional methods by name, as they were given."""
        return MappingProxyType(self._methods)

    def expression(self, W: cp.Expression) -> Items:
        from cvxfqi.penalties.statement import call_expression

        return call_expression(self.function, self.formula, W, self.parameter_values)

    def check_shape(self, shape: Shape) -> None:
        from cvxfqi.penalties.statement import find_traits

        if self.source is not None:
            self.source.check_shape(shape)
        find_traits(self, shape)


def _call_user_method(
    name: str, method: Callable[..., ArrayLike | None], *args: Step | Shape, **keywords: Step
) -> ArrayLike | None:
    """Call a user's method on copies of the array arguments, and validate its result."""
    arguments = [copy.copy(each) for each in args]
    result = method(*arguments, **keywords)
    if name not in ("prox", "value", "dual_norm", "conjugate"):
        return result
    array = real_array(result, f"the result of {name}")
    if name != "prox":
        if array.size != 1:
            raise InputError(f"{name} returned shape {array.shape}; it must return one number")
        return array.item()
    if array.shape != (shape := getattr(args[0], "shape", array.shape)):
        raise InputError(f"prox returned shape {array.shape} for V of shape {shape}")
    return array
