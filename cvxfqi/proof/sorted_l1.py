"""The sorted l1 norm as a term on the closed list."""

from dataclasses import dataclass

import numpy as np

from cvxfqi.proof.norms import Coefficients, Minorant, Term, bound_pairing, enclose_sum
from cvxfqi.proof.rounding import Array, Interval, gamma


@dataclass(frozen=True)
class SortedL1Norm(Term):
    """sum_j rank_weights_j (the j-th largest |w|) for each column w; the weights do not increase.

    The dual norm is the largest ratio of the sum of the k largest |G| to the sum of k weights.
    """

    rank_weights: Array  # (d, 1)

    @property
    def weights(self) -> float:
        """The largest slope that any one entry can take, as for the other norms."""
        return float(self.rank_weights[0, 0])

    def enclose_value(self, point: Coefficients) -> Interval:
        return enclose_sum(self.rank_weights * np.sort(np.abs(point.W), axis=0)[::-1], 1)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        sizes = np.sort(np.abs(slope.center) + slope.radius, axis=0)[::-1]
        ratios = sizes.cumsum(axis=0) / self.rank_weights.cumsum(axis=0)
        # Each of the two sums has at most d roundings, and the quotients have three more.
        limit = (1 - gamma(2 * len(sizes) + 4)) / ratios.max(axis=0)
        return Minorant(limit, bound_pairing(slope, point.W, point.support))
