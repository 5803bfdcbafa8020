"""Anderson acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg.lapack import dposv

from cvxfqi.arrays import Array

MEMORY = 8  # images that are combined
MAX_GROWTH = 4  # of the squared residual over its least value; more shows a failed extrapolation
REGULARISATION = 1e-10  # relative; successive residuals become nearly dependent


class Anderson:
    """Combines the last images of a fixed-point map so that their combined residual is least."""

    def __init__(self, size: int) -> None:
        self.images, self.residuals = np.empty((2, MEMORY, size))
        self.gram = np.zeros((MEMORY, MEMORY))
        self.count, self.least_square, self.last_image = 0, np.inf, np.zeros(0)

    def extrapolate(self, image: Array, residual: Array) -> Array:
        """The next point, given the image of the last one and its fixed-point residual."""
        index, square = self.count % MEMORY, float(np.vdot(residual, residual))
        if square > MAX_GROWTH * self.least_square:  # restart from the last unaccelerated step
            self.count, self.least_square = 0, np.inf
            return self.last_image
        self.count += 1
        self.least_square, self.last_image = min(square, self.least_square), image
        k = min(self.count, MEMORY)
        self.images[index], self.residuals[index] = image.ravel(), residual.ravel()
        products = self.residuals[:k] @ self.residuals[index]
        products[index] *= 1 + REGULARISATION
        self.gram[index, :k] = self.gram[:k, index] = products
        _, weights, failed = dposv(self.gram[:k, :k], np.ones(k))
        if failed:
            self.count = 0
            return image
        return (weights / weights.sum() @ self.images[:k]).reshape(image.shape)
