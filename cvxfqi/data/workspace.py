"""The mutable state of one sequence of solves. Problems hold none, so threads can share them."""

from collections.abc import Callable, Hashable
from typing import cast

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.design import Design
from cvxfqi.data.factor import Factor


class Workspace:
    """Cached factorisations and other values, for use by one thread.

    `in_sequence` says that the designs will be used again, so that precomputation is worthwhile.
    """

    def __init__(self, in_sequence: bool = False) -> None:
        self.in_sequence = in_sequence
        self._factors: dict[tuple[str, Design], Factor] = {}
        self._values: dict[Hashable, tuple[object, object]] = {}

    def get_factor(self, design: Design, directions: Array, cache_key: str) -> Factor:
        """The design's Factor for these directions; the latest one per `cache_key` is cached."""
        factor = self._factors.get((cache_key, design))
        if factor is None or not np.array_equal(factor.requested_directions, directions):
            factor = self._factors[cache_key, design] = Factor(design, directions)
        return factor

    def get_cached[T](self, key: Hashable, state: object, compute: Callable[[], T]) -> T:
        """The value stored under `key`; it is computed again if `state` differs from last time."""
        entry = self._values.get(key)
        if entry is None or entry[0] != state:
            entry = self._values[key] = state, compute()
        return cast("T", entry[1])
