"""`cvxfqi check` and `cvxfqi judge`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from cvxfqi.cli import main

SOLVERS = """
from sklearn.linear_model import Lasso

def alpha(X, y, lam):
    print("solver output")
    return Lasso(lam, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(X, y).coef_
"""
# The optimum at lam = 4 with an intercept: a = 1.5, b = -0.5, intercept 3.
DATA = "a,b,y\n1,1,4\n1,-1,6\n-1,1,0\n-1,-1,2\n"
JUDGE = ["--target", "y", "--penalty", "lasso", "--lam", "4", "--intercept"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "solvers.py").write_text(SOLVERS)
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "data.csv").write_text(DATA)
    return tmp_path


def test_built_in_backends_pass_by_default(capsys):
    assert main(["check"]) == 0
    output = capsys.readouterr().out
    assert output.count("PASS: native") == output.count("PASS: proximal") == 4


def test_exit_status_matches_the_verdict(capsys, directory):
    command = ["check", "solvers.py:alpha", "--family", "lasso", "--no-isolate"]
    assert main([*command, "--scale", "half-mean", "--search-seconds", "0"]) == 0
    assert capsys.readouterr().out.startswith("PASS")
    assert main([*command, "--json", "--html", "report.html"]) == 1
    record = json.loads(capsys.readouterr().out)
    assert not record["passed"] and record["diagnoses"][0]["kind"] == "lambda_scale"
    assert "half_mean" in (directory / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(os.name != "posix", reason="calls the C library's puts")
def test_c_output_does_not_corrupt_json_and_snippet_is_self_contained(directory, capsys):
    (directory / "noisy.py").write_text(
        "import ctypes, os\n"
        "f = lambda X, y, lam: [os.write(1, b'a'), ctypes.CDLL(None).puts(b'b'), X.T @ y][2]\n"
    )
    arguments = [
        "check",
        "noisy.py:f",
        "--family",
        "lasso",
        "--only",
        "tall",
        "--json",
        "--no-isolate",
    ]
    command = [sys.executable, "-c", f"from cvxfqi.cli import main; main({arguments})"]
    record = json.loads(subprocess.check_output(command))
    exec(record["diagnoses"][0]["snippet"], {})
    assert capsys.readouterr().out.startswith("fail: objective")


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["solvers.py:alpha"], "--family"),
        (["solvers.py", "--family", "lasso"], "FILE.py:FUNCTION"),
        (["solvers.py:beta", "--family", "lasso"], "no function or object 'beta'"),
        (["solvers.py:alpha", "--family", "lars"], "--family is 'lars'"),
        (["absent.module:f", "--family", "lasso"], "No module named"),
        (["absent.py:f", "--family", "lasso"], "no such file"),
        (["broken.py:f", "--family", "lasso"], "SyntaxError"),
        (["simplex", "--family", "lasso"], "backend 'simplex'"),
        (["--command", "no-such-program", "--family", "lasso"], "program"),
        (["solvers.py:alpha", "--family", "lasso", "--html", "solvers.py"], "--html"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(arguments, expected_text, capsys):
    assert main(["check", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("w.txt", "1.5\n-0.5\n3\n", 0),
        ("w.txt", "1.5\n-0.5\n0\n", 1),
        ("w.txt", "1.5\n-0.5\n", 2),
        ("w.csv", "name,coef\n(Intercept),3\nb,-0.5\na,1.5\n", 0),
        ("w.csv", "name,coef\na,-0.5\nb,1.5\n(intercept),3\n", 1),
        ("w.csv", "name,coef\nb,1.5\nfirst,-0.5\n(intercept),3\n", 2),
        ("w.csv", "row,coef\n1,1.5\n0,-0.5\n2,3\n", 2),
        ("w.csv", "row,coef\n0,1.5\n1,-0.5\n2,3\n", 0),
        ("w.json", '{"coef": [1.5, -0.5], "intercept": 3}', 0),
        ("w.json", '{"coef": [1.5, -0.5]}', 2),
        ("w.json", "[", 2),
    ],
)
def test_judge_reads_an_answer_from_a_file(name, text, status, directory):
    (directory / name).write_text(text)
    assert main(["judge", "data.csv", name, *JUDGE]) == status


@pytest.mark.parametrize("name", ["w.csv", "w.json", "w.npz"])
def test_saved_solution_passes_only_at_its_own_lam(name, capsys):
    assert main(["solve", "data.csv", *JUDGE, "--save", name]) == 0
    assert main(["judge", "data.csv", name, *JUDGE]) == 0
    capsys.readouterr()
    assert main(["judge", "data.csv", name, *JUDGE, "--lam", "8", "--json"]) == 1
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["better"], [1, 0], atol=1e-8)


def test_solver_imports_its_siblings_and_import_state_is_restored(directory):
    (directory / "sibling.py").write_text("from solvers import alpha\n")
    (directory / "lazy.py").write_text(
        "def solve(X, y, lam):\n    import sibling\n    return sibling.alpha(X, y, lam)\n"
    )
    expected = list(sys.path), sys.stdout
    options = ["--family", "lasso", "--scale", "half-mean", "--only", "tall"]
    assert main(["check", "lazy.py:solve", *options]) == 0
    assert (sys.path, sys.stdout) == expected
    assert not {"lazy", "sibling", "solvers"} & set(sys.modules)


@pytest.mark.parametrize(
    ("name", "options"),
    [("first_package.fit:solve", []), ("second_package/fit.py:solve", ["--no-isolate"])],
)
def test_solver_in_a_package_can_use_relative_imports(name, options, directory):
    (package := directory / f"{name.partition('_')[0]}_package").mkdir()
    (package / "__init__.py").write_text("FACTOR = 0\n")
    (package / "fit.py").write_text(
        "import ctypes\nfrom . import FACTOR\nUNPICKLABLE = ctypes.pointer(ctypes.c_int(1))\n"
        "solve = lambda X, y, lam: FACTOR * UNPICKLABLE[0] * X[0]\n"
    )
    assert main(["check", name, "--family", "lasso", "--only", "lam/above-max", *options]) == 0


@pytest.mark.parametrize(
    "family",
    ["ridge", "elastic-net:0.3", "sparse-group-lasso", "overlapping-group-lasso", "row-max",
     "fused-lasso", "sorted-l1", "non-negative", "box:-1,1", "bounded-least-squares --loss huber"],
)  # fmt: skip
def test_every_builtin_penalty_is_a_family(family):
    assert (
        main(["check", "auto", "--only", "tall", "--no-isolate", "--family", *family.split()]) == 0
    )


def test_estimator_class_is_instantiated_in_the_check_and_the_snippet(capsys):
    options = ["--family", "lasso", "--only", "tall", "--no-isolate", "--json"]
    assert main(["check", "solvers.py:Lasso", *options]) == 1
    [diagnosis] = json.loads(capsys.readouterr().out)["diagnoses"]
    assert diagnosis["kind"] == "lambda_scale" and "['Lasso']()" in diagnosis["snippet"]
    assert main(["check", "sklearn.pipeline:Pipeline", *options]) == 2
    assert "name an instance" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        "--family elastic-net:0.3",
        "--family sorted-l1",
        "--family terms.py:penalty --loss terms.py:loss",
    ],
)
def test_snippet_defines_its_penalty_and_loss(options, directory, capsys):
    (directory / "terms.py").write_text(
        "import cvxpy as cp\n"
        "penalty = lambda W: cp.norm1(W)\n"
        "loss = lambda prediction, target: cp.square(prediction - target)\n"
        "solve = lambda X, y, lam, weights=None: 1 / 0\n"
    )
    command = f"check terms.py:solve {options} --single-task --only tall --no-isolate --json"
    assert main(command.split()) == 1
    exec(json.loads(capsys.readouterr().out)["diagnoses"][0]["snippet"], {})
    assert "ZeroDivisionError" in capsys.readouterr().out
