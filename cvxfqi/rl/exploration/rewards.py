"""Learning a layer's rewards, apart from its transitions."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.rl.exploration.design import Design


class RewardEstimate:
    """Ridge regression in whitened coordinates, where the ridge I is the design matrix.

    Rewards are noisy, so every visit counts, and the exploration noise acts in all directions.
    """

    def __init__(self, design: Design) -> None:
        self.whiten = design.whiten
        self.covariance = np.eye(design.rank)
        self.moment = np.zeros(design.rank)

    def add(self, feature: Array, reward: float) -> None:
        row = self.whiten @ feature
        self.covariance += np.outer(row, row)
        self.moment += reward * row

    def draw(self, sigma: float, rng: np.random.Generator) -> Array:
        """A draw from N(S^-1 sum phi r, sigma^2 S^-1), where S = I + sum phi phi'."""
        noise = np.linalg.cholesky(self.covariance) @ rng.standard_normal(len(self.moment))
        return np.linalg.solve(self.covariance, self.moment + sigma * noise) @ self.whiten
