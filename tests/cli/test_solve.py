import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso, MultiTaskLasso, QuantileRegressor

import cvxfqi as fq
from cvxfqi.cli import main

rng = np.random.default_rng(4)
X = rng.normal(size=(36, 3)).round(4)
Y = (X[:, :2] @ [[2, 1], [-1, 3]] + 0.3 * rng.normal(size=(36, 2)) + 4).round(4)
y, SITE = Y[:, 0], np.array(["west", "=east"] * 18)
NAMES = ["dose", "[bold]age", "noise"]
FRAME = pd.DataFrame(X, columns=NAMES).assign(site=SITE, y=y)
LASSO = "--target y --ignore site --penalty lasso --lam 9"
TASK_LASSO = LASSO.replace("--ignore", "--task")


@pytest.fixture(autouse=True)
def data_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)
    np.savez("data.npz", X=X, y=y, task=SITE, feature_names=NAMES)


@pytest.fixture
def solve(capsys):
    def run(command_line):
        assert main(["solve", *command_line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_lasso_matches_scikit_learn(solve):
    FRAME.assign(w=np.arange(36)).to_csv("data.csv")
    options = "--lam 0.2 --scale half-mean --intercept --sample-weight w --ignore site"
    result = solve(f"data.csv --target y --penalty lasso {options}")
    expected = Lasso(0.2, tol=1e-13).fit(X, y, sample_weight=np.arange(36))
    assert result["features"] == NAMES and result["lam"] == 0.2
    assert result["coef"] == pytest.approx(expected.coef_, abs=1e-6)
    assert result["intercept"] == pytest.approx(expected.intercept_, abs=1e-6)
    assert result["gap"] <= 1e-8 * result["objective"]


def test_several_targets_share_the_design(solve):
    FRAME[NAMES].assign(y=y, z=Y[:, 1]).to_csv("data.csv")
    result = solve("data.csv --target y --target z --penalty group_lasso --lam 36")
    expected = MultiTaskLasso(0.5, fit_intercept=False, tol=1e-13).fit(X, Y)
    np.testing.assert_allclose(result["coef"], expected.coef_.T, atol=1e-6)


@pytest.mark.parametrize("source", ["data.npz", "european.csv --target Y --task Site"])
def test_tasks_and_lam_ratio(solve, source):
    with open("european.csv", "w", encoding="utf-8-sig") as file:
        file.write("A title\n\n" + FRAME.to_csv(sep=";", decimal=",", index=False))
    result = solve(f"{source} --penalty trace-norm --lam-ratio 0.3")
    designs, targets = [X[::2], X[1::2]], [y[::2], y[1::2]]
    gradient = [2 * A.T @ b for A, b in zip(designs, targets, strict=True)]
    assert result["lam"] == pytest.approx(0.3 * np.linalg.norm(gradient, 2))
    assert result["tasks"] == ["west", "=east"]
    optimum = fq.trace_norm(designs, targets, result["lam"]).to_cvxpy().solve("CLARABEL")
    assert result["objective"] == pytest.approx(optimum, rel=1e-6)


def test_the_bound_takes_its_rows_from_a_table_an_archive_or_x(solve):
    pd.DataFrame(np.diag([1, 2, 4]), columns=NAMES).iloc[:, ::-1].to_csv("f.csv", index=False)
    np.savez("box.npz", X=X, y=y, features=np.diag([1, 2, 4]))
    limit = 1 / np.array([1, 2, 4])
    expected = lsq_linear(X, y, (-limit, limit), "bvls").x
    for source in "box.npz", "data.csv --target y --ignore site --bound-features f.csv":
        assert solve(f"{source} --bound 1")["coef"] == pytest.approx(expected, abs=1e-6)
    for penalty in "--penalty bounded", "--penalty lasso --lam-ratio 0.1":
        coef = solve(f"data.csv --target y --ignore site --bound 1 {penalty}")["coef"]
        assert np.abs(X @ coef).max() == pytest.approx(1)


def test_text_lists_the_chosen_features_and_what_was_left_out(capsys):
    FRAME.assign(y=[np.nan, *y[1:]], unit="mg").to_csv("data.csv", index=False)
    assert main(f"solve data.csv {LASSO} --intercept --drop-incomplete".split()) == 0
    out = capsys.readouterr().out
    assert "[bold]age" in out and "noise" not in out and "(proved)" in out
    assert "'unit'" in out and "1 of 36 rows" in out


def test_saved_formats_equal_the_printed_solution(solve):
    for name in "out.json", "out.npz", "out.csv":
        result = solve(f"data.csv {TASK_LASSO} --intercept --save {name}")
    with open("out.json") as text, np.load("out.npz") as arrays, open("out.csv") as table:
        assert json.load(text) == result == {name: arrays[name].tolist() for name in arrays}
        header, *rows = csv.reader(table)
    assert header == ["feature (cvxfqi-solution 1)", "west", "'=east"]
    assert [list(map(float, row[1:])) for row in rows] == [*result["coef"], result["intercept"]]


def test_cv_takes_the_lam_of_least_error_and_draws_it(solve, tmp_path):
    result = solve("data.npz --penalty trace-norm --intercept --plot cv.svg --cv 3 --n-lams 16")
    assert result["cv_lams"][15] == pytest.approx(1e-3 * result["cv_lams"][0])
    errors = np.array(result["cv_errors"])
    assert errors.shape[1] == 3 and errors.mean(axis=1).min() < 0.2
    assert result["lam"] == result["cv_lams"][errors.mean(axis=1).argmin()]
    assert "Cross-validation" in (tmp_path / "cv.svg").read_text()


def test_cv_reports_lam_at_the_edge_of_the_grid(capsys):
    np.savez("exact.npz", X=X, y=X.sum(axis=1))  # without noise, the least lam is the best
    for file, at_edge in (("exact.npz", True), ("data.npz", False)):
        command_line = f"solve {file} --penalty lasso --intercept --cv 3".split()
        assert main(command_line) == 0
        assert ("edge of the grid" in capsys.readouterr().out) == at_edge
        assert main([*command_line, "--json"]) == 0
        assert ("edge of the grid" in capsys.readouterr().err) == at_edge


def test_compare_shows_answers_and_reasons(capsys):
    command_line = "compare data.npz --penalty trace-norm --lam 9 --backend scs --backend ecos"
    assert main([*command_line.split(), "--backend", "proximal", "--json"]) == 0
    scs, ecos, proximal = json.loads(capsys.readouterr().out)["backends"]
    assert scs["objective"] == pytest.approx(proximal["objective"], rel=2e-6)
    assert ecos["status"] == "unsupported" and ecos["reason"] and "coef" not in ecos
    assert main(command_line.split()) == 0
    assert f"{scs['objective']:.10g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        (f"solve none.csv {LASSO}", "does not exist"),
        ("solve data.csv --penalty lasso --lam 1", "--target"),
        ("solve data.csv --target y --penalty lasso", "exactly one of"),
        (f"solve data.csv {LASSO} --cv", "exactly one of"),
        ("solve data.csv --target y --lam 1", "--penalty"),
        ("solve data.csv --target y --bound 1 --lam 1", "no lam"),
        ("solve data.csv --target y --bound -1", "bound"),
        ("solve data.csv --target y --penalty lasso --lam nan", "lam is NaN"),
        (f"solve data.csv {LASSO} --task y", "more than one role"),
        ("solve data.csv --target site --bound 1", "line 2, column 'site'"),
        (f"solve data.csv {LASSO} --backend nope", "nope"),
        (f"compare data.csv {LASSO} --backend nope", "nope"),
        (f"solve data.csv {LASSO} --save data.csv", "overwrite"),
        (f"solve data.csv {LASSO} --save no/out.csv", "no such directory"),
        ("solve data.npz --target z --bound 1", "no array 'z'"),
    ],
)
def test_bad_input_is_one_line_and_status_2(capsys, command_line, cause):
    assert main(command_line.split()) == 2
    out, err = capsys.readouterr()
    assert not out and cause in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X[:0], "y": y[:0]}, "X has shape (0, 3)"),
        ({"X": X, "y": y, "task": SITE[1:]}, "task has shape (35,)"),
        ({"X": [X, X], "y": [y, y], "task": [SITE, SITE]}, "task labels need"),
        ({"X": X, "y": y, "feature_names": ["a"]}, "feature_names"),
    ],
)
def test_invalid_archive_error_names_the_cause(capsys, arrays, cause):
    np.savez("bad.npz", **arrays)
    assert main(["solve", "bad.npz", "--bound", "1"]) == 2
    assert cause in capsys.readouterr().err


