"""Comparing penalties: lam is chosen on some seeds, and scores are reported on others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.experiments.runner import run_jobs
from cvxfqi.files import write_atomically
from cvxfqi.tables import write_csv

METHODS = {"lasso": "LASSO-FQI", "group_lasso": "GL-FQI", "trace_norm": "FL-FQI"}
FIRST_TUNING_SEED = 1_000_000
type Grid = Mapping[str, Sequence[float]]
type Setting = tuple[str | int, ...]


@dataclass
class Comparison:
    """For each key (*setting, method): the chosen lam, and the score on each reported seed."""

    lams: dict[Setting, float]
    scores: dict[Setting, Array]

    def __getitem__(self, key: Setting) -> Array:
        return self.scores[key]

    def write(self, path: Path, setting_names: Sequence[str]) -> None:
        header = [*setting_names, "method", "lam", "seeds", "mean", "low_95", "high_95"]
        rows = []
        for key, scores in self.scores.items():
            rounded = [float(f"{value:.4g}") for value in compute_interval(scores)]
            rows.append([*key, self.lams[key], len(scores), *rounded])
        write_csv(path, header, rows)

    def draw(self, ax: Axes, setting: tuple[str | int | None, ...], xs: Sequence[int]) -> None:
        """Each method's mean and interval, as the None in `setting` runs through xs."""
        for colour, (method, label) in enumerate(METHODS.items()):
            keys = [(*(x if part is None else part for part in setting), method) for x in xs]
            if keys[0] in self.scores:
                mean, low, high = np.transpose([compute_interval(self[key]) for key in keys])
                ax.plot(xs, mean, "o-", color=f"C{colour}", label=label)
                ax.fill_between(xs, low, high, color=f"C{colour}", alpha=0.2, linewidth=0)
        ax.set_xscale("log")
        ax.set_xticks(xs, map(str, xs))
        ax.minorticks_off()


def compare_methods(
    trial: Callable[..., dict[str, list[float]]],
    grids: Mapping[Setting, Grid],
    tuning_seeds: int,
    seeds: int,
    checkpoint: Path,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Run `trial(setting, grid, seed)`, which scores each lam of each method; lower is better."""
    if seeds < 2:
        raise InputError(f"seeds is {seeds}; an interval needs at least 2")

    def compute_scores(grids: Mapping[Setting, Grid], seeds: range) -> dict[Setting, Array]:
        jobs = [{"setting": s, "grid": grids[s], "seed": seed} for s in grids for seed in seeds]
        results = iter(run_jobs(trial, jobs, checkpoint, n_jobs=n_jobs, progress=progress))
        runs = {setting: [next(results) for _ in seeds] for setting in grids}
        return {(*s, m): np.array([run[m] for run in runs[s]]) for s in grids for m in grids[s]}

    tuning = compute_scores(grids, range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + tuning_seeds))
    best = {key: int(runs.mean(axis=0).argmin()) for key, runs in tuning.items()}
    lams = {(*s, m): grids[s][m][best[*s, m]] for s in grids for m in grids[s]}
    chosen = {setting: {m: [lams[*setting, m]] for m in grids[setting]} for setting in grids}
    scores = compute_scores(chosen, range(seeds))
    return Comparison(lams, {key: runs[:, 0] for key, runs in scores.items()})


def compute_interval(samples: Array) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% Student interval."""
    mean = float(np.mean(samples))
    half_width = stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)
    return mean, mean - half_width, mean + half_width


def evaluate_claim(
    text: str, measure: str, samples: Array, within: float | None = None
) -> list[str]:
    """A row of the claims table: is the measure below 0, or else `within` that much of 0?"""
    mean, low, high = compute_interval(samples)
    lower_limit, upper_limit = (-np.inf, 0.0) if within is None else (-within, within)
    verdict = "not reproduced: inconclusive"
    if lower_limit < low and high < upper_limit:
        verdict = "reproduced"
    elif high < lower_limit or low >= upper_limit:
        verdict = "not reproduced: contradicted"
    requirement = "below 0" if within is None else f"within {within:g} of 0"
    return [text, measure, requirement, f"{mean:.3g} [{low:.3g}, {high:.3g}]", verdict]


def write_claims(path: Path, claims: Sequence[Sequence[str]]) -> str:
    """Write the table as Markdown, and return a summary for the terminal."""
    rows = [["Claim", "Measure", "Must be", "Mean [95% interval]", "Verdict"], ["---"] * 5, *claims]
    with write_atomically(path) as temporary:
        temporary.write_text("".join(f"| {' | '.join(row)} |\n" for row in rows))
    return "\n".join(f"{c[0]}: {c[4]}\n    {c[1]} = {c[3]}" for c in claims)


def save_figure(figure: Figure, path: Path) -> None:
    """Add a legend to the first axes, and write the figure atomically."""
    figure.axes[0].legend()
    with write_atomically(path) as temporary:
        figure.savefig(temporary, dpi=100)


def get_size_settings[T](sizes: Mapping[str, T], size: str) -> T:
    """Return sizes[size], or raise InputError that lists the sizes."""
    if size not in sizes:
        raise InputError(f"size is {' or '.join(map(repr, sizes))}, not {size!r}")
    return sizes[size]
