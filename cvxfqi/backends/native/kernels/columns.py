"""Copying columns of a design, and products with columns that are stored in one flat array.

For task t, column k is values[firsts[t, k]:lasts[t, k]]. It acts on a vector from offsets[t] on:
at `rows` of the same range if the design is sparse, and contiguously if `rows` is empty. Indices
are unsigned, which lets the compiler vectorise the loops.
"""

import numpy as np

from cvxfqi.arrays import Array

GATHER_BLOCK_ROWS = 32  # this many rows of a row-major X stay in the cache


def gather_columns(
    X: Array, is_column_major: bool, features: Array, sqrt_weights: Array, q: Array,
    loadings: Array, out: Array, offset: int,
) -> None:  # fmt: skip
    """out[k, offset:] = sqrt_weights * X[:, features[k]] - loadings[features[k]] * q.

    X is flat, in its own memory order. `q` is empty if there is no intercept.
    """
    n = len(sqrt_weights)
    d = len(X) // n
    block_rows = n if is_column_major else GATHER_BLOCK_ROWS
    for first in range(0, n, block_rows):
        last = min(first + block_rows, n)
        for k in range(len(features)):
            j = features[k]
            if is_column_major:
                for i in range(np.uint64(first), np.uint64(last)):
                    out[k, np.uint64(offset) + i] = X[np.uint64(j * n) + i] * sqrt_weights[i]
            else:
                for i in range(np.uint64(first), np.uint64(last)):
                    entry = X[i * np.uint64(d) + np.uint64(j)]
                    out[k, np.uint64(offset) + i] = entry * sqrt_weights[i]
            if len(q):
                for i in range(np.uint64(first), np.uint64(last)):
                    out[k, np.uint64(offset) + i] -= loadings[j] * q[i]


def correlate_columns(
    values: Array, rows: Array, firsts: Array, lasts: Array, offsets: Array, vector: Array,
    squares_columns: bool,
) -> Array:  # fmt: skip
    """The product of each column, or of its squared entries, with its task's part of `vector`."""
    products = np.empty(firsts.shape)
    for k in range(firsts.shape[1]):
        for t in range(firsts.shape[0]):
            first, last, offset, total = firsts[t, k], lasts[t, k], offsets[t], 0.0
            if len(rows):
                for i in range(first, last):
                    entry = values[i] * values[i] if squares_columns else values[i]
                    total += entry * vector[offset + rows[i]]
            else:
                for i in range(last - first):
                    entry = values[first + i]
                    total += (entry * entry if squares_columns else entry) * vector[offset + i]
            products[t, k] = total
    return products


def accumulate_columns(
    values: Array, rows: Array, firsts: Array, lasts: Array, offsets: Array, V: Array, out: Array
) -> None:
    """Add V[t, k] times each column to its task's part of `out`."""
    for k in range(firsts.shape[1]):
        for t in range(firsts.shape[0]):
            first, last, offset, factor = firsts[t, k], lasts[t, k], offsets[t], V[t, k]
            if factor == 0:
                continue
            if len(rows):
                for i in range(first, last):
                    out[offset + rows[i]] += factor * values[i]
            else:
                for i in range(last - first):
                    out[offset + i] += factor * values[first + i]
