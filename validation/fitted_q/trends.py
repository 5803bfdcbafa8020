"""The trends of Theorems 1 to 3, and negative transfer, on the sparse linear MDP."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cvxfqi.experiments.comparison import (
    METHODS,
    compare_methods,
    evaluate_claim,
    save_figure,
    write_claims,
)
from cvxfqi.problem.families import NORMS
from cvxfqi.rl.envs.sparse_mdp import SparseMDP
from cvxfqi.rl.fqi import fitted_q

BASE = ("shared", 100, 50, 16)  # supports, n, d, T
SWEEPS = {"n": (1, (50, 100, 200, 400)), "d": (2, (12, 50, 200)), "T": (3, (1, 4, 16, 64))}
DISJOINT = ("disjoint", *BASE[1:])
MULTIPLES = (0.25, 0.5, 1, 2)


def vary_setting(position, value):
    return (*BASE[:position], value, *BASE[position + 1 :])


def make_lam_grid(supports, n, d, T):
    """Around the dual norm of 2 X'noise, which is what each theorem's lam bounds."""
    noise_scales = {
        "lasso": (2 * np.log(d)) ** 0.5,
        "group_lasso": T**0.5 + np.log(d) ** 0.5,
        "trace_norm": d**0.5 + T**0.5,
    }
    return {
        m: [round(c * scale * n**0.5, 2) for c in MULTIPLES] for m, scale in noise_scales.items()
    }


def run_trial(setting, grid, seed):
    supports, n, d, T = setting
    mdp = SparseMDP(d, T, disjoint=supports == "disjoint", rng=[seed, 0])
    models = mdp.make_models(n, [seed, 1])

    def compute_error(method, lam):
        q = fitted_q(
            models,
            NORMS[method](),
            lam,
            mdp.gamma,
            iterations=8,
            tol=0,
            min_samples=0,
            rng=[seed, 2],
        )
        return mdp.compute_error(q.coef, q.intercept)

    return {method: [compute_error(method, lam) for lam in grid[method]] for method in grid}


def main(output_directory):
    settings = [vary_setting(p, x) for p, xs in SWEEPS.values() for x in xs] + [DISJOINT]
    error = compare_methods(
        run_trial, {s: make_lam_grid(*s) for s in settings}, 2, 10, output_directory / "checkpoint"
    )
    error.write(output_directory / "trends.csv", ["supports", "n", "d", "T"])
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for ax, (name, (p, xs)) in zip(figure.subplots(1, 3, sharey=True), SWEEPS.items(), strict=True):
        error.draw(ax, vary_setting(p, None), xs)
        ax.set(xlabel=name, yscale="log")
    figure.axes[0].set_ylabel("mean of (Q - Q*)^2")
    figure.suptitle("Sparse MDP around n = 100, d = 50, T = 16: means of 10 seeds, 95% intervals")
    save_figure(figure, output_directory / "trends.png")

    def compute_slope(name, method):
        p, xs = SWEEPS[name]
        errors = [error[*vary_setting(p, x), method] for x in xs]
        return np.polyfit(np.log(xs), np.log(errors), 1)[0]

    def compute_log_ratio(setting):
        return np.log(error[*setting, "group_lasso"] / error[*setting, "lasso"])

    claims = [
        *(
            evaluate_claim(
                f"{label}: error falls as 1/n",
                "log-log slope in n, plus 1",
                compute_slope("n", m) + 1,
                0.25,
            )
            for m, label in METHODS.items()
        ),
        evaluate_claim(
            "LASSO grows with d no faster than log d",
            "slope in d - that of log d (0.27)",
            compute_slope("d", "lasso") - 0.27,
        ),
        evaluate_claim(
            "GL depends less on d than LASSO",
            "slope in d of GL - LASSO",
            compute_slope("d", "group_lasso") - compute_slope("d", "lasso"),
        ),
        evaluate_claim(
            "FL depends more on d than GL",
            "slope in d of GL - FL",
            compute_slope("d", "group_lasso") - compute_slope("d", "trace_norm"),
        ),
        evaluate_claim(
            "LASSO gains nothing from T", "slope in T", compute_slope("T", "lasso"), 0.1
        ),
        evaluate_claim("GL gains from T", "slope in T", compute_slope("T", "group_lasso")),
        evaluate_claim("FL gains from T", "slope in T", compute_slope("T", "trace_norm")),
        evaluate_claim(
            "Shared supports: GL beats LASSO",
            "log of GL's error over LASSO's",
            compute_log_ratio(BASE),
        ),
        evaluate_claim(
            "Disjoint supports: LASSO beats GL",
            "log of LASSO's error over GL's",
            -compute_log_ratio(DISJOINT),
        ),
    ]
    print(write_claims(output_directory / "trends-claims.md", claims))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("trends"))
    main(parser.parse_args().out)
