"""Users' data as validated, read-only copies: a design and a target vector per task."""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cvxfqi.arrays import (
    Array,
    check_label_order,
    real_array,
    validate_finite_array,
    validate_nonnegative_array,
    validate_nonnegative_number,
    validate_norm,
)
from cvxfqi.data.formats import ArrayFormat, record_format
from cvxfqi.data.immutable import copy_with, immutable, set_attributes
from cvxfqi.data.labels import Labels, check_row_order, get_labels
from cvxfqi.data.matrices import Matrix, MatrixLike, validate_matrix
from cvxfqi.errors import InputError

type Layout = Literal["single", "shared", "tasks"]
type DesignsLike = MatrixLike | Sequence[MatrixLike]
type TargetsLike = ArrayLike | Sequence[ArrayLike]


@immutable
class Tasks:
    """T designs X[t] (n_t x d, dense or CSC) and their targets y[t], from any of three layouts."""

    X: tuple[Matrix, ...]
    y: tuple[Array, ...]
    _sample_weight: tuple[Array, ...] | None
    layout: Layout
    frobenius_norms: tuple[float, ...]
    stack: Array | None  # X as one (T, n, d) array, if possible: one product serves all tasks
    feature_names: list[str] | None
    task_labels: Labels
    row_labels: tuple[Labels, ...]  # of each task
    # How the arguments were stored: an entry for each array, so one unless `layout` is "tasks".
    X_formats: tuple[ArrayFormat, ...]
    y_formats: tuple[ArrayFormat, ...]  # empty if y has been replaced

    def __init__(
        self, X: DesignsLike, y: TargetsLike, sample_weight: TargetsLike | None = None
    ) -> None:
        if _is_list_of_designs(X):
            self._copy_separate_designs(cast("Sequence[MatrixLike]", X))
        else:
            self._copy_common_design(X, real_array(y, "y").shape)
        set_attributes(self, task_labels=None, _sample_weight=None)
        vectors = self.validate_like_targets(y, "y")
        arrays = [y]
        if self.layout == "tasks":
            arrays = list(y) if isinstance(y, list | tuple | np.ndarray) else []
        set_attributes(self, y=vectors, y_formats=tuple(map(record_format, arrays)))
        if not isinstance(y, np.ndarray):  # Where X has no row labels, those of y apply.
            task_labels, y_labels = self._get_target_labels(y)
            pairs = zip(self.row_labels, y_labels, strict=True)
            row_labels = tuple(of_y if of_X is None else of_X for of_X, of_y in pairs)
            set_attributes(self, task_labels=task_labels, row_labels=row_labels)
        if sample_weight is not None:
            set_attributes(self, _sample_weight=self._validate_sample_weight(sample_weight))

    def _copy_common_design(self, X: MatrixLike, y_shape: tuple[int, ...]) -> None:
        design, norm = validate_matrix(X, "X")
        if len(y_shape) not in (1, 2) or 0 in y_shape[1:]:
            raise InputError(f"with one design, y must be (n,) or (n, T), not {y_shape}")
        if len(y_shape) == 2 and y_shape[0] != y_shape[1] == design.shape[0]:
            raise InputError(f"y has shape {y_shape}; its rows are samples, so transpose it")
        task_count = 1 if len(y_shape) == 1 else y_shape[1]
        set_attributes(
            self,
            X=(design,) * task_count,
            layout="single" if len(y_shape) == 1 else "shared",
            frobenius_norms=(norm,) * task_count,
            stack=None,
            X_formats=(record_format(design if hasattr(X, "iloc") else X),),
            feature_names=_get_feature_names(X),
            row_labels=(get_labels(X, 0),) * task_count,
        )

    def _copy_separate_designs(self, X: Sequence[MatrixLike]) -> None:
        items = list(X)
        stack = _allocate_stack(items)
        copies: dict[int, tuple[Matrix, float]] = {}  # by id: a repeated design is copied once
        for t, item in enumerate(items):
            if id(item) not in copies:
                out = None if stack is None else stack[t]
                copies[id(item)] = validate_matrix(item, f"X[{t}]", out)
        designs, norms = zip(*(copies[id(item)] for item in items), strict=True)
        for t, design in enumerate(designs):
            if design.shape[1] != designs[0].shape[1]:
                raise InputError(
                    f"X[{t}] has {design.shape[1]} columns but X[0] has {designs[0].shape[1]}"
                )
        if not all(isinstance(design, np.ndarray) for design in designs):
            designs = tuple(sp.csc_array(design) for design in designs)
        set_attributes(
            self,
            X=designs,
            layout="tasks",
            frobenius_norms=norms,
            stack=stack,
            X_formats=tuple(map(record_format, items)),
            feature_names=_get_common_feature_names(items),
            row_labels=tuple(get_labels(item, 0) for item in items),
        )

    @property
    def sample_weight(self) -> list[Array] | None:
        """Each task's sample weights, or None."""
        return None if self._sample_weight is None else list(self._sample_weight)

    def get_weights(self) -> list[Array]:
        """Each task's sample weights, which are 1 if none were given."""
        return self.sample_weight or [np.ones(len(y)) for y in self.y]

    def with_targets(self, y: TargetsLike) -> Tasks:
        """The same designs with other targets, in the same layout."""
        return copy_with(self, y=self.validate_like_targets(y, "y"), y_formats=())

    def validate_like_targets(self, values: TargetsLike, name: str) -> tuple[Array, ...]:
        """A copy of each task's vector, from values that are laid out and labelled like y."""
        if self.layout == "tasks":
            vectors = _copy_vector_per_design(values, name, self.X)
        else:
            n = self.X[0].shape[0]
            shape = (n,) if self.layout == "single" else (n, len(self.X))
            vectors = _copy_columns(values, name, shape)
        if not isinstance(values, np.ndarray):
            task_labels, row_labels = self._get_target_labels(values)
            check_label_order(task_labels, name, self.task_labels, "the problem's y")
            for t in range(len(self.X) if self.layout == "tasks" else 1):
                own_name = f"{name}[{t}]" if self.layout == "tasks" else name
                check_row_order(row_labels[t], own_name, self.row_labels[t], "the problem's data")
        return vectors

    def _get_target_labels(self, values: TargetsLike) -> tuple[Labels, list[Labels]]:
        """The task labels, and each task's row labels, of values that are laid out like y."""
        if self.layout != "tasks":
            return get_labels(values, 1), [get_labels(values, 0)] * len(self.X)
        if isinstance(values, list | tuple):
            return None, [get_labels(vector, 0) for vector in values]
        return get_labels(values, 0), [get_labels(values, 1)] * len(self.X)

    def _validate_sample_weight(self, values: TargetsLike) -> tuple[Array, ...]:
        name, n, task_count = "sample_weight", self.X[0].shape[0], len(self.X)
        is_list_of_vectors = self.layout == "tasks" and isinstance(values, list | tuple)
        ndim = 2 if is_list_of_vectors else real_array(values, name).ndim
        if ndim == 0:
            weight = validate_nonnegative_number(values, name)
            values = [np.full(len(y), weight) for y in self.y]
            values = values if self.layout == "tasks" else values[0]
        if self.layout != "tasks" and ndim <= 1:
            weights = _copy_columns(values, name, (n,)) * task_count
            check_row_order(get_labels(values, 0), name, self.row_labels[0], "the problem's data")
            names = [name]
        else:
            weights = self.validate_like_targets(values, name)
            axis = "" if self.layout == "tasks" else ":, "
            names = [f"{name}[{axis}{t}]" for t in range(task_count)]
        for vector, vector_name in zip(weights, names, strict=False):
            if not validate_nonnegative_array(vector, vector_name).any():
                raise InputError(f"{vector_name} is all zero, which leaves a task empty")
        return weights


