"""The talk's experiments: regret, baselines, unknown rewards, the safeguard and the bound."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxfqi.arrays import Array, validate_integer
from cvxfqi.experiments.comparison import get_size_settings, save_figure
from cvxfqi.experiments.exploration_norms import draw_norms, measure_bound_effect
from cvxfqi.experiments.runner import run_jobs
from cvxfqi.rl.envs.deep_sea import deep_sea
from cvxfqi.rl.envs.hub import Hub
from cvxfqi.rl.envs.lock import Lock, amplifier, cube, lock, twin
from cvxfqi.rl.exploration import Run, Simulator, epsilon_greedy_lsvi, null_space_lsvi, rlsvi
from cvxfqi.tables import write_csv

ENVIRONMENTS: dict[str, Callable[..., Simulator]] = {
    "DeepSea": deep_sea,
    "Lock": lock,
    "Cube": cube,
    "Amplifier": amplifier,
    "Twin": twin,
    "Hub": lambda k, rng: Hub(k),
    "NoisyLock": lambda horizon, rng: Lock(horizon, 2, 2, rng, alpha=0.1, beta=0.5),
}
AGENTS: dict[str, Callable[..., Run]] = {
    "null space": null_space_lsvi,
    "no safeguard": partial(null_space_lsvi, safeguard=False),
    "unknown rewards": partial(null_space_lsvi, known_rewards=False),
    "no reward noise": partial(null_space_lsvi, known_rewards=False, reward_noise=0),
    "RLSVI, ridge 1": partial(rlsvi, noise=1, ridge=1),
    "RLSVI, ridge 0.01": rlsvi,
    "clipped RLSVI, ridge 0.01": partial(rlsvi, clip=True),
    "RLSVI, ridge 1e-10": partial(rlsvi, noise=1e-3, ridge=1e-10),
    "clipped RLSVI, ridge 1e-10": partial(rlsvi, noise=1e-3, ridge=1e-10, clip=True),
    "epsilon-greedy": epsilon_greedy_lsvi,
}
BASELINES = ["null space", *(name for name in AGENTS if "RLSVI" in name), "epsilon-greedy"]
LATE_EPISODES = 100


class Setting(NamedTuple):
    environment: str
    size: int
    episodes: int
    condition: float = 1.0

    def __str__(self) -> str:
        suffix = f", condition {self.condition:g}" if self.condition > 1 else ""
        return f"{self.environment}-{self.size}{suffix}"


class Plan(NamedTuple):
    seeds: int
    long_horizons: list[Setting]
    against_baselines: list[Setting]
    noisy: Setting


SIZES = {
    "quick": Plan(
        2,
        [Setting("DeepSea", 15, 250), Setting("Lock", 30, 200), Setting("Cube", 15, 200)],
        [Setting("DeepSea", 8, 150), Setting("Lock", 10, 150, 1e3)],
        Setting("NoisyLock", 4, 2000),
    ),
    "paper": Plan(
        5,
        [Setting("DeepSea", 50, 1000), Setting("Lock", 100, 400), Setting("Cube", 100, 500)],
        [
            Setting("DeepSea", 10, 400),
            Setting("Lock", 15, 400, 1e3),
            Setting("Cube", 10, 400),
            Setting("Amplifier", 10, 400),
            Setting("Twin", 10, 400),
        ],
        Setting("NoisyLock", 4, 4000),
    ),
}
HUB = Setting("Hub", 40, 300)


class TrialResult(TypedDict):
    regret: list[float]
    error: float
    solves: int
    seconds: float
    dH2: int


type Results = dict[tuple[Setting, str], list[TrialResult]]


def run(
    output_directory: str | Path,
    size: str = "quick",
    seeds: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> str:
    """Write three figures and two tables into `output_directory`."""
    directory, plan = Path(output_directory), get_size_settings(SIZES, size)
    seeds = plan.seeds if seeds is None else validate_integer(seeds, "seeds")
    cases = [
        *((s, agent, seeds) for s in plan.long_horizons for agent in ("null space", BASELINES[-1])),
        *((s, agent, seeds) for s in plan.against_baselines for agent in BASELINES),
        *((HUB, agent, 2 * seeds) for agent in ("null space", "no safeguard")),
        *((plan.noisy, agent, 2 * seeds) for agent in ("unknown rewards", "no reward noise")),
    ]
    jobs = [{"setting": s, "agent": a, "seed": seed} for s, a, n in cases for seed in range(n)]
    checkpoint = directory / "checkpoint"
    job_results = iter(run_jobs(run_trial, jobs, checkpoint, n_jobs=n_jobs, progress=progress))
    results = {(s, agent): [next(job_results) for _ in range(n)] for s, agent, n in cases}

    rows = [_summarise_runs(setting, agent, runs) for (setting, agent), runs in results.items()]
    write_csv(directory / "exploration.csv", list(rows[0]), [list(row.values()) for row in rows])
    _draw_regret(results, plan, directory / "regret.png")
    _draw_unknown_rewards(results, plan.noisy, directory / "unknown-rewards.png")
    draw_norms(directory / "norms.png")
    rates = list(measure_bound_effect(20 * seeds).items())
    write_csv(directory / "bound.csv", ["fit", "fraction_of_runs_that_find_b"], rates)

    format_row = "{:<26}{:<28}{:>8}{:>10}{:>7}".format
    columns = ("setting", "agent", "regret", "late_regret", "slope")
    lines = [format_row("environment", "agent", "regret", f"last {LATE_EPISODES}", "slope")]
    lines += [format_row(*(row[column] for column in columns)) for row in rows]
    lines += [f"{fit}: {rate:.0%} of runs find the better action" for fit, rate in rates]
    return "\n".join(lines)


def run_trial(setting: Setting, agent: str, seed: int) -> TrialResult:
    """One run. The seed draws the environment, its rotation and the agent's noise."""
    name, size, episodes, condition = setting
    mdp = ENVIRONMENTS[name](size, rng=[seed, 0]).rotated([seed, 1], condition)
    result = AGENTS[agent](mdp, episodes, [seed, 2])
    return {
        "regret": result.regret.tolist(),
        "error": np.abs(result.predicted - result.returns)[result.in_span].max(initial=0),
        "solves": result.solves,
        "seconds": result.seconds.sum(),
        "dH2": mdp.dimension * mdp.horizon**2,
    }


