"""Penalties, losses, groups and one-hot encoding on the command line."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxfqi as fq
from cvxfqi.cli import main
from cvxfqi.cli.choices import PENALTY_CHOICES
from cvxfqi.cli.terms import parse_penalty
from cvxfqi.penalties.builtin import BUILTIN_PENALTIES

rng = np.random.default_rng(5)
NUMBERS = rng.normal(size=(30, 3)).round(3)
SITE = np.array(["north", "=east", "none"] * 10)
y = (NUMBERS @ [2, -1, 0.5] + 3 * (SITE == "north") + rng.normal(size=30)).round(3)
FRAME = pd.DataFrame(NUMBERS, columns=["age1", "age2", "dose"]).assign(site=SITE, y=y)
X = np.column_stack([NUMBERS, SITE == "=east", SITE == "none", SITE == "north"])
FEATURES = ["age1", "age2", "dose", "site==east", "site=none", "site=north"]
USER_MODULE = """
import cvxpy as cp
import cvxfqi as fq
print("loading")
def penalty(W): return cp.sum(cp.pos(W) + 3 * cp.neg(W))
def make_penalty(): return fq.Penalty.from_cvxpy(penalty)
instance = make_penalty()
def increasing(W): return W[1:] >= W[:-1]
def loss(prediction, target): return cp.abs(prediction - target)
def concave(W): return -cp.norm1(W)
def broken(): return 1 / 0
number = 3
"""


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)
    Path("mine.py").write_text(USER_MODULE)


def solve_table(capsys, *options, file="data.csv"):
    assert main(["solve", file, "--target", "y", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def sum_group_norms(w, *groups):
    return sum(cp.norm2(w[group]) for group in groups)


@pytest.mark.parametrize(
    ("options", "cost"),
    [
        ("group-lasso", lambda w: sum_group_norms(w, [0], [1], [2], [3, 4, 5])),
        ("group-lasso --group age*", lambda w: sum_group_norms(w, [0, 1], [2], [3, 4, 5])),
        ("group-lasso --group Dose,site", lambda w: sum_group_norms(w, [0], [1], [2, 3, 4, 5])),
        (
            "sparse-group-lasso:0.25",
            lambda w: 0.25 * cp.norm1(w) + 0.75 * sum_group_norms(w, [0], [1], [2], [3, 4, 5]),
        ),
        ("elastic-net:0.2", lambda w: 0.2 * cp.norm1(w) + 0.4 * cp.sum_squares(w)),
        ("ridge+1e+0*lasso", lambda w: cp.norm1(w) + cp.sum_squares(w)),
        ("fused_lasso --penalty .5*lasso", lambda w: cp.tv(w) + 0.5 * cp.norm1(w)),
        ("sorted-l1:6,1", lambda w: cp.dotsort(cp.abs(w), [6, 5, 4, 3, 2, 1])),
        ("lasso+box:-0.5,+inf", lambda w: cp.norm1(w) + cp.transforms.indicator([w >= -0.5])),
        ("mine:penalty", lambda w: cp.sum(cp.pos(w) + 3 * cp.neg(w))),
        ("mine.py:make_penalty", lambda w: cp.sum(cp.pos(w) + 3 * cp.neg(w))),
        ("2*mine.py:instance", lambda w: 2 * cp.sum(cp.pos(w) + 3 * cp.neg(w))),
    ],
)
def test_penalty_gives_the_optimum_of_its_cvxpy_statement(capsys, options, cost):
    result = solve_table(capsys, "--lam", "8", "--penalty", *options.split())
    w = cp.Variable(6)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + 8 * cost(w))).solve("CLARABEL")
    assert result["features"] == FEATURES
    assert result["objective"] == pytest.approx(optimum, rel=1e-7)
    assert result["coef"] == pytest.approx(w.value, abs=1e-3)


def test_every_builtin_penalty_has_a_listed_name():
    names = PENALTY_CHOICES.removesuffix(" or your own MODULE:NAME").split(", ")
    texts = [name.split("[")[0].replace("FIRST,LAST", "2,1") for name in names]
    types = {type(parse_penalty(text.replace("LOWER,UPPER", "0,1"), 3)) for text in texts}
    assert types | {fq.FunctionalBound} == BUILTIN_PENALTIES  # --bound states the last


def test_overlapping_groups_and_groups_of_an_archive(capsys):
    options = "--penalty overlapping-group-lasso --lam 8 --group age* --group age2,dose"
    penalty = fq.OverlappingGroupNorm([[0, 1], [1, 2], [3, 4, 5]])
    expected = fq.Regression(X, y, penalty, 8).to_cvxpy().solve("CLARABEL")
    assert solve_table(capsys, *options.split())["objective"] == pytest.approx(expected, rel=1e-7)
    np.savez("data.npz", X=X, y=y, groups=list("abbaaa"))
    result = solve_table(capsys, "--penalty", "group-lasso", "--lam", "8", file="data.npz")
    assert result["notes"] == ["Groups: 'x0', 'x3', 'x4', 'x5'; 'x1', 'x2'"]


def test_user_constraint_needs_no_lam_and_user_loss_is_judged(capsys):
    options = ["--penalty", "mine:increasing", "--loss", "mine:loss"]
    result = solve_table(capsys, *options, "--save", "out.csv")
    w = cp.Variable(6)
    optimum = cp.Problem(cp.Minimize(cp.norm1(y - X @ w)), [cp.diff(w) >= 0]).solve("CLARABEL")
    assert result["objective"] == pytest.approx(optimum, rel=1e-7)
    assert main(["judge", "data.csv", "out.csv", "--target", "y", *options]) == 0


def test_one_hot_option_encodes_numbers_and_identifiers(capsys):
    FRAME.assign(site=np.arange(30) % 2 + 1.0, dose=["NA", "EU"] * 15).to_csv("data.csv")
    options = "--one-hot site --one-hot dose --feature age1 --penalty ridge --lam 1"
    features = solve_table(capsys, *options.split())["features"]
    assert features == ["age1", "site=1", "site=2", "dose=EU", "dose=NA"]


def test_drop_incomplete_drops_missing_categories_but_not_none(capsys):
    FRAME.assign(site=["NA", "", *SITE[2:]]).to_csv("data.csv", index=False)
    result = solve_table(capsys, "--drop-incomplete", "--penalty", "ridge", "--lam", "1")
    expected = np.linalg.solve(X[2:].T @ X[2:] + np.eye(6), X[2:].T @ y[2:])
    assert result["coef"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1.5] * 29 + ["see notes"], "line 31, column 'extra': 'see notes' is not a finite number"),
        ([f"P{i}" for i in range(30)], "looks like an identifier"),
        (["a", "b"] * 14 + ["a", "NA"], "could be a missing value or a category"),
        (["a", "b"] * 14 + ["a", ""], "is empty"),
        (["a", "b"] * 14 + ["a", "B"], "ambiguous beside 'b'"),
        (["late"] * 4 + [""] * 26, "looks like comments"),
        (["#REF!", "#DIV/0!"] * 15, "'#REF!' is not a finite number"),
        (["2020-01-05", "2020-01-06"] * 15, "is not a finite number"),
        (["a", "b"] * 14 + ["a", "Total"], "summary row"),
    ],
)
def test_doubtful_column_is_not_encoded(capsys, column, cause):
    FRAME.assign(extra=column).to_csv("data.csv", index=False)
    assert main(["solve", "data.csv", "--target", "y", "--bound", "1"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("group-lasso --lam 1 --ignore site", "is the plain lasso"),
        ("group-lasso --lam 1 --ignore site --group dose", "is the plain lasso"),
        ("ridge+sparse-group-lasso --lam 1 --ignore site", "is the plain lasso"),
        ("row-max --lam 1", "is the plain lasso"),
        ("lasso --lam 1 --group age*", "--group needs --penalty group-lasso"),
        ("group-lasso --lam 1 --group age1,weight", "'weight' matches none"),
        ("group-lasso --lam 1 --group age* --group age1,dose", "'age1' is in several groups"),
        ("ridge --lam-ratio 0.1", "give --lam or --cv"),
        ("non-negative --lam 1", "no lam"),
        ("lasso:2 --lam 1", "choose lasso"),
        ("lasso+ --lam 1", "choose lasso"),
        ("elastic-net:2 --lam 1", "l1_ratio"),
        ("absent:penalty --lam 1", "absent"),
        ("mine:absent --lam 1", "absent"),
        ("mine:number --lam 1", "not a Penalty"),
        ("mine:concave --lam 1", "convex"),
        ("mine:broken --lam 1", "ZeroDivisionError"),
    ],
)
def test_invalid_penalty_is_refused_with_its_cause(capsys, options, cause):
    assert main(["solve", "data.csv", "--target", "y", "--penalty", *options.split()]) == 2
    assert cause in capsys.readouterr().err


def test_fit_takes_groups_and_reports_a_plain_lasso(capsys):
    states = FRAME[["age1", "age2", "dose"]]
    log = states.join(states.add_prefix("next_")).assign(action=0, reward=3 * NUMBERS[:, 0], done=1)
    log.to_excel("log.xlsx", index=False)
    command = ["fit", "log.xlsx", "--penalty", "group-lasso", "--lam", "20"]
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert "chosen: age1\n" in out and "is the plain lasso" in err
    assert main([*command, "--group", "age*"]) == 0
    out, err = capsys.readouterr()
    assert "chosen: age1, age2\n" in out and not err
