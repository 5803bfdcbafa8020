"""The two sources of samples for one task: a logged batch, and a generative model."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cvxfqi.arrays import Array, check_label_order, real_array, validate_finite_array
from cvxfqi.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

type Matrix = Array | sparse.csr_array
type States = Matrix | pd.DataFrame
type StatesLike = ArrayLike | sparse.sparray | pd.DataFrame
type ActionLabel = int | float | str
type ActionFilter = Callable[[States], ArrayLike]
type Sampler = Callable[..., tuple[ArrayLike, StatesLike, ArrayLike]]
type PerTask[T] = T | Sequence[T] | Mapping[str, T] | Mapping[int, T]
type Source = Transitions | GenerativeModel

# How the column of a next state is named after the column X of the state.
NEXT_COLUMN_FORMATS = ("next_{}", "next {}", "{}_next", "{} next")


class Transitions:
    """One task's logged steps, a row each.

    States are anything the feature map takes: an array, a sparse matrix or a DataFrame. Actions
    are numbers or text. `terminated` marks terminal steps, whose next state is never read; a step
    that only reached a time limit is not terminated. `state_names` names the columns of an array.
    """

    def __init__(
        self,
        states: StatesLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: StatesLike,
        terminated: ArrayLike = False,
        *,
        state_names: Sequence[str] | None = None,
    ) -> None:
        parts = {"states": states, "actions": actions, "rewards": rewards}
        check_row_labels(**parts, next_states=next_states, terminated=terminated)
        self.states, self.state_names = validate_states(states, "states"), state_names
        self.next_states = validate_states(next_states, "next_states")
        if self.next_states.shape != self.states.shape:
            raise InputError(
                f"next_states has shape {self.next_states.shape}, states {self.states.shape}"
            )
        if is_frame(states):
            check_label_order(state_names, "state_names", states.columns, "states")
        if is_frame(next_states) and is_frame(states):
            self.next_states = _align_next_columns(next_states, states.columns).set_axis(
                states.index
            )
        elif is_frame(next_states):
            names = [remove_next_affix(str(name)) for name in next_states.columns]
            check_label_order(names, "next_states", state_names, "state_names")
        n = self.states.shape[0]
        self.actions = _validate_row_values(validate_actions(actions), "actions", n)
        self.rewards = _validate_row_values(validate_finite_array(rewards, "rewards"), "rewards", n)
        flags = validate_finite_array(terminated, "terminated")
        if not np.isin(flags, (0, 1)).all():
            raise InputError("terminated must hold only True and False, or 1 and 0")
        flags = flags if flags.ndim else np.full(n, flags)
        self.terminated = _validate_row_values(flags, "terminated", n) > 0

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<Transitions: {len(self)} steps, {self.terminated.sum()} terminated>"


class GenerativeModel:
    """One task's fixed design, on which every action is resampled at each iteration.

    `sample(states, action, rng)` returns `(rewards, next_states, terminated)`, a row per state.
    """

    def __init__(self, states: StatesLike, actions: int | ArrayLike, sample: Sampler) -> None:
        self.states = validate_states(states, "states")
        self.actions = validate_action_list(actions)
        self.sample, self.state_names = sample, None

    def draw(self, action: ActionLabel, rng: np.random.Generator) -> Transitions:
        """One new transition from each state of the design."""
        actions = np.full(self.states.shape[0], action)
        return Transitions(self.states, actions, *self.sample(self.states, action, rng))


def check_row_labels(**parts: StatesLike) -> None:
    """Rows are paired by position, so the pandas labels that two parts share must be in one order.

    A shifted index, as of `frame[:-1]` and `frame[1:]`, is in one order.
    """
    indexes = {name: part.index for name, part in parts.items() if is_labelled(part)}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if index.equals(other):
            continue
        shared, other_shared = index[index.isin(other)], other[other.isin(index)]
        is_permutation = index.value_counts().to_dict() == other.value_counts().to_dict()
        is_reordered = index.is_unique and other.is_unique and not shared.equals(other_shared)
        if is_permutation or is_reordered:
            raise InputError(
                f"{other_name} has the row labels of {name} in another order; use one order, or "
                "pass arrays to pair the rows by position"
            )


def remove_next_affix(name: str) -> str:
    """X for a name in one of NEXT_COLUMN_FORMATS, in any case; otherwise `name` itself."""
    matches = (re.fullmatch(form.format("(.+)"), name, re.I) for form in NEXT_COLUMN_FORMATS)
    return next((match[1] for match in matches if match), name)


def _align_next_columns(next_states: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """`next_states` with the labels `columns`: matched by name if possible, else by position."""
    expected, actual = list(map(str, columns)), list(map(str, next_states.columns))
    if set(actual) != set(expected):
        actual = [remove_next_affix(name) for name in actual]
    if len(set(actual)) == len(actual) and set(actual) == set(expected):
        next_states = next_states.iloc[:, [actual.index(name) for name in expected]]
    else:
        check_label_order(actual, "next_states", expected, "states")
    return next_states.set_axis(columns, axis=1)


def is_labelled(values: object) -> TypeGuard[pd.Series | pd.DataFrame]:
    """Return whether `values` is a pandas Series or DataFrame."""
    return hasattr(values, "iloc")


def is_frame(states: object) -> TypeGuard[pd.DataFrame]:
    """Return whether `states` is a pandas DataFrame."""
    return hasattr(states, "columns") and hasattr(states, "iloc")


def validate_states(states: StatesLike, name: str) -> States:
    """A DataFrame, a CSR array or an array, with a row for each of at least one state."""
    if sparse.issparse(states):
        states = sparse.csr_array(states)
    elif not is_frame(states):
        try:
            states = np.asarray(states)
        except ValueError:
            raise InputError(f"{name} is not rectangular: its rows differ in length") from None
    if not states.ndim or not states.shape[0]:
        raise InputError(f"{name} needs a row for each of one or more states")
    return states


def select_rows(states: States, rows: Array) -> States:
    """The rows of `states` at which the mask `rows` is true."""
    if rows.all():
        return states
    return states.iloc[rows] if is_frame(states) else states[rows]


def validate_actions(actions: ArrayLike) -> Array:
    """Actions as text, as integers if they all are, or else as floats."""
    labels = np.asarray(actions)
    if labels.dtype.kind in "UO" and all(isinstance(label, str) for label in labels.flat):
        return labels.astype(str)
    labels = validate_finite_array(actions, "actions")
    return labels.astype(np.int64) if (labels == labels.round()).all() else labels


def validate_action_list(actions: int | ArrayLike) -> Array:
    """The distinct action labels of a list, or 0 to n - 1 for a count n."""
    labels = validate_actions(
        np.arange(actions) if isinstance(actions, int | np.integer) else actions
    )
    if labels.ndim != 1 or len(np.unique(labels)) < len(labels):
        raise InputError("actions must be a count, or a list that names each action once")
    return labels


def _validate_row_values(values: Array, name: str, n: int) -> Array:
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} has shape {values.shape}; it needs one entry for each of {n} rows"
        )
    return values.reshape(n)


def name_sources(data: PerTask[Source]) -> tuple[list[str], list[Source]]:
    """The task names and the sources of `data`. The tasks of a list are named 0, 1 and so on."""
    if isinstance(data, Sequence):
        data = dict(enumerate(data))
    elif not isinstance(data, Mapping):
        data = {0: data}
    if not data or not all(isinstance(s, Transitions | GenerativeModel) for s in data.values()):
        raise InputError("data must hold Transitions or a GenerativeModel for each task")
    if len({tuple(s.state_names) for s in data.values() if s.state_names is not None}) > 1:
        raise InputError("the tasks' state_names differ; all need the same, in the same order")
    return [str(name) for name in data], list(data.values())


def name_logs(data: PerTask[Transitions]) -> tuple[list[str], list[Transitions]]:
    """Like `name_sources`, where a generative model is not accepted."""
    names, sources = name_sources(data)
    logs = [source for source in sources if isinstance(source, Transitions)]
    if len(logs) < len(sources):
        raise InputError("data must hold logged Transitions, not a GenerativeModel")
    return names, logs


def broadcast_per_task(
    values: ArrayLike, name: str, tasks: list[str], maximum: float = np.inf
) -> Array:
    """One number from 0 to `maximum` for each task, from one number or from one per task."""
    if is_labelled(values):
        check_label_order(values.index, name, tasks, "data")
    array, task_count = real_array(values, name), len(tasks)
    if array.shape not in ((), (task_count,)) or not ((array >= 0) & (array <= maximum)).all():
        raise InputError(
            f"{name} is {values!r:.60}; give a number from 0 to {maximum:g}, or one for each of "
            f"the {task_count} tasks"
        )
    return np.broadcast_to(array, task_count).copy()
