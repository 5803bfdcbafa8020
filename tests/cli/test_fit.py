import csv

import numpy as np
import pytest

from cvxfqi.cli import main
from cvxfqi.rl.fqi import QFunction

# Walking from the hall costs 1.5 and reaches the door, where walking earns 10 and ends the episode.
CLEAN = """task,room,action,reward,next_room,terminated
=a,hall,walk,-1.5,door,0
=a,hall,wait,-1,hall,0
=a,door,walk,10,,1
=a,door,wait,-1,door,0
b,hall,walk,-2.5,hall,0
b,door,walk,1,door,1
"""
SPREADSHEET_EXPORT = "\ufeffMy log\n\n" + (
    CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n").replace(",", ";").replace(".", ",")
).replace("action;reward;next_room;terminated", " Action ;REWARD;Next_Room;Done")


def run_fit(tmp_path, text, *options):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    return main(["fit", str(tmp_path / "log.csv"), *map(str, options)])


@pytest.mark.parametrize("text", [CLEAN, SPREADSHEET_EXPORT], ids=["clean", "as saved"])
def test_table_gives_exact_values(tmp_path, capsys, text):
    model, policy = tmp_path / "q.npz", tmp_path / "policy.csv"
    assert run_fit(tmp_path, text, "--gamma", 0.5, "--save", model, "--policy", policy) == 0
    assert "no sample" in capsys.readouterr().out
    q = QFunction.load(model)
    assert q.feature_names == ["room=door", "room=hall"] and q.actions.tolist() == ["wait", "walk"]
    np.testing.assert_allclose(q.values(np.eye(2), "=a"), [[4, 10], [0.75, 3.5]])
    np.testing.assert_allclose(q.values(np.eye(2), "b"), [[-np.inf, 1], [-np.inf, -5]])
    rows = list(csv.reader(policy.read_text().splitlines()))
    assert rows[1][:3] == ["'=a", "0", "walk"] and rows[-1][3] == ""


@pytest.mark.parametrize("penalty", ["lasso", "group-lasso"])
def test_selected_features_are_printed(tmp_path, capsys, penalty):
    x = np.random.default_rng(0).normal(size=(60, 4))
    lines = [f"{a},{b},{c},{d},{10 * (i % 2)},{3 * a}" for i, (a, b, c, d) in enumerate(x)]
    text = "\n".join(["speed,noise,next_speed,next_noise,action,reward", *lines])
    assert run_fit(tmp_path, text, "--penalty", penalty, "--lam", 60, "--gamma", 0.2) == 0
    assert "1 of 2 features chosen: speed\n" in capsys.readouterr().out


@pytest.mark.parametrize("options", [[], ["--terminated", "Done"]])
def test_done_at_time_limit_is_not_termination(tmp_path, options):
    text = "x,action,reward,next_x,done,truncated\n1,0,1,1,1,1\n1,0,1,1,0,0\n"
    assert run_fit(tmp_path, text, *options, "--save", tmp_path / "q.npz") == 0
    np.testing.assert_allclose(QFunction.load(tmp_path / "q.npz").values([1]), [[10]])


def test_divergence_exits_1(tmp_path, capsys):
    assert run_fit(tmp_path, "x,action,reward,next_x\n1,0,1,2\n2,0,1,2\n", "--no-intercept") == 1
    assert "DIVERGED" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("10,,1", "10,,0"), [], "line 4, column 'next_room'"),
        (CLEAN.replace("10,,1", "10,,maybe"), [], "line 4, column 'terminated'"),
        (CLEAN.replace("next_room", "other"), [], "has no state"),
        ("x,next_x,next_y,action,reward\n1,1,1,0,1\n", [], "no column 'y'"),
        (CLEAN, ["--reward", "gain"], "no column 'gain'"),
        (CLEAN, ["--lam", 1], "--penalty"),
    ],
)
def test_bad_input_exits_2(tmp_path, capsys, text, options, message):
    assert run_fit(tmp_path, text, *options) == 2
    assert message in capsys.readouterr().err


def test_no_terminated_accepts_an_unused_binary_column(tmp_path, capsys):
    text = "x,action,reward,next_x,promo\n1,0,1,1,1\n1,0,1,1,0\n"
    assert run_fit(tmp_path, text) == 2
    assert "--no-terminated" in capsys.readouterr().err
    assert run_fit(tmp_path, text, "--no-terminated", "--save", tmp_path / "q.npz") == 0
    np.testing.assert_allclose(QFunction.load(tmp_path / "q.npz").values([1]), [[10]])


def test_evaluate_matches_categories_by_name(tmp_path, capsys):
    rows = ["hall,walk,-2,door,0", "door,walk,8,,1"] * 2 + ["attic,wait,0,attic,0"]
    header = "room,action,reward,next_room,terminated\n"
    (tmp_path / "held_out.csv").write_text(header + "\n".join(rows[:4]))
    text = header + "\n".join(rows)
    assert run_fit(tmp_path, text, "--gamma", 0.5, "--evaluate", tmp_path / "held_out.csv") == 0
    assert "held-out log: 2, 95% interval [2, 2]" in capsys.readouterr().out
    (tmp_path / "held_out.csv").write_text(text.replace("room", "area"))
    assert run_fit(tmp_path, text, "--evaluate", tmp_path / "held_out.csv") == 2
    assert "differ in the state" in capsys.readouterr().err


def test_select_saves_the_best_candidate(tmp_path, capsys):
    # The best action is x. At lam = 1000 the lasso ignores x, and earns half as much.
    rows = [f"{x},{action},{int(x == action)},0,1" for x in (0, 1) for action in (0, 1)] * 20
    text = "\n".join(["x,action,reward,next_x,done", *rows])
    options = ["--penalty", "lasso", "--lam", 1000, "--lam", 0.1, "--min-samples", 2]
    assert run_fit(tmp_path, text, *options) == 2
    assert "need --select" in capsys.readouterr().err
    assert run_fit(tmp_path, text, *options, "--select", "--save", tmp_path / "q.npz") == 0
    output = capsys.readouterr().out
    assert "lam=1000.0, min_samples=2: 0.5," in output and "lam=0.1, min_samples=2: 1," in output
    assert QFunction.load(tmp_path / "q.npz").act([0, 1]).tolist() == [0, 1]
