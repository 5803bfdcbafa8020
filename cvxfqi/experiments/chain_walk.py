"""Section 6.1: Figure 2 (plain features) and Figure 3 (rotated features)."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cvxfqi.arrays import Array
from cvxfqi.experiments.comparison import (
    Comparison,
    Grid,
    Setting,
    compare_methods,
    evaluate_claim,
    get_size_settings,
    save_figure,
    write_claims,
)
from cvxfqi.problem.families import NORMS
from cvxfqi.rl.envs.chain_walk import GAMMA, ITERATIONS, ChainWalk
from cvxfqi.rl.fqi import fitted_q

# The dimensions, the numbers of tasks, the seeds that choose lam, and the seeds reported.
SIZES = {
    "quick": ((17, 64, 256, 512), (2, 5, 10), 3, 12),
    "paper": ((17, 32, 64, 128, 256, 512, 1024, 2048), (2, 5, 10), 5, 30),
}
LAMS = (0.1, 0.5, 1.5, 4.0)
FIGURES = {"plain": (2, ("lasso", "group_lasso")), "rotated": (3, ("group_lasso", "trace_norm"))}
STABILITY_MARGIN = 0.15  # a twentieth of a random policy's regret


def run(
    output_directory: str | Path,
    size: str = "quick",
    seeds: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> str:
    """Write the two figures, their numbers and the table of claims into `output_directory`."""
    directory = Path(output_directory)
    dimensions, task_counts, tuning_seeds, default_seeds = get_size_settings(SIZES, size)
    grids: dict[Setting, Grid] = {
        (features, T, d): dict.fromkeys(methods, LAMS)
        for features, (_, methods) in FIGURES.items()
        for T in task_counts
        for d in dimensions
    }
    seeds = seeds or default_seeds
    checkpoint = directory / "checkpoint"
    regret = compare_methods(run_trial, grids, tuning_seeds, seeds, checkpoint, n_jobs, progress)
    regret.write(directory / "chain-walk.csv", ["features", "T", "d"])
    for features, (number, _) in FIGURES.items():
        figure = Figure(figsize=(3.6 * len(task_counts), 3.6), layout="constrained")
        axes = figure.subplots(1, len(task_counts), sharey=True)
        for ax, T in zip(axes, task_counts, strict=True):
            regret.draw(ax, (features, T, None), dimensions)
            ax.set(title=f"T = {T}", xlabel="features d")
        figure.axes[0].set(ylabel="regret", ylim=(0, None))
        figure.suptitle(f"Chain walk, {features} features: means of {seeds} seeds, 95% intervals")
        save_figure(figure, directory / f"figure-{number}.png")
    return write_claims(directory / "chain-walk-claims.md", _evaluate_claims(regret, dimensions))


def run_trial(setting: tuple[str, int, int], grid: Grid, seed: int) -> dict[str, list[float]]:
    """The regret of each method at each lam, on one draw of tasks."""
    features, T, d = setting
    chain = ChainWalk(d, features == "rotated", rng=[seed, 0])
    goals, data = chain.tasks(T, rng=[seed, 1])

    def compute_regret(method: str, lam: float) -> float:
        # min_samples=0 gives the paper's algorithm, in which every action is always eligible.
        penalty = NORMS[method]()
        q = fitted_q(data, penalty, lam, GAMMA, iterations=ITERATIONS, tol=0, min_samples=0)
        return chain.regret(goals, q.coef, q.intercept, rng=[seed, 2])

    return {method: [compute_regret(method, lam) for lam in lams] for method, lams in grid.items()}


def _evaluate_claims(regret: Comparison, dimensions: tuple[int, ...]) -> list[list[str]]:
    d_min, d_max = dimensions[0], dimensions[-1]

    def compute_difference(features: str, T: int) -> Array:
        baseline, method = FIGURES[features][1]
        differences = [
            regret[features, T, d, method] - regret[features, T, d, baseline] for d in dimensions
        ]
        return np.mean(differences, axis=0)

    def compute_increase(features: str, T: int) -> Array:
        method = FIGURES[features][1][1]
        return regret[features, T, d_max, method] - regret[features, T, d_min, method]

    span = f"from d = {d_min} to {d_max}"
    return [
        evaluate_claim(
            "GL beats LASSO with 10 tasks",
            "regret of GL - LASSO, mean over d",
            compute_difference("plain", 10),
        ),
        evaluate_claim(
            "GL's lead grows with T",
            "that difference at T = 10 - at T = 2",
            compute_difference("plain", 10) - compute_difference("plain", 2),
        ),
        evaluate_claim(
            "GL is stable in d with 10 tasks",
            f"rise of its regret {span}",
            compute_increase("plain", 10),
            STABILITY_MARGIN,
        ),
        evaluate_claim(
            "FL beats GL under rotation",
            "regret of FL - GL at T = 10, mean over d",
            compute_difference("rotated", 10),
        ),
        evaluate_claim(
            "FL grows more stable in d with T",
            f"its rise {span} at T = 10 - at T = 2",
            compute_increase("rotated", 10) - compute_increase("rotated", 2),
        ),
        evaluate_claim(
            "FL is less stable than GL on plain features",
            "rise of plain GL - rise of rotated FL, T = 10",
            compute_increase("plain", 10) - compute_increase("rotated", 10),
        ),
    ]
