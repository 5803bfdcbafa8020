"""The prox of the squared loss as an explicit affine map, for a method that applies it often.

With A = Z diag(1 / scales), it maps v to argmin ||z - A x||^2 + ||x - v||^2, which is

    (I + A'A)^-1 (v + A'z)    or    v + B'(R^-T z - B v),    for B = R^-T A and R'R = I + A A'.
"""

from enum import Enum, auto

import numpy as np
from scipy.linalg.lapack import dtrtri

from cvxfqi.arrays import Array
from cvxfqi.backends.native.normal_equations import factorize_shifted
from cvxfqi.data.design import Design
from cvxfqi.data.weighted_data import WeightedData


class Form(Enum):
    """What is stored: the diagonal of each inverse, each inverse, or each B."""

    DIAGONAL = auto()
    SQUARE = auto()
    LOW_RANK = auto()


class LossProx:
    """The prox is `apply_maps(V) + compute_offsets(data)`, for matrices with a row per task."""

    def __init__(self, data: WeightedData, scales: Array) -> None:
        designs, d, n = data.distinct_designs, len(scales), max(data.sample_counts)
        self.scales, self.form = scales, choose_form(data)
        self.whitenings: list[Array] = []
        if self.form == Form.DIAGONAL:
            self.maps = 1 / (1 + (data.column_norms().T / scales) ** 2)
            return
        self.maps = np.zeros((len(designs), d if self.form == Form.SQUARE else n, d))
        products = np.outer(scales, scales) if self.form == Form.SQUARE else None
        for Z, out in zip(designs, self.maps, strict=True):
            if products is not None:
                inverse = _invert_factor(Z.gram / products)
                np.matmul(inverse, inverse.T, out=out)
            else:  # a shorter task is padded with zeros
                A = Z.to_dense() / scales
                self.whitenings.append(_invert_factor(A @ A.T))
                np.matmul(self.whitenings[-1].T, A, out=out[: len(A)])

    def apply_maps(self, V: Array) -> Array:
        """Apply the linear part; one matrix product serves all tasks."""
        if self.form == Form.DIAGONAL:
            return self.maps * V
        batches = V.reshape(len(self.maps), -1, V.shape[1])
        if self.form == Form.SQUARE:
            return (batches @ self.maps).reshape(V.shape)
        return V - (batches @ self.maps.mT @ self.maps).reshape(V.shape)

    def compute_offsets(self, data: WeightedData) -> Array:
        """Return the image of 0 for the targets of `data`."""
        if self.form != Form.LOW_RANK:
            return self.apply_maps(data.correlations.T / self.scales)
        if data.is_shared:
            return data.target.reshape(data.shape[1], -1) @ self.whitenings[0] @ self.maps[0]
        tasks = zip(data.targets, self.whitenings, self.maps, strict=True)
        return np.array([z @ whitening @ B[: len(z)] for z, whitening, B in tasks])


def choose_form(data: WeightedData) -> Form:
    """Return the form of the map that is fastest to apply."""
    if all(map(_has_diagonal_gram, data.distinct_designs)):
        return Form.DIAGONAL
    return Form.SQUARE if data.shape[0] <= 2 * max(data.sample_counts) else Form.LOW_RANK


def _has_diagonal_gram(Z: Design) -> bool:
    """Return whether Z is sparse with at most one entry per row, as indicator features are."""
    if not Z.is_sparse or Z.intercept_basis is not None:
        return False
    return bool(np.bincount(Z.sparse_X.indices).max(initial=0) < 2)


def _invert_factor(gram: Array) -> Array:
    """Return R^-1 for R'R = I + gram."""
    return dtrtri(factorize_shifted(gram, 1.0), overwrite_c=True)[0]