def _allocate_stack(designs: Sequence[MatrixLike]) -> Array | None:
    """One array for distinct dense designs of one shape, in the memory order of the first."""
    first = designs[0]
    if (
        not isinstance(first, np.ndarray)
        or first.ndim != 2
        or len({*map(id, designs)}) < len(designs)
    ):
        return None
    if not all(isinstance(X, np.ndarray) and X.shape == first.shape for X in designs):
        return None
    if first.flags.fnc:
        return np.empty((len(designs), *first.shape[::-1])).mT
    return np.empty((len(designs), *first.shape))


def _is_list_of_designs(X: DesignsLike) -> bool:
    if not isinstance(X, list | tuple):
        return getattr(X, "ndim", 0) == 3 and not sp.issparse(X) and len(cast(Array, X)) > 0
    if not X:
        raise InputError("X is an empty list")
    for item in X:
        if hasattr(item, "ndim"):
            return item.ndim >= 2
        if isinstance(item, list | tuple) and item:
            return isinstance(item[0], list | tuple | np.ndarray)
    return False


def _get_feature_names(X: MatrixLike) -> list[str] | None:
    labels = get_labels(X, 1)
    return None if labels is None else [str(label) for label in labels]


def _get_common_feature_names(designs: Sequence[MatrixLike]) -> list[str] | None:
    named = [(t, names) for t, X in enumerate(designs) if (names := _get_feature_names(X))]
    for t, names in named:
        if names != named[0][1]:
            raise InputError(f"the columns of X[{t}] differ from X[{named[0][0]}] in name or order")
    return named[0][1] if named else None


def _copy_columns(values: TargetsLike, name: str, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """The columns of an array that must have this shape, (n,) or (n, T)."""
    array = real_array(values, name)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}; X has {shape[0]} rows, so use {shape}")
    validate_norm(array, name)
    return (array.copy(),) if array.ndim == 1 else tuple(array.T.copy())


def _copy_vector_per_design(
    values: TargetsLike, name: str, designs: Sequence[Matrix]
) -> tuple[Array, ...]:
    items = values
    if not isinstance(items, list | tuple):
        items = list(np.atleast_1d(validate_finite_array(values, name)))
    if len(items) != len(designs):
        count = len(designs)
        raise InputError(
            f"X holds {count} tasks, so {name} needs {count} vectors, not {len(items)}"
        )
    vectors = tuple(real_array(item, f"{name}[{t}]").copy() for t, item in enumerate(items))
    for t, (vector, design) in enumerate(zip(vectors, designs, strict=True)):
        if vector.shape != design.shape[:1]:
            raise InputError(
                f"{name}[{t}] has shape {vector.shape} but X[{t}] has {design.shape[0]} rows"
            )
    try:
        validate_norm(np.concatenate(vectors), name)
    except InputError:  # repeat the validation per task, so that the error names the task
        for t, vector in enumerate(vectors):
            validate_norm(vector, f"{name}[{t}]")
    return vectors
