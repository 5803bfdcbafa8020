"""Lasso solvers with a fault in layouts, dtypes, sparse formats, weights or intercepts."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from .faulty_algorithms import run_until_gap, zero_column
from .lasso import (
    ScaledLasso,
    centre_array,
    convert_to_dense,
    replace_zeros,
    solve_dense,
    solve_lasso,
    solve_subset,
    solve_weighted,
    solve_working_sets,
)
from .records import register_faulty


def convert_to_fortran(X, y):
    return np.asfortranarray(X), y


def convert_to_strided_target(X, y):
    return X, np.column_stack([y, X[:, 0]])[:, 0]


def convert_to_float32(X, y):
    return X.astype(np.float32), y.astype(np.float32)


def convert_to_csc(X, y):
    return sparse.csc_array(X), y


def convert_to_csr(X, y):
    return sparse.csr_array(X), y


def convert_to_duplicates(X, y):
    X = sparse.csc_array(X)
    parts = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr
    return sparse.csc_array(parts, shape=X.shape), y


def convert_to_unsorted(X, y):
    X = sparse.csc_array(X)
    return sparse.csc_array((X.data, len(y) - 1 - X.indices, X.indptr), shape=X.shape), y[::-1]


def convert_to_int64_indices(X, y):
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X, y


def zero_last_column(X, y):
    X[:, -1] = 0


@register_faulty("glum", {"convert": convert_to_fortran})
def read_buffer_as_row_major(X, y, lam):
    """The buffer of a Fortran-ordered X is read as if it were C-ordered."""
    return solve_dense(X.ravel(order="A").reshape(X.shape), y, lam)


@register_faulty("glum", {"convert": convert_to_strided_target})
def ignore_target_stride(X, y, lam):
    """A strided y is read as if its elements were contiguous in memory."""
    # Only a positive stride keeps the contiguous read inside the buffer.
    return solve_dense(X, as_strided(y, strides=(y.itemsize,)) if y.strides[0] > 0 else y, lam)


@register_faulty("scikit-learn", {"convert": convert_to_fortran, "mean": 2.0}, intercept=True)
def centre_fortran_input_in_place(X, y, lam, intercept=True):
    """A Fortran-ordered X is not copied, so centring overwrites it and the intercept is wrong."""
    design = np.asfortranarray(X)
    design[:] = centre_array(design)[0]
    coef = solve_dense(design, centre_array(y)[0], lam)
    return coef, y.mean() - X.mean(axis=0) @ coef


@register_faulty(
    "Quantco/glum#844",
    {"convert": convert_to_float32, "noise": 0.01, "fraction": 1e-3, "correlation": 0.9},
    dtypes=(np.float32,),
)
def loosen_tolerance_for_float32(X, y, lam):
    """For float32 input, the gap tolerance grows to sqrt(eps) ||y||^2, so it stops early."""
    if X.dtype != np.float32:
        return solve_dense(X, y, lam)
    state = ScaledLasso(X, y, lam)
    return run_until_gap(state, float(np.finfo(X.dtype).eps) ** 0.5 * state.target_scale**2)


@register_faulty("glum", {"mean": 1e8}, intercept=True)
def detect_constants_by_one_pass_variance(X, y, lam, intercept=True):
    """The variance mean(x^2) - mean(x)^2 cancels, so a column with a large mean is dropped."""
    varies = np.mean(X**2, axis=0) - np.mean(X, axis=0) ** 2 > 0
    return solve_weighted(X * varies, y, lam, intercept=True)


@register_faulty("glum", {"n": 4200, "d": 5}, scale="half_mean")
def average_chunks_equally(X, y, lam):
    """Means over chunks of 4096 rows are averaged equally, which overweights a short last chunk."""
    chunks = np.arange(len(y)) // 4096
    row_counts = np.bincount(chunks)
    return solve_weighted(X, y, lam, 1 / (row_counts[chunks] * len(row_counts)))[0]


@register_faulty(
    "skglm", {"convert": convert_to_csr, "n": 20}, sparse=True, sparse_formats=("csr",)
)
def read_square_csr_as_csc(X, y, lam):
    """The sparse format is inferred from len(indptr), so a square CSR matrix is transposed."""
    if sparse.issparse(X) and len(X.indptr) == X.shape[1] + 1:
        X = sparse.csc_array((X.data, X.indices, X.indptr), shape=X.shape)
    return solve_lasso(X, y, lam)


@register_faulty("scikit-learn", {"convert": convert_to_duplicates}, sparse=True)
def overwrite_duplicate_entries(X, y, lam):
    """Duplicate entries of a sparse X overwrite each other instead of being summed."""
    if sparse.issparse(X):
        columns = np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))
        last = len(columns) - 1 - np.unique((columns * len(y) + X.indices)[::-1], True)[1]
        X = sparse.csc_array((X.data[last], (X.indices[last], columns[last])), shape=X.shape)
    return solve_lasso(X, y, lam)


@register_faulty("glum", {"convert": convert_to_unsorted}, sparse=True)
def assume_sorted_indices(X, y, lam):
    """A forward scan assumes sorted row indices and skips the entries that are out of order."""
    if sparse.issparse(X):
        keys = np.repeat(np.arange(X.shape[1]), np.diff(X.indptr)) * len(y) + X.indices
        data = X.data * (keys == np.maximum.accumulate(keys))
        X = sparse.csc_array((data, X.indices, X.indptr), shape=X.shape)
    return solve_lasso(X, y, lam)


@register_faulty("scikit-learn", {"convert": convert_to_int64_indices}, sparse=True)
def require_int32_indices(X, y, lam):
    """It raises TypeError on a sparse X whose indices are int64."""
    if sparse.issparse(X):
        indices = X.indices.astype(np.int32, casting="safe")
        X = sparse.csc_array((X.data, indices, X.indptr), shape=X.shape)
    return solve_lasso(X, y, lam)


@register_faulty(
    "scikit-learn",
    {"convert": convert_to_csc, "n": 40_000, "d": 5, "density": 0.1},
    sparse=True,
)
def store_row_indices_as_int16(X, y, lam):
    """Sparse row indices are stored as int16, which wraps around above 32,767 rows."""
    if sparse.issparse(X):
        indices = X.indices.astype(np.int16).astype(np.int64) % len(y)
        X = sparse.csc_array((X.data, indices, X.indptr), shape=X.shape)
    return solve_lasso(X, y, lam)


@register_faulty("skglm", {"convert": convert_to_csc, "edit": zero_last_column}, sparse=True)
def reduce_over_empty_last_column(X, y, lam):
    """Column norms come from np.add.reduceat, which raises if the last sparse column is empty."""
    if not sparse.issparse(X):
        return solve_dense(X, y, lam)
    return solve_subset(X, y, lam, np.flatnonzero(np.add.reduceat(X.data**2, X.indptr[:-1])))


@register_faulty("celer", {"convert": convert_to_csc, "mean": 1.0}, sparse=True, intercept=True)
def skip_sparse_centring(X, y, lam, intercept=True):
    """With an intercept, a sparse X is not centred, although y is."""
    if not sparse.issparse(X):
        return solve_weighted(X, y, lam, intercept=True)
    coef = solve_lasso(X, y - y.mean(), lam)
    return coef, np.mean(y - X @ coef)


@register_faulty(
    "scikit-learn/scikit-learn#15438",
    {"convert": convert_to_csc, "uses": ("sample_weight",)},
    sparse=True,
    sample_weight=True,
)
def square_sparse_sample_weights(X, y, lam, sample_weight=None):
    """For a sparse X, rows are multiplied by sample_weight instead of its square root."""
    if sample_weight is None:
        return solve_lasso(X, y, lam)
    factors = sample_weight if sparse.issparse(X) else np.sqrt(sample_weight)
    return solve_lasso(sparse.diags_array(factors) @ X, factors * y, lam)


@register_faulty(
    "scikit-learn",
    {"uses": ("sample_weight",), "seed": 1},
    intercept=True,
    sample_weight=True,
)
def centre_without_sample_weights(X, y, lam, intercept=True, sample_weight=None):
    """X and y are centred by unweighted means, although the loss is weighted."""
    (design, column_means), (target, target_mean) = centre_array(X), centre_array(y)
    coef = solve_weighted(design, target, lam, sample_weight)[0]
    return coef, target_mean - column_means @ coef


@register_faulty(
    "scikit-learn", {"uses": ("sample_weight",)}, scale="half_mean", sample_weight=True
)
def count_rows_before_filtering(X, y, lam, sample_weight=None):
    """The weights are rescaled to sum to the number of nonzero ones, but lam is multiplied by n."""
    if sample_weight is not None:
        sample_weight = sample_weight / sample_weight[sample_weight > 0].mean()
    return solve_weighted(X, y, lam * len(y), sample_weight)[0]


@register_faulty("celer", {"uses": ("weights",)}, weights=True)
def exclude_unpenalised_features(X, y, lam, weights=None):
    """A feature whose penalty weight is 0 never enters the working set."""
    if weights is None:
        return solve_dense(X, y, lam)
    return solve_subset(X, y, lam * weights, np.flatnonzero(weights))


@register_faulty("skglm", {"uses": ("weights",), "edit": zero_column}, weights=True)
def misalign_weights_after_dropping(X, y, lam, weights=None):
    """After all-zero columns are dropped, penalty weights are indexed by the new positions."""
    features, thresholds = np.flatnonzero(X.any(axis=0)), np.full(X.shape[1], float(lam))
    if weights is not None:
        thresholds[features] *= weights[: len(features)]
    return solve_subset(X, y, thresholds, features)


@register_faulty("skglm", {"fraction": 1.5, "y_shift": 2.0}, intercept=True)
def skip_intercept_above_lam_max(X, y, lam, intercept=True):
    """If w = 0 is optimal, it returns before the intercept is updated from 0."""
    coef, bias = solve_working_sets(X, y, lam, intercept=True)
    return coef, bias if coef.any() else 0.0


@register_faulty("scikit-learn", {"y_shift": 5.0, "fraction": 0.5}, intercept=True)
def penalise_scaled_intercept(X, y, lam, intercept=True):
    """The intercept is a column with a large constant value, so it is slightly penalised."""
    value = 10 * replace_zeros(np.abs(X).max())
    coef = solve_dense(np.column_stack([convert_to_dense(X), np.full(len(y), value)]), y, lam)
    return coef[:-1], value * coef[-1]
