"""The optional capabilities of a penalty. Every method works on W or G of shape (d, T)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from cvxfqi.arrays import Array

if TYPE_CHECKING:
    import cvxpy as cp

type Shape = tuple[int, int]
type Step = Array | float  # one number, or one per row (d, 1)
type Items = cp.Expression | cp.Constraint | Sequence[cp.Expression | cp.Constraint]


class Expressible(Protocol):
    """What every penalty has, for the modules that `Penalty` itself imports."""

    formula: str
    has_cost: bool
    has_constraints: bool

    def expression(self, W: cp.Expression) -> Items:
        """A scalar CVXPY cost, a constraint, or a list of these."""

    def check_shape(self, shape: Shape) -> None:
        """Raise InputError if the penalty cannot apply to a W of this shape."""


@runtime_checkable
class Proximable(Protocol):
    """A penalty with a proximal operator."""

    def prox(self, V: Array, step: Step) -> Array:
        """argmin over feasible W of step * cost(W) + ||W - V||^2 / 2."""


@runtime_checkable
class HasDualNorm(Protocol):
    """A penalty whose conjugate has a known domain; unless it HasConjugate, it is 0 there."""

    def dual_norm(self, G: Array) -> float:
        """The least s for which the conjugate is finite at G / s."""


@runtime_checkable
class HasConjugate(Protocol):
    """A penalty whose conjugate is known."""

    def conjugate(self, G: Array) -> float:
        """sup over feasible W of <G, W> - cost(W)."""


@runtime_checkable
class BlockSeparable(Protocol):
    """A sum over blocks of rows of W, which allows working sets."""

    def get_row_blocks(self, d: int) -> Array | None:
        """A block label per row; None unless each block's cost is least at 0."""

    def restrict_rows(self, rows: Array) -> Self:
        """The penalty on W[rows], for whole blocks, with the other rows at 0."""


@runtime_checkable
class RowGenerated(Protocol):
    """A constraint with so many rows that solvers add only the violated ones."""

    def find_violated_rows(self, w: Array, tolerance: float, count: int | None = None) -> Array:
        """Indices of rows at which w exceeds (1 + tolerance) * bound; the `count` largest."""

    def get_rows(self, indices: Array) -> tuple[Array, Array]:
        """The features (k, d) and offsets (k,) of some rows."""
