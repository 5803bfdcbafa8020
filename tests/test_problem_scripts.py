import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cvxfqi as fq

PROBLEMS_DIRECTORY = Path(__file__).parents[1] / "problems"


@pytest.mark.parametrize("name", ["lasso", "group_lasso", "trace_norm", "bounded_least_squares"])
def test_script_matches_its_cvxpy_formulation_and_saves_a_plot(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "plot.png")])
    script = runpy.run_path(str(PROBLEMS_DIRECTORY / f"{name}.py"))
    plt.close("all")
    cvxpy_coef = script["W" if "W" in script else "w"].value
    assert cvxpy_coef == pytest.approx(fq.solve(script["problem"]).coef, abs=5e-3)
    out = capsys.readouterr().out
    assert "clarabel" in out and "not certified" not in out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
