import csv

import numpy as np
import pytest
from scipy import stats

from cvxfqi.cli import main
from cvxfqi.experiments import blackjack, chain_walk
from cvxfqi.experiments.comparison import (
    FIRST_TUNING_SEED,
    compare_methods,
    compute_interval,
    evaluate_claim,
)


def test_lam_is_chosen_on_other_seeds_than_those_reported(tmp_path):
    def trial(setting, grid, seed):  # the best lam is 2 while tuning, and 3 afterwards
        best = 2 if seed >= FIRST_TUNING_SEED else 3
        return {method: [abs(lam - best) + seed for lam in grid[method]] for method in grid}

    result = compare_methods(trial, {("a",): {"lasso": (1, 2, 3)}}, 2, 3, tmp_path, progress=False)
    assert result.lams == {("a", "lasso"): 2}
    assert result["a", "lasso"].tolist() == [1, 2, 3]


def test_interval_matches_student_t():
    samples = np.random.default_rng(0).normal(size=5)
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    assert compute_interval(samples)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("mean", "within", "verdict"),
    [
        (-1, None, "reproduced"),
        (-0.1, None, "inconclusive"),
        (1, None, "contradicted"),
        (0.1, 0.5, "reproduced"),
        (0.4, 0.5, "inconclusive"),
        (-1, 0.5, "contradicted"),
    ],
)
def test_claim_verdict_depends_on_whole_interval(mean, within, verdict):
    assert (
        evaluate_claim("", "", mean + np.array([-0.1, 0, 0.1]), within)[-1].split(": ")[-1]
        == verdict
    )


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_chain_walk_beats_random_play_with_the_same_numbers_for_any_n_jobs(tmp_path, monkeypatch):
    monkeypatch.setitem(chain_walk.SIZES, "quick", ((17, 24), (2, 10), 1, 2))
    monkeypatch.setattr(chain_walk, "LAMS", (0.5,))

    def run_experiment(jobs):
        assert main(["experiment", "chain-walk", "--jobs", jobs, "--out", str(tmp_path)]) == 0
        return {path: path.read_text() for path in sorted((tmp_path / "checkpoint").iterdir())}

    serial = run_experiment("1")
    for path in list(serial)[::4]:  # the parallel run repeats these jobs
        path.unlink()
    assert run_experiment("2") == serial
    rows = read_rows(tmp_path / "chain-walk.csv")
    assert len(rows) == 16 and all(0 <= float(row["mean"]) < 2.5 for row in rows)  # random: 3.1
    assert sorted(f.name for f in tmp_path.glob("*.png")) == [
        "figure-2.png",
        "figure-3.png",
    ]


def test_blackjack_policies_lie_between_perfect_and_random_play(tmp_path, monkeypatch):
    monkeypatch.setitem(blackjack.SIZES, "quick", ((150,), 4000, 1, 2))
    monkeypatch.setattr(blackjack, "LAMS", {"full": (20.0,), "reduced": (2.0,)})
    monkeypatch.setattr(blackjack, "ITERATIONS", 2)
    assert "Reduced: FL beats GL" in blackjack.run(tmp_path, progress=False)
    rows = read_rows(tmp_path / "blackjack.csv")
    assert len(rows) == 6 and all(0 < float(row["mean"]) < 25 for row in rows)  # random: over 30
    assert sorted(f.name for f in tmp_path.glob("*.png")) == ["figure-4a.png", "figure-4b.png"]
