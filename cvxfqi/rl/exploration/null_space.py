"""Randomised least-squares value iteration with noise in the null space of the data only."""

from dataclasses import replace

import numpy as np

from cvxfqi.arrays import Array, make_generator, validate_nonnegative_number
from cvxfqi.backends import BackendLike
from cvxfqi.errors import InfeasibleError
from cvxfqi.problem.families import bounded_least_squares
from cvxfqi.rl.exploration.assumptions import (
    check_model,
    diagnose_residual,
    make_not_complete_error,
)
from cvxfqi.rl.exploration.design import Design, compute_layer_designs
from cvxfqi.rl.exploration.layer import BOUND_SLACK, MAX_COEFFICIENT_NORM, SPAN_TOLERANCE, Layer
from cvxfqi.rl.exploration.loop import (
    Run,
    Step,
    get_known_reward_weights,
    observe_reward,
    play,
    validate_run_arguments,
)
from cvxfqi.rl.exploration.rewards import RewardEstimate
from cvxfqi.rl.exploration.schedule import compute_noise_levels
from cvxfqi.rl.exploration.simulator import Simulator
from cvxfqi.rl.type_aliases import Seed
from cvxfqi.solving import prepare

# A residual above this, relative to the values, is a model error rather than a rounding error.
RESIDUAL_TOLERANCE = 1e-6


def null_space_lsvi(
    mdp: Simulator,
    episodes: int,
    rng: Seed = None,
    *,
    known_rewards: bool | None = None,
    noise: float | str | None = None,
    reward_noise: float = 0.5,
    bound: bool = True,
    safeguard: bool = True,
    whiten: bool = True,
    check: bool = True,
    backend: BackendLike = "auto",
) -> Run:
    """Explore a deterministic, linear Bellman complete MDP (Wu, Sekhari, Krishnamurthy and Sun).

    Before each episode, from the last layer to the first:

        theta_h = argmin sum (theta . phi - V_{h+1}(s'))^2  subject to  max |theta . phi| <= W_h
        Q_h = (theta_h + xi_h + omega_h) . phi,  xi_h ~ N(0, sigma_h^2 (I - P_h))

    P_h projects on the span of the data, W_h = max |Q_{h+1}|, and the least norm breaks ties.
    omega_h is `mdp.reward_weights`, or a ridge fit with `reward_noise` if rewards are not known.
    `noise` is sigma in units of the largest reward (default: the horizon), or "published".
    The `safeguard` turns the noise off after a random layer in half of the episodes.
    NotDeterministicError or NotCompleteError is raised when an episode shows that fault, or the
    test of `completeness_error` does beforehand; `check=False` skips that test.
    """
    validate_run_arguments(mdp, episodes)
    # Few fits call the backend, so validate it now rather than late in the run.
    prepare(bounded_least_squares(np.eye(1), np.ones(1), np.eye(1), 1.0), backend)
    agent = _Agent(
        mdp,
        get_known_reward_weights(mdp, known_rewards),
        compute_noise_levels(mdp, episodes, noise),
        validate_nonnegative_number(reward_noise, "reward_noise"),
        safeguard,
        whiten,
        check,
        backend if bound else None,
    )
    run = play(mdp, agent, episodes, make_generator(rng))
    return replace(run, solves=agent.solves)


