"""Inputs that could be misread: terminal flags, pandas labels, tasks and transformers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvxfqi as fq
from cvxfqi.rl import Transitions, fitted_q, from_table
from cvxfqi.tables import read_table

STATES = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), columns=["a", "b"])
PARTS = {
    "states": STATES,
    "actions": pd.Series([0, 1] * 4),
    "rewards": STATES["a"],
    "next_states": STATES / 2,
    "terminated": pd.Series([False] * 7 + [True]),
}


def read_flags(tmp_path, columns, **options):
    log = {"s": list("abc"), "action": 0, "reward": 1, "next_s": list("bca")} | columns
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    (batch,) = from_table(read_table(tmp_path / "log.csv"), **options).values()
    assert batch.state_names[0] == "s=a"
    return batch.terminated.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        *({name: [0, 1, 0]} for name in ["terminals", "dones", "is_terminal", "isDone"]),
        *({name: [0.0, 1.0, 0.0]} for name in ["Terminations", "absorbing", "Episode End"]),
        {"next_terminated": [False, True, False]},
        {"done": [0, 0, 1], "next_done": [0, 1, 0]},
        {"dones": [0, 1, 1], "timeouts": [0, 0, 1]},
        {"done": [0, 1, 1], "TimeLimit.truncated": [0, 0, 1]},
        {"done": [0, 1, 1], "terminal": [0, 1, 0], "weekend": [1, 0, 0]},
    ],
    ids=str,
)
def test_terminal_flag_is_read_under_usual_names(tmp_path, columns):
    assert read_flags(tmp_path, columns) == [False, True, False]


@pytest.mark.parametrize(
    "columns",
    [
        {"d": [0, 1, 0]},
        {"not_done": [1, 0, 1]},
        {"discount": [0.9, 0, 0.9]},
        {"status": ["running", "Terminated", "paused"]},
        {"fin": ["", "x", ""]},
    ],
    ids=str,
)
def test_unused_column_that_may_be_terminal_flag_is_refused(tmp_path, columns):
    with pytest.raises(fq.InputError, match=f"{next(iter(columns))}.*terminated=False"):
        read_flags(tmp_path, columns)
    assert not any(read_flags(tmp_path, columns, terminated=False))


def test_other_unused_columns_are_ignored(tmp_path):
    columns = {"episode": [0, 0, 1], "truncated": [0, 1, 0], "note": list("pqr"), "site": 1}
    assert not any(read_flags(tmp_path, columns))


def test_conflicting_terminal_flags_are_refused(tmp_path):
    columns = {"terminal": [0, 1, 0], "terminated": [0, 0, 1]}
    with pytest.raises(fq.InputError, match="differ"):
        read_flags(tmp_path, columns)
    assert read_flags(tmp_path, columns, terminated="terminal") == [False, True, False]


@pytest.mark.parametrize("method", ["act", "values"])
def test_task_is_required_with_several_tasks(method):
    q = fitted_q([Transitions(**PARTS)] * 2, gamma=0)
    with pytest.raises(fq.InputError, match="pass task="):
        getattr(q, method)(STATES)


@pytest.mark.parametrize("part", PARTS)
def test_permuted_row_labels_are_refused(part):
    with pytest.raises(fq.InputError, match=f"{part}.*another order"):
        Transitions(**PARTS | {part: PARTS[part][::-1]})


def test_repeated_row_labels_from_a_lookup_are_paired_by_position():
    states, next_states = STATES.loc[[2, 0, 1, 0]], STATES.loc[[0, 1, 2, 2]]
    batch = Transitions(states, np.zeros(4), pd.Series(range(4)), next_states)
    np.testing.assert_array_equal(batch.next_states, next_states)


def test_shifted_row_labels_are_paired_by_position():
    batch = Transitions(STATES[:-1], np.zeros(7), STATES["a"][1:], STATES[1:])
    np.testing.assert_array_equal(batch.rewards, batch.next_states["a"])


@pytest.mark.parametrize(
    "options",
    [
        {"feature_map": lambda states: states.sort_values("a")},
        {"allowed": lambda states: states.sort_values("a") < 9},
        {"allowed": lambda states: pd.DataFrame(True, states.index, [1, 0])},
        {"gamma": pd.Series({"south": 0.1, "north": 0.2})},
        {"q_max": pd.Series({"south": 1, "north": 2})},
    ],
)
def test_permuted_labels_of_options_are_refused(options):
    with pytest.raises(fq.InputError, match="order"):
        fitted_q(dict.fromkeys(["north", "south"], Transitions(**PARTS)), **options)


def test_state_names_in_another_order_are_refused():
    arrays = PARTS | {"states": STATES.to_numpy(), "next_states": STATES.to_numpy()}
    for parts in (PARTS, arrays | {"next_states": STATES.add_prefix("next_")}):
        with pytest.raises(fq.InputError, match="order"):
            Transitions(**parts, state_names=["b", "a"])
    with pytest.raises(fq.InputError, match="order"):
        fitted_q([Transitions(**PARTS), Transitions(**arrays, state_names=["b", "a"])])


def test_frames_are_aligned_by_name_after_a_task_of_arrays_and_for_allowed():
    arrays = Transitions(**PARTS | {"states": STATES.to_numpy(), "next_states": STATES.to_numpy()})
    swapped = Transitions(**PARTS | {"states": STATES[["b", "a"]]})
    q = fitted_q(
        [arrays, Transitions(**PARTS), swapped],
        gamma=0,
        allowed=lambda states: (np.asarray(states)[:, :1] > 0) == [False, True],
    )
    np.testing.assert_allclose(q.coef[:, :, 2], [[1, 0], [1, 0]], atol=1e-8)
    np.testing.assert_array_equal(q.act(STATES[["b", "a"]], 2), STATES["a"] > 0)


@pytest.mark.parametrize("wrap", [lambda step: step, make_pipeline], ids=["bare", "pipeline"])
@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_stateless_transformer_with_feature_names(tmp_path, wrap, convert):
    states, transformer = (
        convert(STATES),
        FunctionTransformer(np.tanh, feature_names_out="one-to-one"),
    )
    batch = Transitions(states, np.zeros(8), np.tanh(STATES["a"]), states)
    q = fitted_q(batch, gamma=0, feature_map=wrap(transformer))
    assert q.feature_names == (["a", "b"] if convert is pd.DataFrame else ["x0", "x1"])
    q.save(tmp_path / "q.npz")
    loaded = fq.rl.QFunction.load(tmp_path / "q.npz", wrap(transformer))
    np.testing.assert_allclose(loaded.values(states)[:, 0], batch.rewards, atol=1e-8)
