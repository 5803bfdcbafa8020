"""From users' states to checked feature matrices, through any callable or transformer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from cvxfqi.arrays import check_label_order, validate_finite_array
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.transitions import (
    Matrix,
    Source,
    States,
    StatesLike,
    check_row_labels,
    is_frame,
    validate_states,
)


class Transformer(Protocol):
    """A scikit-learn transformer, fitted or not."""

    def transform(self, states: States, /) -> StatesLike: ...


type FeatureMap = Callable[[States], StatesLike] | Transformer | None


@dataclass
class Features:
    """A feature map, the columns it expects of a DataFrame, and the names of what it returns."""

    map: FeatureMap
    columns: list[str] | None = None
    names: list[str] | None = None

    @classmethod
    def from_sources(cls, feature_map: FeatureMap, sources: Sequence[Source]) -> Features:
        """Take the columns from `sources`, and fit a clone of an unfitted transformer on them."""
        labels = [s.states.columns if is_frame(s.states) else s.state_names for s in sources]
        columns = next((list(map(str, names)) for names in labels if names is not None), None)
        for source in sources:
            if not is_frame(source.states):  # a DataFrame is read by name, an array by position
                check_label_order(source.state_names, "state_names", columns, "the first task")
        features = cls(feature_map, columns, columns if feature_map is None else None)
        if needs_fitting(feature_map):
            states = _stack_states([features._prepare_input(s.states) for s in sources])
            features.map = _fit_clone(feature_map, states)
        return features

    def __call__(self, states: StatesLike, name: str = "states") -> Matrix:
        """The features (n, d) as float64, dense or CSR. Errors refer to `states` as `name`."""
        result = states = self._prepare_input(validate_states(states, name))
        if self.map is not None:
            name, result = f"feature_map({name})", self._apply_map(states)
            check_row_labels(**{"states": states, name: result})
        labels = list(map(str, result.columns)) if is_frame(result) else None
        if sparse.issparse(result):
            matrix = sparse.csr_array(result, dtype=float, copy=True)
            matrix.sum_duplicates()
            validate_finite_array(matrix.data, f"{name}.data")
        else:
            matrix = validate_finite_array(result, name)
        if matrix.shape[:1] != states.shape[:1]:
            raise InputError(
                f"{name} has shape {matrix.shape}; the map is given {states.shape[0]} states at "
                "once, and must return a row for each"
            )
        matrix = matrix.reshape(states.shape[0], -1)
        if self.names is None:
            self.names = labels or _get_output_names(self.map, matrix.shape[1])
        elif labels is not None and self.map is not None:
            matrix = matrix[:, _find_column_indices(labels, self.names, name)]
        if matrix.shape[1] != len(self.names):
            raise InputError(
                f"{name} has shape {matrix.shape}; it needs a row per state, each with "
                f"{len(self.names)} features"
            )
        return matrix

    def align_columns(self, states: States) -> States:
        """A DataFrame with its columns in the order of `columns`; other states unchanged."""
        if not is_frame(states) or self.columns is None:
            return states
        indices = {str(name): j for j, name in enumerate(states.columns)}
        if missing := [name for name in self.columns if name not in indices]:
            raise InputError(f"the states have no column {missing[0]!r}")
        if len(indices) < states.shape[1]:
            raise InputError("the states have two columns of one name")
        return states.iloc[:, [indices[name] for name in self.columns]]

    def _prepare_input(self, states: States) -> States:
        """The states as the map takes them: aligned, and in two dimensions for a transformer."""
        states = self.align_columns(states)
        return states[:, None] if states.ndim == 1 and hasattr(self.map, "transform") else states

    def _apply_map(self, states: States) -> StatesLike:
        if _is_stateless(self.map) and not hasattr(self.map, "n_features_in_"):
            self.map = _fit_clone(self.map, states)  # its output names need the input names
        transform = getattr(self.map, "transform", self.map)
        if not callable(transform):
            raise InputError("feature_map must be a callable or a scikit-learn transformer")
        return transform(states)


def _find_column_indices(actual: list[str], expected: list[str], name: str) -> list[int] | slice:
    """The index of each `expected` feature among the `actual` columns of the DataFrame `name`."""
    unnamed = expected == _get_output_names(None, len(expected))
    if actual == expected or (unnamed and set(actual).isdisjoint(expected)):
        return slice(None)
    if mismatches := set(actual) ^ set(expected):
        raise InputError(
            f"{name} and earlier results differ in the column {min(mismatches)!r}; the map must "
            "return the same features for any states, as a fitted OneHotEncoder does"
        )
    return [actual.index(label) for label in expected]


def _get_output_names(feature_map: FeatureMap, d: int) -> list[str]:
    """The names that a transformer gives its d features, or else x0, x1 and so on."""
    labels = np.array(None)  # also what an unfitted FunctionTransformer step returns
    with suppress(AttributeError):  # raised by a Pipeline with a step that has no names
        if get_names := getattr(feature_map, "get_feature_names_out", None):
            labels = np.asarray(get_names())
    return list(map(str, labels)) if labels.ndim == 1 else [f"x{j}" for j in range(d)]


def needs_fitting(feature_map: FeatureMap) -> bool:
    """Whether this is a scikit-learn transformer that has not been fitted."""
    if not hasattr(feature_map, "fit"):
        return False
    if any(needs_fitting(step) for _, step in getattr(feature_map, "steps", ())):
        return True  # scikit-learn checks only a Pipeline's last step
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(feature_map)
    except NotFittedError:
        return True
    return False


def _is_stateless(feature_map: FeatureMap) -> bool:
    """Whether this is a scikit-learn transformer that learns nothing from the values in `fit`."""
    if steps := getattr(feature_map, "steps", None):
        return all(_is_stateless(step) for _, step in steps)
    get_tags = getattr(feature_map, "__sklearn_tags__", None)
    return get_tags is not None and not get_tags().requires_fit


def _fit_clone(transformer: FeatureMap, states: States) -> Transformer:
    """A fitted copy of `transformer`, whose one-hot encoders accept unknown categories."""
    from sklearn.base import clone
    from sklearn.preprocessing import OneHotEncoder

    copy = clone(transformer)
    for step in (copy, *copy.get_params().values()):
        # An unknown category becomes a row of zeros, which has no eligible action. With `drop`,
        # that row already stands for a known category.
        if isinstance(step, OneHotEncoder) and step.handle_unknown == "error" and step.drop is None:
            step.set_params(handle_unknown="ignore")
    return copy.fit(states)


def _stack_states(states: list[States]) -> States:
    if is_frame(states[0]):
        import pandas as pd

        return pd.concat(states, ignore_index=True)
    return sparse.vstack(states) if sparse.issparse(states[0]) else np.concatenate(states)
