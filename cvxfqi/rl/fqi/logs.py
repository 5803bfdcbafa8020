"""Transitions from a table with a row per step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import sparse

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.terminal_flags import find_flag_columns, read_terminated
from cvxfqi.rl.fqi.transitions import NEXT_COLUMN_FORMATS, Matrix, Transitions, remove_next_affix
from cvxfqi.tables import Table


def from_table(
    table: Table,
    action: str = "action",
    reward: str = "reward",
    task: str | None = None,
    terminated: str | Literal[False] | None = None,
    states: Sequence[str] = (),
    one_hot: Sequence[str] = (),
    state_names: Sequence[str] | None = None,
) -> dict[str, Transitions]:
    """Each task's Transitions, from what `cvxfqi.tables.read_table` returns.

    The state is every column X that has a column next_X, or those named in `states`. Text columns
    and those in `one_hot` become indicators named "X=value". A column `task` is used if present.
    `terminated` names the terminal flag; by default it is found under its usual names, and False
    states that no step is terminal. A terminated step needs no next state.
    `state_names` gives the states the columns of another log, such as `q.features.columns`.
    """
    task = task or ("task" if "task" in table else None)
    roles = {table.find_name(name) for name in (action, reward, task, terminated) if name}
    reserved = roles | find_flag_columns(table)
    pairs = {n: _find_next_column(table, n) for n in table.names if n not in reserved}
    pairs = {name: next_name for name, next_name in pairs.items() if next_name}
    columns = [table.find_name(name) for name in states] or list(pairs)
    if not columns:
        raise InputError(f"{table.source} has no state: that is a column X with a column next_X")
    for name in () if states else table.names:
        if name not in reserved and (stem := remove_next_affix(name)) not in table:
            raise InputError(f"{table.source} has {name!r} but no column {stem!r}")
    terminal = read_terminated(table, terminated, {*roles, *columns, *pairs, *pairs.values()})
    names, encoded = _encode_states(
        table, columns, {table.find_name(n) for n in one_hot}, ~terminal
    )
    if state_names is not None:
        encoded = _reindex_columns(encoded, names, list(state_names), columns, table.source)
        names = list(state_names)
    # A terminal step has no next state, and takes its own state as a placeholder.
    next_rows = np.where(terminal, np.arange(len(table)), len(table) + np.cumsum(~terminal) - 1)
    actions, rewards = _read_actions(table, action), table.read_numbers(reward)
    groups = table.group_rows(task) if task else {"0": np.arange(len(table))}
    return {
        name: Transitions(
            encoded[rows],
            actions[rows],
            rewards[rows],
            encoded[next_rows[rows]],
            terminal[rows],
            state_names=names,
        )
        for name, rows in groups.items()
    }


def _encode_states(
    table: Table, columns: list[str], categorical: set[str], nonterminal: Array
) -> tuple[list[str], Matrix]:
    """Feature names, and a matrix of all states followed by the nonterminal steps' next states."""
    if unknown := categorical - set(columns):
        raise InputError(f"{min(unknown)!r} is to be one-hot, but is not a state column")
    next_table = replace(table, cells=table.cells[nonterminal], lines=table.lines[nonterminal])
    names, blocks = [], []
    for column in columns:
        if not (next_column := _find_next_column(table, column)):
            raise InputError(f"{table.source} has no column 'next_{column}'")
        if column in categorical or not table.is_numeric(column):
            cells = table.read_labels(column) + next_table.read_labels(next_column)
            labels, codes = np.unique(cells, return_inverse=True)
            names += [f"{column}={label}" for label in labels]
            blocks.append(sparse.eye_array(len(labels), format="csr")[codes])
        else:
            names.append(column)
            blocks.append(
                np.r_[table.read_numbers(column), next_table.read_numbers(next_column)][:, None]
            )
    if any(map(sparse.issparse, blocks)):
        return names, sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return names, np.hstack(blocks)


def _reindex_columns(
    encoded: Matrix, names: list[str], expected: list[str], columns: list[str], source: str
) -> Matrix:
    """`encoded` with the features `expected`. Only categories of `columns` may be added or lost."""
    prefixes = tuple(f"{column}=" for column in columns if column not in names)
    unmatched = [name for name in {*names} ^ {*expected} if not name.startswith(prefixes)]
    unmatched += [p for p in prefixes if not any(name.startswith(p) for name in expected)]
    if unmatched:
        raise InputError(f"{source} and the other log differ in the state {min(unmatched)!r}")
    indices = {name: j for j, name in enumerate(names)}
    selection = sparse.eye_array(len(names), len(names) + 1, format="csc")  # the last column is 0
    return encoded @ selection[:, [indices.get(name, len(names)) for name in expected]]


def _find_next_column(table: Table, name: str) -> str:
    """The column that holds the next value of column `name`, or "" if there is none."""
    spellings = (form.format(name) for form in NEXT_COLUMN_FORMATS)
    return next((table.find_name(spelling) for spelling in spellings if spelling in table), "")


def _read_actions(table: Table, name: str) -> Array:
    labels = table.read_labels(name)
    numeric = all(re.fullmatch(r"[-+]?\d*[.,]?\d+", label) for label in set(labels))
    return table.read_numbers(name) if numeric else np.array(labels)
