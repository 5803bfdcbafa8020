"""The likely magnitudes of the coefficients, by which solvers and certificates scale W."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.linear_algebra import divide_where_positive
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.penalties.sums import Terms, estimate_sum_bounds


def estimate_coefficient_scales(
    data: WeightedData,
    terms: Terms,
    target_scale: float | None = None,
    objective_scale: float | None = None,
) -> Array:
    """A likely magnitude for each row of W: enough to fit the targets, if the terms allow it.

    `target_scale` is the norm of the targets; by default that of `data`, or 1 if that is 0.
    `objective_scale` limits the terms' values, and is by default its square.
    """
    target_scale = (data.target_norm or 1.0) if target_scale is None else target_scale
    norms = data.column_norms().max(axis=1)
    scales = divide_where_positive(target_scale, norms, np.inf)
    scales = np.minimum(
        scales, estimate_sum_bounds(terms, objective_scale or target_scale**2, data.shape)
    )
    known = np.isfinite(scales) & (scales > 0)
    return np.where(known, scales, np.exp(np.log(scales[known]).mean()) if known.any() else 1.0)
