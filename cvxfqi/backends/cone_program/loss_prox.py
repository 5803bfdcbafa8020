"""The squared loss in scaled variables, as dense matrices, and its prox."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.weighted_data import WeightedData


def count_loss_entries(data: WeightedData) -> int:
    """The number of entries of the matrices that a ScaledLoss stores."""
    d = data.shape[0]
    return len(data.distinct_designs) * min(max(data.sample_counts), d) * d


class ScaledLoss:
    """||z - Z diag(row_scales) V||^2 / target_scale^2, for V flattened task by task.

    Arrays have a first axis over the distinct designs, and a second over the tasks of each.
    """

    def __init__(self, data: WeightedData, row_scales: Array, target_scale: float) -> None:
        self.row_scales, self.target_scale = row_scales, target_scale
        designs, d, factors = data.distinct_designs, data.shape[0], row_scales / target_scale
        self.shape = len(designs), data.shape[1] // len(designs), d
        self.is_tall = max(data.sample_counts) >= d
        if self.is_tall:
            self.gram = np.array([Z.gram for Z in designs]) * np.outer(factors, factors)
        else:
            self.designs = np.zeros((len(designs), max(data.sample_counts), d))
            for padded, Z in zip(self.designs, designs, strict=True):
                padded[: Z.shape[0]] = Z.to_dense() * factors
            self.gram = self.designs @ self.designs.mT
        self.rho, self.inverse = 0.0, self.gram

    def set_targets(self, data: WeightedData) -> None:
        """Use the targets of `data`, which has the same designs."""
        factors = self.row_scales / self.target_scale**2
        self.correlations = (data.correlations.T * factors).reshape(self.shape)

    def compute_hessians(self) -> Array:
        """The (d, d) Hessian for each task."""
        gram = self.gram if self.is_tall else self.designs.mT @ self.designs
        return (2 * gram).repeat(self.shape[1], axis=0)

    def prox(self, v: Array, rho: float) -> Array:
        """argmin over w of loss(w) + rho ||w - v||^2 / 2."""
        if rho != self.rho:
            identity = np.eye(self.gram.shape[1])
            self.rho, self.inverse = rho, np.linalg.inv(self.gram + rho / 2 * identity)
        point = v.reshape(self.shape) + self.correlations * (2 / rho)
        if self.is_tall:
            return (point @ self.inverse).ravel() * (rho / 2)
        return (point - point @ self.designs.mT @ self.inverse @ self.designs).ravel()
