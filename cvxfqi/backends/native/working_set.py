"""Which blocks of features the engine works on. A block is a group, or else one feature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.native.columns import (
    MAX_GRAM_ENTRIES,
    Columns,
    CompleteGram,
    DenseColumns,
    SparseColumns,
)
from cvxfqi.backends.native.compiled import run_kernel
from cvxfqi.backends.native.kernels.scores import summarise_scores
from cvxfqi.data.weighted_data import WeightedData

# All constants are empirical, and affect only speed.
ROUND_OVERHEAD_ENTRIES = 300_000  # a pass over so many entries takes as long as a round's calls
MIN_ADDED_COUNT, MIN_SPARE_COUNT, MIN_SEQUENCE_SPARE_COUNT = 20, 8, 16
CROWDED_FRACTION = 0.85  # a working set whose support is larger than this grows faster
MIN_DROPPED_FRACTION = 0.25  # dropping fewer blocks saves less time than moving the rest takes
LAST_ROUND_FRACTION = 0.6  # violators per nonzero block; with fewer, the solve is nearly over
PASS_COST = 3  # multiplications in a Gram matrix that are worth one entry of a pass over X
# Complete Gram matrices are formed up to these sides: in a sequence; per task for one solve; and
# for one solve on a tall design in which a large fraction of the features would leave 0.
MAX_SEQUENCE_GRAM_SIDE, MAX_SINGLE_USE_GRAM_SIDE, MAX_DENSE_GRAM_SIDE = 1000, 110, 400
MIN_ASPECT_RATIO, MIN_VIOLATED_FRACTION = 4, 0.8


def should_use_complete_gram(
    data: WeightedData, in_sequence: bool, find_violated_fraction: Callable[[], float]
) -> bool:
    """Whether Gram matrices of all features save more time than they take to form."""
    (d, task_count), designs = data.shape, data.distinct_designs
    entry_count, gram_entry_count = sum(Z.X.size for Z in designs), len(designs) * d * d
    if d > MAX_SEQUENCE_GRAM_SIDE or gram_entry_count > min(entry_count, MAX_GRAM_ENTRIES):
        return False
    if in_sequence or d <= MAX_SINGLE_USE_GRAM_SIDE * task_count / len(designs):
        return True
    is_tall = d <= MAX_DENSE_GRAM_SIDE and entry_count >= MIN_ASPECT_RATIO * gram_entry_count
    return is_tall and find_violated_fraction() > MIN_VIOLATED_FRACTION


class Scores(NamedTuple):
    """Each block's score, which is infinite on the support, and the rest of `summarise_scores`."""

    values: Array
    largest: float
    support_count: int
    missing_count: int
    violator_count: int


class WorkingSet:
    """One set of blocks for all tasks, or a set for each task; all sets have the same size."""

    def __init__(
        self, data: WeightedData, labels: Array | None, set_count: int, is_complete: bool
    ) -> None:
        self.d, self.sample_count = data.shape[0], max(data.sample_counts)
        self.block_sizes = self.features_by_block = self.block_starts = None
        if labels is not None:
            self.block_sizes = np.bincount(labels)
            self.features_by_block = np.argsort(labels, kind="stable")
            self.block_starts = self.block_sizes.cumsum() - self.block_sizes
        block_count = self.d if self.block_sizes is None else len(self.block_sizes)
        self.set_indices = np.arange(set_count)[:, None]
        self.blocks = np.zeros((set_count, 0), np.intp)
        self.is_selected = np.zeros((set_count, block_count), bool)
        column_type = SparseColumns if data.designs[0].is_sparse else DenseColumns
        self.columns: Columns = (CompleteGram if is_complete else column_type)(data, set_count)
        if is_complete:
            self._append(np.arange(block_count)[None])

    @property
    def is_complete(self) -> bool:
        """Whether every feature is selected."""
        return len(self.columns) == self.d

    def summarise(self, values: Array, is_support: Array) -> Scores:
        """The scores from `score_blocks`, counted against this working set."""
        counts = run_kernel(summarise_scores, values.size, values, is_support, self.is_selected)
        return Scores(values, *counts)

    def update(self, summary: Scores, may_drop: bool, in_sequence: bool, is_sparse: bool) -> float:
        """Add the support and the highest scores, and return the highest score that is left out.

        The scores are overwritten. In a sequence, more spare blocks let the next solves reuse the
        working set. `is_sparse` is as in `EnginePenalty`.
        """
        scores, _, support_count, missing_count, violator_count = summary
        size, block_count = self.blocks.shape[1], scores.shape[1]
        takes_all_violators = not is_sparse and self.d <= 2 * self.sample_count
        is_crowded = support_count > CROWDED_FRACTION * size
        min_spare_count = MIN_SEQUENCE_SPARE_COUNT if in_sequence else MIN_SPARE_COUNT
        is_last = not in_sequence and violator_count < LAST_ROUND_FRACTION * support_count
        if may_drop and not (takes_all_violators or is_last):
            kept_count = support_count + max(
                support_count // (2 if in_sequence else 5), min_spare_count
            )
            if kept_count < (1 - MIN_DROPPED_FRACTION) * size:
                self._keep(_find_largest(scores[self.set_indices, self.blocks], kept_count))
                size = kept_count
        # About so many that their Gram matrix takes as long as the pass over X that found them.
        pass_size = self.d + ROUND_OVERHEAD_ENTRIES / self.sample_count / len(self.blocks)
        balanced_count = math.sqrt(PASS_COST * pass_size) * block_count / self.d
        max_count = max(
            MIN_ADDED_COUNT, int(balanced_count), support_count // (1 if is_crowded else 3)
        )
        max_count = block_count if takes_all_violators else max_count
        count = missing_count + min(max_count, 2 * violator_count + min_spare_count)
        scores[self.set_indices, self.blocks] = -np.inf
        added = _find_largest(scores, min(count, block_count - size))
        self._append(added)
        scores[self.set_indices, added] = -np.inf
        return float(scores.max())

    def _append(self, blocks: Array) -> None:
        self.blocks = np.concatenate([self.blocks, blocks], axis=1)
        self.is_selected[self.set_indices, blocks] = True
        if self.block_sizes is None or self.features_by_block is None or self.block_starts is None:
            self.columns.append(blocks)
            return
        indices = _expand_ranges(self.block_starts[blocks[0]], self.block_sizes[blocks[0]])
        self.columns.append(self.features_by_block[indices][None])

    def _keep(self, positions: Array) -> None:
        blocks = self.blocks[self.set_indices, positions]
        if self.block_sizes is not None:
            sizes = self.block_sizes[self.blocks[0]]
            positions = _expand_ranges((sizes.cumsum() - sizes)[positions[0]], sizes[positions[0]])
        self.columns.keep(positions.reshape(len(blocks), -1))
        self.is_selected[:], self.blocks = False, blocks
        self.is_selected[self.set_indices, blocks] = True


def _find_largest(scores: Array, count: int) -> Array:
    """The ascending indices of each row's `count` largest scores."""
    first = scores.shape[1] - count
    indices = scores.argpartition(min(first, scores.shape[1] - 1), axis=1)[:, first:].copy()
    indices.sort(axis=1)
    return indices


def _expand_ranges(starts: Array, sizes: Array) -> Array:
    """The concatenation of range(start, start + size) for each pair."""
    return (starts - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum())
