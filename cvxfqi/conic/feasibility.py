"""Detecting a functional bound that no point meets, by a linear program with row generation."""

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.data.feature_sets import FeatureSet
from cvxfqi.errors import InfeasibleError
from cvxfqi.proof.rank import bound_rank

MAX_ROUNDS_PER_FEATURE = 100
# The least bound must exceed the given one by this fraction of the offsets: more than rounding.
INFEASIBILITY_MARGIN = 1e-9
NULL_TOLERANCE = 64 * EPS  # on F'mu, relative to |F|'|mu|
RANK_TOLERANCE = 1e-14  # rows that are dependent to a few dozen rounding errors count as dependent


def check_bound_feasibility(features: FeatureSet, bound: float) -> None:
    """Raise InfeasibleError if multipliers with F'mu = 0 show that no w meets the bound."""
    from scipy.optimize import linprog

    rows, d = features.span.rows, features.d
    column_scales = np.where(features.span.column_scales > 0, features.span.column_scales, 1)
    for _ in range(MAX_ROUNDS_PER_FEATURE * d if features.has_offset else 0):
        F, c = features.get_rows(rows)
        offset_scale = np.abs(c).max() or 1.0
        # The least bound: minimise t subject to |F w + c| <= t.
        A = np.hstack([np.vstack([F, -F]) / column_scales, -np.ones((2 * len(F), 1))])
        limits = np.concatenate([-c, c]) / offset_scale
        result = linprog(np.eye(d + 1)[-1], A, limits, bounds=(None, None))
        if not result.success:
            return
        upper, lower = np.split(-result.ineqlin.marginals, 2)
        mu = _refine_multipliers(upper - lower, F / column_scales)
        is_null = (np.abs(mu @ F) <= NULL_TOLERANCE * (np.abs(mu) @ np.abs(F))).all()
        if (
            is_null
            and c @ mu > (bound + INFEASIBILITY_MARGIN * offset_scale) * np.abs(mu).sum() > 0
        ):
            raise InfeasibleError(
                _describe_infeasibility(F[mu != 0], c @ mu / np.abs(mu).sum(), bound)
            )
        w = result.x[:-1] * offset_scale / column_scales
        violated = features.find_violated_rows(w, bound, 2 * d)
        if np.isin(violated, rows).all():
            return
        rows = np.union1d(rows, violated)


def _describe_infeasibility(F: Array, least: float, bound: float) -> str:
    """State the claim that the rows F prove; it is weaker if they are not exactly dependent."""
    message = f"no coefficients meet the bound {bound:g}: with this offset, "
    message += f"max |F w + c| is at least {least:.10g}"
    if len(F) > F.shape[1] or ((rank := bound_rank(F, len(F) - 1)) is not None and rank < len(F)):
        return message
    size = (least - bound) / (2 * NULL_TOLERANCE)
    return f"{message}, unless |F| |w| exceeds {size:.0e}, where the rounding errors in F decide"


def _refine_multipliers(mu: Array, F: Array) -> Array:
    """Reduce F'mu from the LP solver's tolerance to rounding error, keeping the support of mu."""
    support = mu != 0
    for _ in range(2):
        mu[support] -= (
            F[support] @ np.linalg.lstsq(F[support], mu[support], rcond=RANK_TOLERANCE)[0]
        )
    return mu
