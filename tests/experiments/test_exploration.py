import csv

import numpy as np

from cvxfqi.cli import main
from cvxfqi.experiments import exploration
from cvxfqi.experiments.exploration import Plan, Setting
from cvxfqi.experiments.exploration_norms import (
    compute_amplifier_norms,
    compute_early_norms,
    measure_bound_effect,
)


def test_command_writes_its_figures_and_numbers(tmp_path, monkeypatch, capsys):
    long = [Setting("DeepSea", 4, 130), Setting("Lock", 8, 130), Setting("Cube", 2, 160)]
    plan = Plan(2, long, [Setting("Twin", 2, 110)], Setting("NoisyLock", 4, 200))
    monkeypatch.setitem(exploration.SIZES, "quick", plan)
    assert not main(["experiment", "exploration", "--out", str(tmp_path)])
    assert "Lock-8" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 3
    rows = csv.DictReader((tmp_path / "exploration.csv").read_text("utf-8-sig").splitlines())
    late = {(row["setting"], row["agent"]): float(row["late_regret"]) for row in rows}
    assert late["Lock-8", "null space"] == late["Hub-40", "null space"] == 0
    assert late["Hub-40", "no safeguard"] == 50  # half of the best return, 100 times


def test_unclipped_norms_grow_exponentially_and_the_others_do_not():
    unclipped, clipped, null_space = compute_early_norms().values()
    assert (unclipped[:-10] / unclipped[10:]).min() > 1.3**10
    assert max(clipped.max(), null_space.max()) < 40**2


def test_amplifier_separates_the_two_norms():
    euclidean, functional = compute_amplifier_norms().values()
    assert euclidean[0] > 1e7 and np.all(functional <= 1)


def test_bound_decides_whether_the_better_action_is_tried():
    assert list(measure_bound_effect(5).values()) == [0, 1, 1, 1]
