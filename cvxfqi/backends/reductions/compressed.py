"""The squared loss on some rows of W, as small dense matrices. Reductions build on this."""

from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.factor import Factor
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace


class CompressedData:
    """||z_t - Z_t[:, rows] v||^2 = ||targets[t] - designs[t] v||^2 + a constant.

    A tall task is replaced by a factor of its Gram matrix, so no design has more rows than columns.
    """

    def __init__(
        self,
        data: WeightedData,
        workspace: Workspace,
        rows: Array,
        tasks: Sequence[int] | None = None,
    ) -> None:
        self.data, self.rows = data, rows
        self.tasks = range(data.shape[1]) if tasks is None else tasks
        self.factors: list[Factor | None] = []
        self.designs: list[Array] = []
        for t in self.tasks:
            Z = data.designs[t]
            factor = workspace.get_factor(Z, rows, "compressed") if Z.shape[0] > len(rows) else None
            self.factors.append(factor)
            if data.is_shared and self.designs:
                self.designs.append(self.designs[0])
            else:
                self.designs.append(factor.compute_reduced_design() if factor else Z.to_dense(rows))
        self.full_targets = [data.target[data.slices[t]] for t in self.tasks]
        pairs = zip(self.factors, self.full_targets, strict=True)
        self.targets = [factor.compute_coordinates(z) if factor else z for factor, z in pairs]

    def lift_residuals(self, residuals: Sequence[Array]) -> Array:
        """The residuals of the original data, from each task's compressed residuals."""
        tasks = zip(self.factors, self.full_targets, self.targets, residuals, strict=True)
        return np.concatenate(
            [z + U.expand_coordinates(r - target) if U else r for U, z, target, r in tasks]
        )
