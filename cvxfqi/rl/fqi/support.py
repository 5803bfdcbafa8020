"""Which actions the data supports in a state. Only those enter the targets and the policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cvxfqi.arrays import Array
from cvxfqi.data.design import densify
from cvxfqi.rl.fqi.transitions import Matrix


@dataclass(frozen=True, eq=False)
class Support:
    """How many samples of each action meet each condition on the features.

    A state meets these conditions:

    - Feature j is active, that is, it differs from `baselines[j]`. The baseline is 0, or the lower
      value of a feature with two nonzero values, such as a standardised indicator.
    - Indicator j is inactive. An indicator is a feature with at most two values in the data.
    - A given number of indicators is active, if that number has at most two values in the data.
      This detects a category that an encoder dropped or does not know.

    The support of an action in a state is its least sample count over the state's conditions.
    """

    min_samples: int
    pools_tasks: bool  # whether the samples of all tasks count for each task
    baselines: Array  # (d,)
    is_indicator: Array  # (d,)
    indicator_totals: Array  # the numbers of active indicators in the data; empty if over two
    sample_counts: Array  # (actions, T)
    active_counts: Array  # (actions, d, T)
    total_counts: Array  # (actions, len(indicator_totals), T)

    @classmethod
    def from_designs(
        cls,
        designs: Sequence[Mapping[int, Matrix]],
        action_count: int,
        min_samples: int,
        pools_tasks: bool,
    ) -> Support:
        """Count the conditions in `designs[t][a]`, the features of action a's samples in task t."""
        matrices = {(a, t): X for t, task in enumerate(designs) for a, X in task.items()}
        baselines, is_indicator = _find_indicators(list(matrices.values()))
        totals = {key: _count_active(X, baselines, is_indicator) for key, X in matrices.items()}
        distinct_totals = np.unique(np.concatenate(list(totals.values())))
        if len(distinct_totals) > 2 or not is_indicator.any():
            distinct_totals = distinct_totals[:0]
        T = len(designs)
        sample_counts = np.zeros((action_count, T), int)
        active_counts = np.zeros((action_count, len(baselines), T), int)
        total_counts = np.zeros((action_count, len(distinct_totals), T), int)
        for (a, t), X in matrices.items():
            sample_counts[a, t] = X.shape[0]
            active_counts[a, :, t] = X.shape[0] - _count_equal(X, baselines)
            total_counts[a, :, t] = (totals[a, t][:, None] == distinct_totals).sum(axis=0)
        counts = sample_counts, active_counts, total_counts
        return cls(min_samples, pools_tasks, baselines, is_indicator, distinct_totals, *counts)

    def count_samples(self, features: Matrix, t: int) -> Array:
        """The support (m, actions) of each action at m states of task t, up to `min_samples`."""
        sample_counts, active_counts, total_counts = (
            counts.sum(axis=-1) if self.pools_tasks else counts[..., t]
            for counts in (self.sample_counts, self.active_counts, self.total_counts)
        )
        limits = np.minimum(sample_counts, self.min_samples)
        support = np.tile(limits, (features.shape[0], 1))
        # Only rare conditions can lower it, so well-covered features cost nothing.
        if (columns := (active_counts < limits[:, None]).any(axis=0)).any():
            active = _mark_active(features[:, columns], self.baselines[columns])
            rows = np.flatnonzero(np.diff(active.indptr))
            counts = active_counts.T[columns][active.indices]
            least_active = np.minimum.reduceat(counts, active.indptr[rows])
            support[rows] = np.minimum(support[rows], least_active)

        inactive_counts = sample_counts[:, None] - active_counts
        is_rarely_inactive = self.is_indicator & (inactive_counts < limits[:, None])
        for a in np.flatnonzero(is_rarely_inactive.any(axis=1)):
            columns = is_rarely_inactive[a]
            is_active = densify(features[:, columns]) != self.baselines[columns]
            counts = np.where(is_active, limits[a], inactive_counts[a, columns])
            support[:, a] = np.minimum(support[:, a], counts.min(axis=1))

        if self.indicator_totals.size:
            totals = _count_active(features, self.baselines, self.is_indicator)
            has_total = totals[:, None] == self.indicator_totals
            support = np.minimum(support, has_total @ total_counts.T)
        return support


@dataclass(frozen=True)
class Coverage:
    """How much of the problem the training data covers. Each field is a fraction from 0 to 1."""

    eligible_pairs: float  # of the pairs of a logged state and an allowed action
    undersampled_states: float  # logged states in which no action has `min_samples` samples
    unsupported_next_states: float  # logged next states in which no action is eligible

    def __str__(self) -> str:
        parts = []
        if self.eligible_pairs < 1:
            parts.append(
                f"{100 * self.eligible_pairs:.3g}% of the logged states' actions are eligible"
            )
        if self.undersampled_states:
            percent = 100 * self.undersampled_states
            parts.append(f"{percent:.3g}% of the logged states have no action with min_samples")
        if self.unsupported_next_states:
            percent = 100 * self.unsupported_next_states
            parts.append(f"{percent:.3g}% of the next states have no eligible action")
        return f"Coverage: {'; '.join(parts) or 'complete'}."


def find_eligible(support: Array, allowed: Array) -> Array:
    """The mask (m, actions) of the `allowed` actions with the largest `support`, if it is not 0.

    Support is counted up to `min_samples`, so all actions that reach `min_samples` are eligible.
    """
    support = support * allowed
    return support >= support.max(axis=1, keepdims=True, initial=1)


def _find_indicators(designs: list[Matrix]) -> tuple[Array, Array]:
    """The baseline of each feature, and whether the feature has at most two values."""
    lows = np.min([densify(X.min(axis=0)) for X in designs], axis=0)
    highs = np.max([densify(X.max(axis=0)) for X in designs], axis=0)
    counts = [_count_equal(X, lows) + _count_equal(X, highs) for X in designs]
    is_indicator = np.sum(counts, axis=0) >= sum(X.shape[0] for X in designs)
    return np.where(is_indicator & (lows < highs) & (highs != 0), lows, 0.0), is_indicator


def _count_equal(features: Matrix, values: Array) -> Array:
    """For each column j, the number of rows of `features` that equal `values[j]`."""
    if isinstance(features, np.ndarray):
        return np.count_nonzero(features == values, axis=0)
    (n, d), columns = features.shape, features.indices
    stored_counts = np.bincount(columns[features.data == values[columns]], minlength=d)
    return stored_counts + (values == 0) * (n - np.bincount(columns, minlength=d))


def _count_active(features: Matrix, baselines: Array, columns: Array) -> Array:
    """For each row of `features`, how many of the masked `columns` differ from `baselines`."""
    if not columns.all():
        features, baselines = features[:, columns], baselines[columns]
    if isinstance(features, np.ndarray):
        return np.count_nonzero(features != baselines, axis=1)
    return _mark_active(features, baselines).sum(axis=1)


def _mark_active(features: Matrix, baselines: Array) -> sparse.csr_array:
    """The sparse mask of `features != baselines`."""
    if isinstance(features, np.ndarray):
        return sparse.csr_array(features != baselines)
    if not baselines.any():
        return features != 0
    ones = sparse.csr_array(np.ones((features.shape[0], 1)))
    return features != ones @ sparse.csr_array(baselines[None])
