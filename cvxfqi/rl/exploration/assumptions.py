"""The two assumptions, determinism and linear Bellman completeness, and how to tell which fails."""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxfqi.arrays import Array, make_generator, validate_integer
from cvxfqi.errors import CvxfqiError
from cvxfqi.rl.exploration.design import Design, compute_layer_designs
from cvxfqi.rl.exploration.loop import Step, play, validate_run_arguments
from cvxfqi.rl.exploration.simulator import Simulator, Table
from cvxfqi.rl.type_aliases import Seed

REPLAY_COUNT = 40
PROBE_COUNT = 10
RANK_TOLERANCE = 1e-9  # a smaller relative singular value of the features is rounding error


class NotDeterministicError(CvxfqiError):
    """One state and action led to different next states."""


class NotCompleteError(CvxfqiError):
    """The reward, or the backup of a linear function, is not linear in the features."""


def completeness_error(mdp: Simulator, rng: Seed = None, probes: int = PROBE_COUNT) -> Array:
    """How far each layer is from linear Bellman complete: 0, up to rounding, when it is.

    For `probes` random theta of functional norm 1, and their negatives, the backup
    max over a' of theta . phi_{h+1}(s', a') is fitted by least squares on phi_h. The result is the
    largest residual, or that of `reward_weights` over the largest reward, if larger. Tables are
    tested on every reachable pair, other simulators on those of 4d + 20 random episodes.
    """
    validate_run_arguments(mdp, 1)
    rng, designs = make_generator(rng), compute_layer_designs(mdp)
    probes, errors = validate_integer(probes, "probes"), []
    for h, (table, _) in enumerate(_generate_tables(mdp, designs, rng)):
        backup_error, _ = _find_worst_backup(mdp, designs, h, table, probes, rng)
        errors.append(max(backup_error, _compute_reward_error(mdp, h, table)))
    return np.array(errors)


def check_model(mdp: Simulator, designs: Sequence[Design], tolerance: float) -> None:
    """Raise if an assumption fails. A run alone might never visit the pairs that violate it."""
    rng = np.random.default_rng(0)
    for h, (table, steps) in enumerate(_generate_tables(mdp, designs, rng)):
        # A simulator's rewards may be noisy; the run checks them if it takes them as known.
        if not steps and (error := _compute_reward_error(mdp, h, table)) > tolerance:
            raise make_not_complete_error(
                h, f"the rewards' linear fit has relative error {error:.2g}"
            )
        error, theta = _find_worst_backup(mdp, designs, h, table, PROBE_COUNT, rng)
        if error > tolerance:
            evidence = f"the next values' linear fit has relative error {error:.2g}"
            raise diagnose_residual(mdp, h, steps, theta, tolerance, evidence)


def make_not_complete_error(h: int, evidence: str) -> NotCompleteError:
    """Return the error for a model that is not linear Bellman complete at layer h."""
    return NotCompleteError(f"the model is not linear Bellman complete: at layer {h}, {evidence}")


def diagnose_residual(
    mdp: Simulator, h: int, steps: Sequence[Step], theta: Array, tolerance: float, evidence: str
) -> CvxfqiError:
    """The error for the violated assumption, when no linear function fits the next values.

    Each of `steps` is replayed. Successors are compared by their value under the next layer's
    weights `theta`, up to `tolerance`, so states need not be comparable.
    """
    rng = np.random.default_rng(0)
    for step in steps:
        replayed = [mdp.step(h, step.state, step.action, rng)[0] for _ in range(REPLAY_COUNT)]
        if np.ptp(mdp.values(h + 1, [step.successor, *replayed], theta)) > tolerance:
            return NotDeterministicError(
                f"the model is not deterministic: at layer {h}, action {step.action!r:.60} in "
                f"state {step.state!r:.60} led to different next states"
            )
    return make_not_complete_error(h, evidence)


def _compute_reward_error(mdp: Simulator, h: int, table: Table) -> float:
    if mdp.reward_weights is None:
        return 0.0
    residuals = table.features @ mdp.reward_weights[h] - table.rewards
    return float(np.abs(residuals).max() / np.abs(table.rewards).max(initial=mdp.reward_bound))


def _find_worst_backup(
    mdp: Simulator,
    designs: Sequence[Design],
    h: int,
    table: Table,
    probes: int,
    rng: np.random.Generator,
) -> tuple[float, Array]:
    """The largest residual, and the next layer's weights that gave it."""
    if h + 1 == mdp.horizon or not designs[h + 1].rank:
        return 0.0, np.zeros(mdp.dimension)
    directions = [designs[h + 1].draw_weights(rng) for _ in range(probes)]
    thetas = [s * v / designs[h + 1].functional_norm(v) for v in directions for s in (1, -1)]
    targets = np.transpose([mdp.values(h + 1, table.successors, theta) for theta in thetas])
    rows = designs[h].whiten_features(table.features)
    fitted = rows @ np.linalg.lstsq(rows, targets, RANK_TOLERANCE)[0]
    errors = np.abs(fitted - targets).max(axis=0)
    return float(errors.max()), thetas[errors.argmax()]


def _generate_tables(
    mdp: Simulator, designs: Sequence[Design], rng: np.random.Generator
) -> Iterator[tuple[Table, list[Step]]]:
    """Each layer's own table, or else a table of sampled steps and those steps."""
    sampler = _RandomAgent(designs)
    for h in range(mdp.horizon):
        if table := mdp.table(h):
            yield table, []
            continue
        if not sampler.episodes:
            play(mdp, sampler, 4 * mdp.dimension + 20, rng)
        steps = [episode[h] for episode in sampler.episodes]
        _, _, features, rewards, successors = zip(*steps, strict=True)
        yield Table(np.array(features), list(successors), np.array(rewards)), steps


class _RandomAgent:
    def __init__(self, designs: Sequence[Design]) -> None:
        self.designs = designs
        self.episodes: list[list[Step]] = []

    def plan(self, rng: np.random.Generator) -> Array:
        return np.array([design.draw_weights(rng) for design in self.designs])

    def learn(self, steps: list[Step], rng: np.random.Generator) -> bool:
        self.episodes.append(steps)
        return False
