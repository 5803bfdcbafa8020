"""Projection onto {u : |F (M u) + c| <= bound}, generating only the violated rows."""

from typing import NamedTuple

import daqp
import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.data.feature_sets import NO_ROWS, FeatureSet

ACTIVE_UPPER, ACTIVE_LOWER = 1, 3  # DAQP's flags for a warm start
ROW_TOLERANCE = 1e-11  # a smaller relative violation is rounding error, and well below any tol


class Projection(NamedTuple):
    """point - u = M' F[rows]' multipliers; `solved` is False if the rows admit no point."""

    u: Array
    rows: Array
    multipliers: Array
    solved: bool


def project_onto_bound(
    features: FeatureSet, bound: float, point: Array, M: Array, rows: Array = NO_ROWS
) -> Projection:
    """The u nearest to `point` for which w = M u meets the bound; `rows` are tried first."""
    d = len(point)
    u = point
    A, c = np.zeros((0, d)), np.zeros(0)
    new_rows = rows if len(rows) else features.find_violated_rows(M @ u, bound, 2 * d)
    rows, multipliers = NO_ROWS, np.zeros(0)
    for _ in range(200 * d + 1000):  # a safeguard: each round adds a row
        if not len(new_rows):
            break
        F, offsets = features.get_rows(new_rows)
        A, c = np.vstack([A, F @ M]), np.concatenate([c, offsets])
        rows = np.concatenate([rows, new_rows])
        multipliers = np.concatenate([multipliers, np.zeros(len(new_rows))])
        u, multipliers, solved = _project_onto_rows(point, A, c, bound, multipliers)
        if not solved:
            return Projection(u, rows, multipliers, False)
        new_rows = features.find_violated_rows(M @ u, bound * (1 + ROW_TOLERANCE), 2 * d)
        new_rows = np.array(sorted({*new_rows.tolist()} - {*rows.tolist()}), np.intp)
    active = multipliers != 0
    return Projection(u, rows[active], multipliers[active], True)


def _project_onto_rows(
    point: Array, A: Array, c: Array, bound: float, previous_multipliers: Array
) -> tuple[Array, Array, bool]:
    """The projection onto the given rows, in units in which DAQP's tolerances are relative."""
    norms = np.sqrt(np.einsum("ij,ij->i", A, A))
    norms[norms == 0] = 1
    upper, lower = (bound - c) / norms, (-bound - c) / norms
    scale = max(float(np.linalg.norm(point)), -upper.min(), lower.max()) or 1.0
    tolerance = max(16 * EPS, min(ROW_TOLERANCE / 10, ROW_TOLERANCE * bound / norms.max() / scale))
    flags = np.where(
        previous_multipliers > 0, ACTIVE_UPPER, np.where(previous_multipliers < 0, ACTIVE_LOWER, 0)
    )
    # On degenerate rows the tight tolerance makes DAQP cycle, so that call gets few iterations.
    for start, slack, effort in ((flags, tolerance, 10), (0 * flags, 1e3 * tolerance, 100)):
        # The slack keeps a bound of 0 from becoming equalities, which must be independent.
        u, _, status, info = daqp.solve(
            np.eye(len(point)),
            -point / scale,
            A / norms[:, None],
            upper / scale + slack,
            lower / scale - slack,
            start.astype(np.intc),
            primal_tol=slack,
            zero_tol=EPS,
            progress_tol=0.0,
            cycle_tol=100,
            iter_limit=effort * (len(point) + effort),
        )
        if status > 0:
            return u * scale, info["lam"] * scale / norms, True
    return point, np.zeros(len(A)), False
