"""The regularisers of Theorems 1 to 3."""

import math

from cvxfqi.errors import InputError


def theorem_lam(
    family: str,
    n: int,
    d: int,
    tasks: int,
    q_max: float,
    L: float = 1.0,
    delta: float | None = None,
) -> float:
    """The theorem's lam, converted to the summed loss (`scale="sum"`).

    Each of T tasks has n samples of each action, and d features with ||phi(x)||_2 <= L.

        "lasso"        n    * delta q_max sqrt(log d / n),                          delta > 8
        "group_lasso"  n T  * L q_max sqrt((1 + (log d)^(3/2 + delta) / sqrt T) / (n T)), delta > 0
        "trace_norm"   2 n T * 2 L q_max sqrt((d + T) / n)

    The first factor undoes the averaging of the theorem's loss. delta defaults to 0.01 above its
    limit. These are worst-case values, and usually exceed lam_max.
    """
    min_delta = 8 if family == "lasso" else 0
    delta = min_delta + 0.01 if delta is None else delta
    if not (min(n, d, tasks) >= 1 and q_max >= 0 and L >= 0 and delta > min_delta):
        raise InputError(f"need n, d, tasks >= 1, q_max, L >= 0 and delta > {min_delta}")
    N = n * tasks
    if family == "lasso":
        return n * delta * q_max * math.sqrt(math.log(d) / n)
    if family == "group_lasso":
        return N * L * q_max * math.sqrt((1 + math.log(d) ** (1.5 + delta) / math.sqrt(tasks)) / N)
    if family == "trace_norm":
        return 2 * N * 2 * L * q_max * math.sqrt((d + tasks) / n)
    raise InputError(f"family is 'lasso', 'group_lasso' or 'trace_norm', not {family!r}")