def test_index_column_is_a_feature_only_on_request(solve):
    FRAME.rename_axis("Unnamed: 0").to_csv("data.csv")
    result = solve(f"data.csv {LASSO}")
    assert result["features"] == NAMES and "row labels: 'Unnamed: 0'" in result["notes"][-1]
    for option in "--ignore", "--feature":
        assert main(["solve", "data.csv", *LASSO.split(), option, "Unnamed: 0"]) == 0


def test_loss_is_used_recorded_and_judged(solve):
    options = f"{LASSO} --intercept --loss quantile:0.25".replace("--lam 9", "--lam 2")
    result = solve(f"data.csv {options} --save out.csv")
    expected = QuantileRegressor(quantile=0.25, alpha=2 / len(y)).fit(X, y)
    assert result["coef"] == pytest.approx(expected.coef_, abs=1e-6)
    assert (result["loss"], result["version"]) == ("QuantileLoss(0.25)", 2)
    assert pd.read_csv("out.csv").columns[0] == "feature (cvxfqi-solution 2, QuantileLoss(0.25))"
    assert main(["judge", "data.csv", "out.csv", *options.split()]) == 0
    assert main(["judge", "data.csv", "out.csv", *options.split(), "--loss", "quantile"]) == 1


@pytest.mark.parametrize("loss", ["hinge", "poisson:2", "huber:wide", "quantile:2", "logistic"])
def test_invalid_loss_is_bad_input(loss):
    assert main(["solve", "data.csv", *LASSO.split(), "--loss", loss]) == 2
