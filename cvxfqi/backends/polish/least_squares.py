"""Least squares without a penalty, by the factorization that its certificate needs anyway."""

import functools
from collections.abc import Callable

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.bases import Bases
from cvxfqi.certificate.subspaces import get_sample_bases
from cvxfqi.certificate.translation import translate_problem
from cvxfqi.data.design import Design
from cvxfqi.data.linear_algebra import compute_svd, divide_where_positive
from cvxfqi.data.workspace import Workspace
from cvxfqi.problem.regression import Regression
from cvxfqi.proof.elimination import MIN_SPARSE_SIZE

MIN_NULL_NORM = 1e-8  # a null vector with less of its norm left after centring is a constant column


def solve_least_squares(problem: Regression, workspace: Workspace, target: Array) -> Array:
    """Return the W that minimises ||target - Z W||, and is smallest once columns have unit norm.

    A sparse design with very many dependent columns may get another minimiser.
    """
    data = problem.loss
    targets = (
        [target.reshape(data.shape[1], -1).T] if data.is_shared else data.split_by_task(target)
    )
    blocks = []
    for t, (design, z) in enumerate(zip(data.distinct_designs, targets, strict=True)):
        build = functools.partial(_build_solver, problem, workspace, t)
        solve = workspace.get_cached(("least squares", design), None, build)
        blocks.append(solve(z.reshape(len(z), -1)))
    return np.hstack(blocks)


def _build_solver(problem: Regression, workspace: Workspace, task: int) -> Callable[[Array], Array]:
    design, columns = problem.loss.designs[task], np.arange(problem.shape[0])
    is_large_sparse = design.is_sparse and len(columns) > MIN_SPARSE_SIZE
    if is_large_sparse or design.shape[0] > len(columns):
        samples = translate_problem(problem, np.zeros(problem.shape), workspace).samples
        bases = get_sample_bases(workspace, samples, task, columns, "free")
        if is_large_sparse or not bases.numerical.directions.size:
            return BasisSolver(design, bases).solve
    # An SVD keeps more digits of an ill-conditioned design, and a wide one needs no basis.
    return workspace.get_factor(design, columns, "free").solve_least_squares


class BasisSolver:
    """Fits the independent columns, and removes the fit's part in the null space."""

    def __init__(self, design: Design, bases: Bases) -> None:
        self.design, self.basis, norms = design, bases.numerical, design.norms[:, None]
        self.inverse_norms = divide_where_positive(1, norms, 0)
        self.null_basis = np.zeros((len(norms), 0))  # orthonormal, for columns of unit norm
        if bases.has_all_dependencies and bases.dependencies.size:
            U, s, _ = compute_svd(bases.dependencies[: len(norms)] * norms)
            self.null_basis = U[:, s > MIN_NULL_NORM]

    def solve(self, targets: Array) -> Array:
        """Return the coefficients for a matrix of targets, refined once."""
        W = self._fit(targets)
        return W + self._fit(targets - self.design.multiply(W))

    def _fit(self, targets: Array) -> Array:
        coefficients = self.basis.expand(self.basis.fit(targets))[: self.design.shape[1]]
        scaled = coefficients * self.design.norms[:, None]
        return (scaled - self.null_basis @ (self.null_basis.T @ scaled)) * self.inverse_norms
