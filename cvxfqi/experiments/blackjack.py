"""Section 6.2: Figure 4a (the full variant) and Figure 4b (the reduced one)."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cvxfqi.experiments.comparison import (
    FIRST_TUNING_SEED,
    METHODS,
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
from cvxfqi.rl.envs import blackjack as game
from cvxfqi.rl.envs.blackjack import simulate_house_edge
from cvxfqi.rl.envs.blackjack_strategy import compute_basic_strategy
from cvxfqi.rl.fqi import fitted_q

# Training episodes and evaluation hands per task, tuning seeds, and reported seeds.
SIZES = {
    "quick": ((500, 1000, 2500), 50_000, 1, 4),
    "paper": ((500, 1000, 2500, 5000), 2_000_000, 3, 8),
}
LAMS = {"full": (2.0, 5.0, 10.0, 20.0, 50.0), "reduced": (0.1, 1.0, 2.0, 5.0, 10.0)}
FIGURES = {"full": "4a", "reduced": "4b"}
ITERATIONS = 10  # almost no hand has more decisions
TUNING_HANDS = 200_000
SIMILARITY_MARGIN, QUALITY_MARGIN = 0.5, 5.0  # percentage points of house edge


def run(
    output_directory: str | Path,
    size: str = "quick",
    seeds: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> str:
    """Write the two figures, their numbers and the table of claims into `output_directory`."""
    directory = Path(output_directory)
    episodes, hands, tuning_seeds, default_seeds = get_size_settings(SIZES, size)
    grids: dict[Setting, Grid] = {
        (name, n, hands): dict.fromkeys(METHODS, LAMS[name]) for name in LAMS for n in episodes
    }
    seeds = seeds or default_seeds
    checkpoint = directory / "checkpoint"
    edge = compare_methods(run_trial, grids, tuning_seeds, seeds, checkpoint, n_jobs, progress)
    edge.write(directory / "blackjack.csv", ["variant", "episodes", "hands"])
    basic = {name: _compute_basic_edge(name, hands) for name in FIGURES}
    for name, number in FIGURES.items():
        figure = Figure(figsize=(6, 4), layout="constrained")
        ax = figure.subplots()
        edge.draw(ax, (name, None, hands), episodes)
        ax.axhline(basic[name], color="0.4", ls=":", label=f"basic strategy: {basic[name]:.2f}")
        ax.set(xlabel="training episodes per task", ylabel="house edge (%)")
        ax.set_title(f"Blackjack, {name}: means of {seeds} seeds, 95% intervals")
        save_figure(figure, directory / f"figure-{number}.png")
    claims = _evaluate_claims(edge, episodes, hands, basic["full"])
    return write_claims(directory / "blackjack-claims.md", claims)


def run_trial(setting: tuple[str, int, int], grid: Grid, seed: int) -> dict[str, list[float]]:
    """The mean house edge over tasks of each method at each lam, on one draw of episodes."""
    name, episodes, hands = setting
    if seed >= FIRST_TUNING_SEED:
        hands = min(hands, TUNING_HANDS)
    tasks, features = game.get_variant(name)
    data = [game.play_randomly(rules, episodes, [seed, 0, t]) for t, rules in enumerate(tasks)]
    allowed = game.find_allowed_actions if name == "full" else None

    def compute_edge(method: str, lam: float) -> float:
        q = fitted_q(
            data,
            NORMS[method](),
            lam,
            1.0,
            features,
            allowed=allowed,
            iterations=ITERATIONS,
            tol=0,
            min_samples=0,  # the paper's algorithm, in which every allowed action is eligible
        )
        edges = [
            simulate_house_edge(rules, q.coef[:, :, t], q.intercept[:, t], hands, [seed, 1, t])[0]
            for t, rules in enumerate(tasks)
        ]
        return float(np.mean(edges))

    return {method: [compute_edge(method, lam) for lam in lams] for method, lams in grid.items()}


def _compute_basic_edge(name: str, hands: int) -> float:
    tasks = enumerate(game.get_variant(name)[0])
    edges = [simulate_house_edge(r, compute_basic_strategy(r), 0, hands, t)[0] for t, r in tasks]
    return float(np.mean(edges))


def _evaluate_claims(
    edge: Comparison, episodes: tuple[int, ...], hands: int, basic: float
) -> list[list[str]]:
    def compare(
        text: str, name: str, one: str, other: str, within: float | None = None
    ) -> list[str]:
        differences = [edge[name, n, hands, one] - edge[name, n, hands, other] for n in episodes]
        measure = f"edge of {METHODS[one]} - {METHODS[other]}, mean over episodes"
        return evaluate_claim(f"{name.title()}: {text}", measure, np.mean(differences, 0), within)

    max_episodes = episodes[-1]
    worst = np.max([edge["full", max_episodes, hands, method] for method in METHODS], axis=0)
    lams = [edge.lams["reduced", n, hands, m] for m in ("lasso", "group_lasso") for n in episodes]
    return [
        evaluate_claim(
            "Full: all learn a good policy",
            f"worst edge at {max_episodes} episodes - basic strategy's",
            worst - basic,
            QUALITY_MARGIN,
        ),
        compare("GL beats LASSO", "full", "group_lasso", "lasso"),
        compare("GL beats FL", "full", "group_lasso", "trace_norm"),
        compare("FL is comparable to LASSO", "full", "trace_norm", "lasso", SIMILARITY_MARGIN),
        compare("FL beats LASSO", "reduced", "trace_norm", "lasso"),
        compare("FL beats GL", "reduced", "trace_norm", "group_lasso"),
        compare("GL and LASSO are similar", "reduced", "group_lasso", "lasso", SIMILARITY_MARGIN),
        [
            "Reduced: LASSO and GL favour low lam",
            "lam of LASSO, then of GL, by episodes",
            "at most 1",
            ", ".join(f"{lam:g}" for lam in lams),
            "reproduced" if max(lams) <= 1 else "not reproduced",
        ],
    ]
