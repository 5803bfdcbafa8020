"""Finding and reading the column of a log that marks the terminal steps."""

import re
from collections.abc import Collection
from typing import Literal

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.tables import Table

_BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# The patterns match names in lower case, without separators: "Is Terminal" is "isterminal".
_AFFIXES = "(?:next)?(?:is|has|was)?(?:episode|ep|env)?(?:{})s?(?:flag|state|step)?(?:next)?"
_TERMINATED = re.compile(_AFFIXES.format("terminated?|terminal|termination|absorbing"))
# `done` is also set at a time limit, which is not a termination.
_DONE = re.compile(_AFFIXES.format("done|episodeend(?:ed)?|endofepisode|gameover"))
_TRUNCATED = re.compile(
    _AFFIXES.format("(?:timelimit)?trunc(?:ated?|ation)?|timed?out|timelimit(?:reached)?")
)
# Names of columns that may hold the flag, or its negation, in an encoding that is not read.
_SUSPECT = re.compile("termin|done|absorb|final|finish|last|end(ed|s)?$|mask|discount|steptype")
_COUNTER = re.compile(r"(episode|ep|trajectory|traj|run|seed|step|timestep|t|unnamed\d+)?(id)?")
# A flag has two values, and a step type three: first, middle and last.
_MAX_FLAG_VALUES = 3


def find_flag_columns(table: Table) -> set[str]:
    """The columns that are named like a termination or truncation flag and hold booleans."""
    names = [name for p in (_TERMINATED, _DONE, _TRUNCATED) for name in _match_columns(table, p)]
    return {name for name in names if _get_distinct_values(table, name) <= set(_BOOLEANS)}


def read_terminated(
    table: Table, column: str | Literal[False] | None, used_columns: Collection[str]
) -> Array:
    """Whether each step is terminal: from `column`, never if it is False, by name if it is None.

    If no name is recognised, a column outside `used_columns` that may be the flag is an error.
    """
    if column is False:
        return np.zeros(len(table), bool)
    unused = [name for name in table.names if name not in used_columns]
    column = column or _choose_column(table, _TERMINATED, unused)
    column = column or _choose_column(table, _DONE, unused)
    if column is None:
        for name in unused:
            if _may_be_terminal_flag(table, name):
                raise InputError(
                    f"{table.source}: the unused column {name!r} may mark terminal steps. If it is "
                    f"1 at those steps, pass terminated={name!r} (--terminated); if no step is "
                    "terminal, pass terminated=False (--no-terminated)"
                )
        return np.zeros(len(table), bool)
    terminated = _read_booleans(table, column)
    if _DONE.fullmatch(_normalise(column)) and (
        truncated := _choose_column(table, _TRUNCATED, unused)
    ):
        terminated &= ~_read_booleans(table, truncated)
    return terminated


def _choose_column(table: Table, pattern: re.Pattern[str], unused: Collection[str]) -> str | None:
    """The unused column whose name matches `pattern`. Several must have equal values."""
    names = [name for name in _match_columns(table, pattern) if name in unused]
    # With both `done` and `next_done`, the first describes the state before the step.
    names = [name for name in names if "next" in _normalise(name)] or names
    for name in names[1:]:
        if (_read_booleans(table, name) != _read_booleans(table, names[0])).any():
            raise InputError(
                f"{table.source}: the flags {names[0]!r} and {name!r} differ; remove one, or name "
                "the terminal flag with terminated= (--terminated)"
            )
    return names[0] if names else None


def _may_be_terminal_flag(table: Table, name: str) -> bool:
    normalised, values = _normalise(name), _get_distinct_values(table, name)
    if _TRUNCATED.fullmatch(normalised) or (normalised and _COUNTER.fullmatch(normalised)):
        return False
    if any(_TERMINATED.fullmatch(value) or _DONE.fullmatch(value) for value in values):
        return True
    if _SUSPECT.search(normalised):
        return len(values) <= _MAX_FLAG_VALUES
    return len(values) == 2 and values <= {*_BOOLEANS, "", "x", "y", "n", "t", "f"}


def _match_columns(table: Table, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table.names if pattern.fullmatch(_normalise(name))]


def _normalise(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _get_distinct_values(table: Table, name: str) -> set[str]:
    """The column's cells in lower case, with 1.0 as 1. Unlike `Table.labels`, it accepts any."""
    cells = set(table.cells[:, table.names.index(name)].tolist())
    return {re.sub(r"[.,]0*(e\+?0+)?$", "", cell.strip().casefold()) for cell in cells}


def _read_booleans(table: Table, name: str) -> Array:
    values = table.read_numbers(name) if table.is_numeric(name) else np.full(len(table), np.nan)
    for row in np.flatnonzero((values != 0) & (values != 1))[:1]:
        location = f"{table.source}, line {table.lines[row]}, column {name!r}"
        raise InputError(f"{location}: the value must be one of {', '.join(_BOOLEANS)}")
    return values == 1
