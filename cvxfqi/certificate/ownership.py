"""Which term takes up the mismatch of the slopes on each entry of W, and where none can."""

from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.proof import constraints, norms
from cvxfqi.proof.rounding import Indices, Interval

FREE = -1  # the owner of an entry on which the dual point has to cancel the mismatch


def get_slope_limits(term: norms.Term, d: int, objective: float) -> norms.Weights:
    """Return the size of slope, by row, that a term can take on any one entry; it may be 0."""
    match term:
        case norms.GroupNorm(rows=np.ndarray() as rows, starts=np.ndarray() as starts):
            limits, sizes = np.zeros(d), np.diff(starts, append=len(rows))
            limits[rows] = (np.ones(len(starts)) * np.ravel(term.weights)).repeat(sizes)
            return limits[:, None] + term.l1
        case norms.GroupNorm():
            return term.weights + term.l1
        case norms.ElasticNet():  # where the conjugate reaches the objective
            return term.l1 + 2 * np.sqrt(term.l2) * np.sqrt(objective)
    return getattr(term, "weights", 0.0)


def find_box_entries(
    box: constraints.Box, W: Array, slope: Interval, curvature: Array, active_only: bool
) -> Array:
    """Return where the box can take every slope in the interval at a small or finite cost."""
    G = slope.center
    corners = np.where(G > 0, box.upper, box.lower)
    # A coordinate step along G would end on the boundary, whatever the rounding error.
    is_active = ((corners - W) * np.sign(G) * curvature <= np.abs(G)) & (np.abs(G) > slope.radius)
    is_fixed = box.lower == box.upper
    return is_active | (is_fixed if active_only else np.isfinite(box.upper - box.lower))


def assign_owners(masks: Sequence[Array | bool], first: int, shape: tuple[int, int]) -> Indices:
    """Give each entry to term `first` if its mask allows, or else to any term whose mask does."""
    owners = np.full(shape, FREE)
    for index in [*range(len(masks)), first] if masks else []:
        owners[np.broadcast_to(masks[index], shape)] = index
    return owners
