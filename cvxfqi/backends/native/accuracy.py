"""The error in the optimality conditions that keeps the duality gap within its tolerance."""

import math
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array

GRADIENT_ROUNDING = 1e-15  # the rounding error of Z_j'theta, relative to ||Z_j|| ||z||
# A norm's gap is the penalty times the relative error of the gradient, once for the rescaling of
# the dual point and once for the primal point; the rest is left for rounding errors.
RELATIVE_FRACTION = 0.4
RIDGE_FRACTION = 1e-2  # less than the gap needs, so that the coefficients get two more digits
UNPENALISED_FRACTION = 0.1  # an unpenalised entry's gap depends on an unknown condition number


class Accuracy(NamedTuple):
    """Entry (t, j) of Z'theta may be off by

    relative * (the weight of the norms on row j) + absolute * scales[t],

    plus (per_norm * scales[t] + rounding[t]) * ||Z_j|| if row j is unpenalised.
    """

    relative: float
    absolute: float
    per_norm: float
    scales: Array  # the root of each task's loss
    rounding: Array  # per unit of ||Z_j||: the error that no method can remove
    looseness: float = 1.0  # the factor by which these errors exceed the final ones

    def scale(self, factor: float) -> Accuracy:
        """The accuracy that allows `factor` times the errors."""
        scaled = factor * self.relative, factor * self.absolute, factor * self.per_norm
        return Accuracy(*scaled, self.scales, self.rounding, factor * self.looseness)


def compute_accuracy(
    tol: float, ridge: float, losses: Array, rounding: Array, entry_count: int
) -> Accuracy:
    """The accuracy for a relative gap `tol`, given each task's loss and number of free entries.

    With a ridge term, an error e in one entry of the gradient adds only e^2 / ridge to the gap.
    """
    share = 1 / math.sqrt(max(entry_count, 1))
    absolute, per_norm = RIDGE_FRACTION * math.sqrt(tol * ridge), UNPENALISED_FRACTION * tol
    return Accuracy(
        RELATIVE_FRACTION * tol, share * absolute, share * per_norm, np.sqrt(losses), rounding
    )
