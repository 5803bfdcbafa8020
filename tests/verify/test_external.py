"""Solvers that run as commands."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.verify import Command

PROBLEM = fq.lasso(np.eye(2), [3.0, -0.5], 2.0)


def create_python_command(code, timeout=30):
    return Command(shlex.join([sys.executable, "-Ic", f"import os, sys, time; {code}"]), timeout)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_example_passes_and_is_diagnosed_under_another_scale(tmp_path):
    source, program = Path(__file__).parents[2] / "problems/external/lasso.c", tmp_path / "a lasso"
    subprocess.run(["cc", "-O2", "-o", program, source, "-lm"], check=True)
    solver = Command(shlex.quote(str(program)))
    assert fq.check(solver, search_seconds=0).passed
    assert fq.check(solver, scale="half_sum", only="tall").diagnoses[0].kind == "lambda_scale"


def test_problem_file_format(tmp_path):
    copy = tmp_path / "copy"
    solver = create_python_command(
        f"os.rename(sys.argv[1], {str(copy)!r}); open(sys.argv[2], 'w').write('1 2\\n3 4\\n5 6')"
    )
    X, y = [np.array([[1, 0.1]]), np.array([[3.0, 4.0]])], [np.array([5.0]), np.array([6.0])]
    coef, intercept = solver(X, y, 0.5, groups=[[1], [0]], intercept=True)
    assert coef.tolist() == [[1, 2], [3, 4]] and intercept.tolist() == [5, 6]
    assert copy.read_text().splitlines() == [
        *("cvxfqi-problem 1", "X 1 2", "1 0.10000000000000001", "y 1 1", "5"),
        *("X 1 2", "3 4", "y 1 1", "6", "lam 1 1", "0.5"),
        *("groups 2 1", "1", "0", "intercept 1 1", "1"),
    ]


@pytest.mark.parametrize(
    ("code", "reason", "expected_text"),
    [
        ("open(sys.argv[2], 'w').write('2 0')", "", "proved optimal"),
        ("open(sys.argv[2], 'w').write('2\\n-nan')", "non_finite", "NaN"),
        ("open(sys.argv[2], 'w').write('2 0 0')", "shape", "(3,)"),
        ("open(sys.argv[2], 'w').write('two')", "crash", "not a table of numbers"),
        ("pass", "crash", "wrote nothing"),
        ("sys.exit('out of memory')", "crash", "exit 1: out of memory"),
        ("os.kill(os.getpid(), 9)", "crash", "killed"),
    ],
)
def test_command_outcomes(code, reason, expected_text):
    verdict = fq.judge(PROBLEM, create_python_command(code))
    assert verdict.reason == reason and expected_text in verdict.message


def test_missing_intercept_is_reported():
    problem = fq.lasso(np.eye(2), [3.0, -0.5], 2.0, intercept=True)
    verdict = fq.judge(problem, create_python_command("open(sys.argv[2], 'w').write('2 0')"))
    assert "last line, the intercept" in verdict.message


def test_command_times_out():
    assert (
        fq.judge(PROBLEM, create_python_command("time.sleep(60)", timeout=0.2)).reason == "timeout"
    )


@pytest.mark.parametrize("line", ["", "no-such-program-here", "'open quote"])
def test_invalid_command_raises_input_error(line):
    with pytest.raises(fq.InputError, match="command"):
        Command(line)
