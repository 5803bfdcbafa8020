"""The talk's examples of norms, and an MDP on which the bound changes the agent's actions."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cvxfqi.arrays import Array
from cvxfqi.experiments.comparison import save_figure
from cvxfqi.rl.envs.lock import Lock, amplifier
from cvxfqi.rl.exploration import FiniteHorizonMDP, Simulator, null_space_lsvi, rlsvi
from cvxfqi.rl.exploration.design import compute_layer_designs

FIT_OPTIONS = {
    "Euclidean least norm": {"whiten": False, "bound": False},
    "Euclidean least norm within the bound": {"whiten": False, "bound": True},
    "whitened least norm": {"whiten": True, "bound": False},
    "whitened least norm within the bound (default)": {"whiten": True, "bound": True},
}


def compute_functional_norms(mdp: Simulator, weights: Array) -> Array:
    """max |weights[h] . phi| for each layer."""
    designs = compute_layer_designs(mdp)
    return np.array([d.functional_norm(w) for d, w in zip(designs, weights, strict=True)])


def compute_early_norms(horizon: int = 40, episodes: int = 10) -> dict[str, Array]:
    """The functional norm of Q_h at each layer, early in a run."""
    mdp = Lock(horizon, 3, 2, rng=0).rotated(1)
    runs = {
        "RLSVI, noise covers the error": rlsvi(mdp, episodes, 2, noise=1, ridge=1, covering=True),
        "the same, clipped": rlsvi(mdp, episodes, 2, noise=1, ridge=1, covering=True, clip=True),
        "null space": null_space_lsvi(mdp, episodes, 2, safeguard=False),
    }
    return {name: compute_functional_norms(mdp, run.weights) for name, run in runs.items()}


def compute_amplifier_norms(horizon: int = 20) -> dict[str, Array]:
    """Both norms of the weights of Q* on Amplifier. A rotation changes neither."""
    mdp = amplifier(horizon, rng=0)
    weights = mdp.optimal_weights
    return {
        "2-norm": np.linalg.norm(weights, axis=1),
        "functional norm": compute_functional_norms(mdp, weights),
    }


def draw_norms(path: Path) -> None:
    """Save the figure of functional norms on the Lock and the Amplifier."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = {
        "Lock: functional norm in episode 10": compute_early_norms(),
        "Amplifier: the weights of Q*": compute_amplifier_norms(),
    }
    for ax, (title, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for label, norms in curves.items():
            ax.semilogy(np.arange(1, len(norms) + 1), norms, ".-", label=label)
        ax.set(title=title, xlabel="layer (values are backed up from right to left)", ylabel="norm")
        ax.locator_params(axis="x", integer=True)
        ax.legend()
    save_figure(figure, path)


def make_short_feature_mdp() -> FiniteHorizonMDP:
    """Action a = (-0.01, 0.01) is worth 0.5 and is tried first; b = (1, 0) is worth 1.

    The Euclidean least-norm fit to a alone is (-25, 25), which values b at -25.
    """
    a, b = [-0.01, 0.01], [1.0, 0.0]
    features = np.array([[[a, a], [a, b]], [[[1, 0], [1, 0]], [[0, 1], [0, 1]]]])
    next_state = [[[0, 0], [0, 1]], [[0, 0], [0, 0]]]
    rewards = np.array([[[0, 0], [0, 0]], [[0.5, 0.5], [1, 1]]])
    return FiniteHorizonMDP(features, next_state, rewards, lambda past, rng: int(bool(past)))


def measure_bound_effect(runs: int, episodes: int = 50) -> dict[str, float]:
    """For each way to fit, the fraction of runs that ever try b."""
    mdp = make_short_feature_mdp()

    def measure(whiten: bool, bound: bool) -> float:
        results = (
            null_space_lsvi(mdp, episodes, s, whiten=whiten, bound=bound) for s in range(runs)
        )
        return sum(int(run.returns.max() == 1) for run in results) / runs

    return {fit: measure(**options) for fit, options in FIT_OPTIONS.items()}
