"""Penalties that are separable in other variables V, with W = A V, on the design X A.

The total variation is an l1 norm of the differences of W's rows. The norm of overlapping groups
is a group norm of a copy of each row for each of its groups.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.native.coordinate import CoordinateSolver
from cvxfqi.backends.native.engine import Engine
from cvxfqi.backends.native.separable import build_separable
from cvxfqi.data.matrices import Matrix
from cvxfqi.data.tasks import TargetsLike
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.problem.regression import Regression


class Differences:
    """V[0] = W[0], which is unpenalised, and V[j] = W[j] - W[j - 1]. X must be dense."""

    def __init__(self, d: int) -> None:
        self.penalty = L1Norm(np.minimum(np.arange(d), 1.0))

    def transform_design(self, X: Matrix) -> Matrix:
        """X A."""
        transformed = np.empty_like(X)
        np.cumsum(X[:, ::-1], axis=1, out=transformed[:, ::-1])
        return transformed

    def reduce(self, W: Array) -> Array:
        """The V of W."""
        return np.diff(W, axis=0, prepend=0)

    def lift(self, V: Array) -> Array:
        """A V."""
        return V.cumsum(axis=0)


class Copies:
    """V has the rows of each group in turn, and W is their sum."""

    def __init__(self, norm: OverlappingGroupNorm) -> None:
        self.norm, self.penalty = norm, norm.stacked

    def transform_design(self, X: Matrix) -> Matrix:
        """X A."""
        return X[:, self.norm.rows]

    def reduce(self, W: Array) -> Array:
        """The V of least norm for W."""
        rows = self.norm.rows
        if not W.any():
            return W[rows]
        scales = self.norm.find_group_scales(W).repeat(np.diff(self.norm.starts))
        totals = np.bincount(rows, scales)[rows]
        return W[rows] * (scales / np.where(totals > 0, totals, 1))[:, None]

    def lift(self, V: Array) -> Array:
        """A V."""
        return np.array([np.bincount(self.norm.rows, v) for v in V.T]).T


def has_latent_form(problem: Regression) -> bool:
    """Whether `LatentSolver` takes the problem's penalty."""
    types = [type(penalty) for _, penalty in problem.terms]
    is_dense = not problem.loss.designs[0].is_sparse
    return types == [OverlappingGroupNorm] or (types == [FusedLasso] and is_dense)


class LatentSolver:
    """Runs the engine on the problem in V, which has the same predictions and dual points."""

    def __init__(self, problem: Regression, workspace: Workspace) -> None:
        norm, tasks = problem.single_penalty, problem.tasks
        self.variables = (
            Copies(norm)
            if isinstance(norm, OverlappingGroupNorm)
            else Differences(problem.shape[0])
        )
        designs = tasks.X if tasks.layout == "tasks" else tasks.X[:1]
        X = [self.variables.transform_design(design) for design in designs]
        weights: TargetsLike | None = None
        if (vectors := tasks.sample_weight) is not None:
            weights = vectors[0] if problem.loss.is_shared else _arrange(problem, vectors)
        self.data, self.latent = (
            problem.loss,
            Regression(
                X if tasks.layout == "tasks" else X[0],
                _arrange(problem, tasks.y),
                self.variables.penalty,
                intercept=problem.intercept,
                scale=problem.scale,
                sample_weight=weights,
                loss=problem.loss_function,
            ),
        )
        self.engine = Engine(
            self.latent, workspace, build_separable, CoordinateSolver(workspace.in_sequence)
        )

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Yield the engine's attempts."""
        y = None if problem.loss is self.data else _arrange(problem, problem.tasks.y)
        self.data, self.latent = problem.loss, self.latent.replace(y, problem.terms[0].weight)
        for attempt in self.engine.generate_attempts(self.latent, self.variables.reduce(W), tol):
            assert attempt.W is not None
            yield attempt._replace(W=self.variables.lift(attempt.W))


def _arrange(problem: Regression, vectors: Sequence[Array]) -> TargetsLike:
    """A vector per task, laid out like the problem's y."""
    layout = problem.tasks.layout
    if layout == "tasks":
        return list(vectors)
    return vectors[0] if layout == "single" else np.column_stack(vectors)
