"""What the engine needs of a penalty, and of a solver for its quadratic subproblems."""

from typing import Protocol, Self

from cvxfqi.arrays import Array
from cvxfqi.backends.native.accuracy import Accuracy
from cvxfqi.backends.native.quadratic import Quadratic


class EnginePenalty(Protocol):
    """The whole penalty, as a function of transposed coefficients: a row per task."""

    @property
    def labels(self) -> Array | None:
        """Each feature's block, numbered from 0; None if each is a block of its own."""

    @property
    def ridge(self) -> float:
        """The weight of ||W||^2."""

    @property
    def is_entrywise(self) -> bool:
        """Whether it is a sum over entries, so that each task can have its own working set."""

    @property
    def is_sparse(self) -> bool:
        """Whether it has a norm that is likely to keep many features at 0."""

    def project(self, W: Array) -> Array:
        """The nearest feasible point, as a new row-major matrix."""

    def compute_value(self, W: Array) -> float:
        """The penalty at a feasible W."""

    def restrict(self, features: Array) -> Self:
        """The penalty on a working set of whole blocks, with the other entries constant."""

    def score_blocks(
        self, G: Array, W: Array, accuracy: Accuracy, set_count: int
    ) -> tuple[Array, Array]:
        """Each block's optimality error over the allowed one, and whether it is in the support.

        G is Z'theta. Both results have a row for each of `set_count` working sets.
        """


class QuadraticSolver[P](Protocol):
    """A method for a quadratic model plus a penalty of type P."""

    is_iterating: bool  # whether its last method takes less time from a nearer start

    def minimise(self, model: Quadratic, penalty: P, V: Array, accuracy: Accuracy) -> Array:
        """A new matrix that is at least as good as V, and has the accuracy unless it stalls."""