class _Agent:
    def __init__(
        self,
        mdp: Simulator,
        known_weights: Array | None,
        schedule: tuple[Array, Array | None],
        reward_noise: float,
        safeguard: bool,
        whiten: bool,
        check: bool,
        backend: BackendLike | None,
    ) -> None:
        self.mdp, self.known_weights = mdp, known_weights
        self.safeguard, self.backend = safeguard, backend
        (self.sigmas, self.radii), self.reward_noise = schedule, reward_noise
        designs = compute_layer_designs(mdp)
        self.tolerance = RESIDUAL_TOLERANCE + max(design.rounding_error for design in designs)
        if check:
            check_model(mdp, designs, self.tolerance)
        self.layers = [Layer(design, whiten) for design in designs]
        self.rewards = [RewardEstimate(design) for design in designs if known_weights is None]
        self.solves = 0
        # The largest reward: noise and tolerances are relative to it.
        self.reward_scale = mdp.reward_bound
        if known_weights is not None:
            largest_reward = max(map(Design.functional_norm, designs, known_weights, strict=True))
            self.reward_scale = largest_reward or self.reward_scale

    def plan(self, rng: np.random.Generator) -> Array:
        mdp = self.mdp
        sigmas = self.sigmas * self.reward_scale
        unexplored_layers = [h for h, layer in enumerate(self.layers) if layer.free.size]
        if self.safeguard and unexplored_layers and rng.random() < 0.5:
            # Later layers' noise can lower an untried action's value by more than its own.
            sigmas[rng.choice(unexplored_layers) + 1 :] = 0
        if self.known_weights is None:
            sigma = self.reward_noise * self.reward_scale
            self.weights = np.array([estimate.draw(sigma, rng) for estimate in self.rewards])
        else:
            self.weights = self.known_weights.copy()
        self.targets: dict[int, Array] = {}
        for h, layer in reversed(list(enumerate(self.layers))):
            if layer.steps and h + 1 < mdp.horizon:
                self.weights[h] += self._fit_layer(h, layer)
            if layer.free.size and sigmas[h]:
                self.weights[h] += layer.free @ rng.normal(0, sigmas[h], layer.free.shape[1])
        return self.weights

    def _fit_layer(self, h: int, layer: Layer) -> Array:
        """The bounded fit. Its loss is 0, so only the tie among interpolants needs a solver."""
        y = self.targets[h] = self.mdp.values(h + 1, layer.successors, self.weights[h + 1])
        if layer.left_null.size:
            self._check_residual(h, layer.steps, np.abs(layer.left_null @ y).max(), SPAN_TOLERANCE)
        theta = layer.interpolant @ y
        if self.backend is None or not layer.free.size:
            return theta
        radius = self._compute_radius(h)
        radius += (BOUND_SLACK + layer.rounding_error) * max(radius, self.reward_scale)
        if layer.design.functional_norm(theta) <= radius:
            return theta
        self.solves += 1
        try:
            return layer.bounded(theta, radius, self.backend)
        except InfeasibleError:
            evidence = f"no fit to the data keeps all values of the feature set within {radius:.3g}"
            tolerance = self.tolerance * radius
            raise diagnose_residual(
                self.mdp, h, layer.steps, self.weights[h + 1], tolerance, evidence
            ) from None

    def _compute_radius(self, h: int) -> float:
        """W_h: completeness keeps the backup's functional norm within that of the next layer."""
        if self.radii is not None:
            return self.radii[h] * self.reward_scale
        return self.layers[h + 1].design.functional_norm(self.weights[h + 1])

    def learn(self, steps: list[Step], rng: np.random.Generator) -> bool:
        in_span = True
        for h, (layer, step) in enumerate(zip(self.layers, steps, strict=True)):
            self._learn_reward(h, step, rng)
            row = layer.design.whiten_features(step.feature)
            coefficients, distance = layer.project_onto_rows(row)
            coefficient_norm = float(coefficients @ coefficients) ** 0.5
            if distance <= SPAN_TOLERANCE and h in self.targets:
                value = steps[h + 1].feature @ self.weights[h + 1]
                residual = abs(coefficients @ self.targets[h] - value)
                error_bound = distance + layer.rounding_error * coefficient_norm
                self._check_residual(h, [step, *layer.steps], residual, error_bound)
            # Large coefficients amplify rounding errors at each layer, so such a row is kept too.
            if distance > SPAN_TOLERANCE or coefficient_norm > MAX_COEFFICIENT_NORM:
                layer.add(row, step)
            in_span &= distance <= SPAN_TOLERANCE
        return in_span

    def _learn_reward(self, h: int, step: Step, rng: np.random.Generator) -> None:
        if self.known_weights is None:
            reward = observe_reward(self.mdp, step, rng)
            self.rewards[h].add(step.feature, reward)
            self.reward_scale = max(self.reward_scale, abs(reward))
            return
        expected = self.known_weights[h] @ step.feature
        if abs(expected - step.reward) > self.tolerance * self.reward_scale:
            evidence = f"the reward is {step.reward:.6g} where reward_weights give {expected:.6g}"
            raise make_not_complete_error(h, f"{evidence} (if noisy, pass known_rewards=False)")

    def _check_residual(
        self, h: int, steps: list[Step], residual: float, error_bound: float
    ) -> None:
        """Raise if an in-span `residual` exceeds the tolerance plus twice `error_bound`."""
        relative_tolerance = self.tolerance + 2 * error_bound
        # This test is sufficient, and needs no oracle call.
        if residual <= relative_tolerance * np.abs(self.targets[h]).max():
            return
        theta = self.weights[h + 1]
        scale = max(self.layers[h + 1].design.functional_norm(theta), self.reward_scale)
        if not residual <= relative_tolerance * scale:
            evidence = f"the next values' linear fit has relative error {residual / scale:.2g}"
            raise diagnose_residual(self.mdp, h, steps, theta, self.tolerance * scale, evidence)