def _accumulate_regret(runs: list[TrialResult]) -> Array:
    return np.cumsum([run["regret"] for run in runs], axis=1)


def _compute_slope(total: Array) -> float:
    """The log-log slope of the regret from a tenth of the episodes to all of them."""
    early = total[len(total) // 10 - 1]
    return float(np.log10(total[-1] / early)) if early > 1e-9 else np.nan


def _summarise_runs(setting: Setting, agent: str, runs: list[TrialResult]) -> dict[str, object]:
    totals = _accumulate_regret(runs)
    exact = agent in ("null space", "no safeguard")
    return {
        "setting": str(setting),
        "episodes": setting.episodes,
        "agent": agent,
        "seeds": len(runs),
        "regret": round(totals[:, -1].mean(), 1),
        "min_regret": round(totals[:, -1].min(), 1),
        "max_regret": round(totals[:, -1].max(), 1),
        "late_regret": abs(round((totals[:, -1] - totals[:, -LATE_EPISODES - 1]).mean(), 6)),
        "slope": abs(round(_compute_slope(totals.mean(axis=0)), 2)),
        "in_span_error": float(f"{max(run['error'] for run in runs):.1e}") if exact else "",
        "solves": round(np.mean([run["solves"] for run in runs])),
        "cpu_seconds": round(np.mean([run["seconds"] for run in runs]), 1),
    }


def _draw_curve(ax: Axes, runs: list[TrialResult], label: str) -> None:
    totals = _accumulate_regret(runs)
    episodes = np.arange(1, totals.shape[1] + 1)
    ax.plot(episodes, totals.mean(axis=0), label=label)
    ax.fill_between(episodes, totals.min(axis=0), totals.max(axis=0), alpha=0.2, linewidth=0)
    ax.set(xlabel="episodes", ylabel="total regret (mean and range)")


def _draw_regret(results: Results, plan: Plan, path: Path) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    for axes, setting in zip(figure.subplots(2, 3).T, plan.long_horizons, strict=True):
        for ax in axes:
            for agent in ("null space", "epsilon-greedy"):
                _draw_curve(ax, results[setting, agent], agent)
        bound = results[setting, "null space"][0]["dH2"]
        axes[0].axhline(bound, color="black", linestyle="--", label="the talk's $dH^2$")
        axes[0].set(title=str(setting), yscale="log")
    save_figure(figure, path)


def _draw_unknown_rewards(results: Results, setting: Setting, path: Path) -> None:
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    ax = figure.subplots()
    for agent, label in (("unknown rewards", "default"), ("no reward noise", "reward_noise=0")):
        runs = results[setting, agent]
        slope = _compute_slope(_accumulate_regret(runs).mean(axis=0))
        _draw_curve(ax, runs, f"{label}: slope {slope:.2f}")
    ax.set(title=f"Bernoulli rewards, {setting}", xscale="log", yscale="log")
    ax.set(xlim=(10, setting.episodes), ylim=(1, None))
    save_figure(figure, path)
