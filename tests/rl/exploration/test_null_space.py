import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import cvxfqi as fq
from cvxfqi.rl.envs.deep_sea import deep_sea
from cvxfqi.rl.envs.hub import Hub
from cvxfqi.rl.envs.lock import Lock, amplifier, cube, lock, twin
from cvxfqi.rl.exploration import Design, FiniteHorizonMDP, null_space_lsvi, published_schedule
from cvxfqi.rl.exploration.layer import Layer
from cvxfqi.rl.exploration.loop import Step


def make_random_tables(rng, H=4, S=4, A=3):
    """One-hot features that are rotated and then copied, so they do not span their space."""
    rng = np.random.default_rng(rng)
    features = np.eye(S * A).reshape(S, A, -1) @ rng.normal(size=(S * A, S * A + 5))
    return np.stack([features] * H), rng.integers(S, size=(H, S, A)), rng.random((H, S, A))


def enumerate_best_return(next_state, rewards, start):
    def compute_return(actions):
        state, total_reward = start, 0.0
        for h, action in enumerate(actions):
            state, total_reward = (
                next_state[h, state, action],
                total_reward + rewards[h, state, action],
            )
        return total_reward

    return max(map(compute_return, itertools.product(range(rewards.shape[2]), repeat=len(rewards))))


@pytest.mark.parametrize("condition", [1, 1e4])
@pytest.mark.parametrize(
    "mdp",
    [deep_sea(10, 0), lock(30, 0), cube(8, 0), twin(15, 0), Hub(40), Lock(40, 8, rng=0)],
    ids=["deep sea", "lock", "cube", "twin", "hub", "nearly dependent features"],
)
def test_regret_stops_and_in_span_values_are_exact(mdp, condition):
    run = null_space_lsvi(mdp.rotated(1, condition), 160, rng=2)
    assert np.abs(run.regret[-40:]).max() < 1e-12
    assert run.in_span[-40:].all() and not run.in_span[0]
    assert (~run.in_span).sum() <= mdp.dimension * mdp.horizon
    assert np.abs(run.predicted - run.returns)[run.in_span].max() < 1e-8


def test_whitening_handles_features_scaled_over_eleven_decades():
    assert np.abs(null_space_lsvi(amplifier(20, 0), 120, rng=0).regret[-30:]).max() < 1e-12


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, -5), (0, 0)])
def test_tables_are_solved_in_any_unit_of_reward(unit, shift):
    features, next_state, rewards = make_random_tables(0)
    rewards = unit * rewards + shift
    run = fq.rl.null_space_lsvi(fq.rl.FiniteHorizonMDP(features, next_state, rewards), 80, rng=0)
    best = enumerate_best_return(next_state, rewards, 0)
    np.testing.assert_allclose(run.returns[-20:], best, rtol=1e-12)


def test_random_and_adversarial_starts():
    features, next_state, rewards = make_random_tables(1)
    best = [enumerate_best_return(next_state, rewards, state) for state in range(4)]

    def adversary(past, rng):
        """Repeat a start state until the agent's return from it is optimal."""
        if not past:
            return 0
        return (past[-1].start + (past[-1].total > best[past[-1].start] - 1e-9)) % 4

    for start, used in (([0.5, 0, 0.25, 0.25], {0, 2, 3}), (adversary, {0, 1, 2, 3})):
        run = null_space_lsvi(FiniteHorizonMDP(features, next_state, rewards, start), 150, rng=0)
        starts = [episode.start for episode in run.episodes[-30:]]
        assert set(starts) == used
        np.testing.assert_allclose(run.returns[-30:], np.take(best, starts))


@pytest.mark.parametrize("noise", [2, 1e6])
def test_without_the_safeguard_no_constant_noise_solves_hub(noise):
    mdp = Hub(40).rotated(0)
    assert null_space_lsvi(mdp, 100, 0, noise=noise, safeguard=False).returns.max() == 0.5
    assert null_space_lsvi(mdp, 100, 0, noise=noise).returns[-50:].min() == 1


def test_unknown_rewards_are_learnt_from_what_is_observed():
    tables = np.eye(2).reshape(1, 1, 2, 2), [[[0, 0]]], [[[0.3, 0.7]]]
    unbiased = FiniteHorizonMDP(*tables, noise=lambda mean, rng: rng.random() < mean)
    inverted = FiniteHorizonMDP(*tables, noise=lambda mean, rng: rng.random() > mean)
    assert null_space_lsvi(unbiased, 400, 0, known_rewards=False).returns[200:].mean() > 0.68
    assert null_space_lsvi(inverted, 400, 0, known_rewards=False).returns[200:].mean() < 0.32


@pytest.mark.parametrize("backend", ["auto", "clarabel", "scs", "random_walk"])
@pytest.mark.parametrize("as_oracle", [False, True])
@pytest.mark.parametrize("whiten", [False, True])
def test_fit_is_the_least_norm_interpolant_within_the_bound(backend, as_oracle, whiten):
    rng = np.random.default_rng(3)
    F = rng.normal(size=(12, 4)) * [1, 2, 5, 0.5]
    design = Design((lambda v: F[np.argmax(F @ v)]) if as_oracle else F, 4)
    layer, y = Layer(design, whiten), np.array([1.0])
    observed = F[np.linalg.norm(F @ design.whiten.T, axis=1).argmin()]
    layer.add(design.whiten @ observed, Step(0, 0, observed, 0.0, 0))
    free = layer.interpolant @ y
    radius = 0.9 * np.abs(F @ free).max()
    metric = design.points.T * design.weights @ design.points if whiten else np.eye(4)
    expected = minimize(
        lambda w: w @ metric @ w,
        free,
        constraints=[
            {"type": "eq", "fun": lambda w: observed @ w - 1},
            {"type": "ineq", "fun": lambda w: radius - np.append(F @ w, -F @ w)},
        ],
        tol=1e-13,
    )
    assert expected.success
    np.testing.assert_allclose(layer.bounded(free, radius, backend), expected.x, atol=1e-3)


def test_backend_runs_only_when_bound_is_violated():
    calls = []

    class Counting(fq.Backend):
        def attempts(self, problem, start, tol):
            calls.append(problem)
            yield fq.Attempt(fq.solve(problem).coef[:, None])

    run = null_space_lsvi(cube(5, 0).rotated(0), 60, 0, backend=Counting())
    assert 0 < run.solves == len(calls) < 60 * 4 / 2
    assert null_space_lsvi(cube(5, 0), 60, 0, bound=False).solves == 0


def test_work_per_episode_does_not_grow():
    class Counting(Lock):
        evaluated = 0

        def values(self, h, states, theta):
            self.evaluated += len(states)
            return super().values(h, states, theta)

    short, long = Counting(5, 3, 2, 0), Counting(5, 3, 2, 0)
    null_space_lsvi(short, 100, 0, check=False)
    null_space_lsvi(long, 600, 0, check=False)
    assert (long.evaluated - short.evaluated) / 500 < 3 * long.dimension * long.horizon


def test_published_schedule_is_refused_beyond_float64_precision():
    sigmas, radii = published_schedule(4, 2, 10)
    assert sigmas[1] == 8 and radii[1] == 1
    assert radii[0] == pytest.approx(1 + np.sqrt(8) * np.sqrt(8 * np.log(9600)) * 8 + 1)
    run = null_space_lsvi(deep_sea(3, 0).rotated(0), 60, 0, noise="published")
    assert run.regret[-20:].max() == 0
    for horizon in (6, 200):
        with pytest.raises(fq.InputError, match=f"horizon {horizon}.*float64"):
            null_space_lsvi(lock(horizon, 0), 60, noise="published")


def test_same_seed_gives_same_run():
    first, second, other = (null_space_lsvi(cube(4, 0), 20, seed).returns for seed in (1, 1, 2))
    assert np.array_equal(first, second) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"episodes": 2.5}, "episodes must be"),
        ({"mdp": "lock"}, "mdp must be"),
        ({"noise": "theory"}, "published"),
        ({"noise": -1}, "noise"),
        ({"noise": 1e12}, "float64"),
        ({"reward_noise": np.nan}, "reward_noise"),
        ({"backend": "simplex"}, "simplex"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(fq.InputError, match=message):
        null_space_lsvi(**{"mdp": lock(3, 0), "episodes": 5} | options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.ones((2, 2, 2))}, r"features must have shape \(H, S, A, d\)"),
        ({"rewards": np.ones((2, 2))}, "rewards must have shape"),
        ({"rewards": np.full((2, 2, 2), np.nan)}, r"rewards\[0, 0, 0\] is NaN"),
        ({"next_state": np.full((2, 2, 2), -1)}, r"next_state\[0, 0, 0\] is -1"),
        ({"next_state": np.full((2, 2, 2), 0.5)}, "integers"),
        ({"start": 2}, "start is 2"),
        ({"start": [1, 1]}, "sum to 1"),
        ({"start": pd.Series({1: 0.9, 0: 0.1})}, "order"),
        ({"start": lambda past, rng: 7}, "the start state is 7"),
    ],
)
def test_invalid_tables_raise_input_error(change, message):
    zeros = np.zeros((2, 2, 2))
    tables = {"features": np.ones((2, 2, 2, 1)), "next_state": zeros, "rewards": zeros}
    with pytest.raises(fq.InputError, match=message):
        null_space_lsvi(FiniteHorizonMDP(**tables | change), 1)


def test_updates_match_recomputed_pseudo_inverse():
    rng, layer = np.random.default_rng(0), Layer(Design(np.eye(9), 9), whiten=True)
    for kind in ("far", "far", "in span", "far", "near", "far", "far"):
        row = rng.normal(size=9) * {"far": 3, "near": 0.01, "in span": 0}[kind]
        layer.add(row + layer.rows.sum(axis=0) * (kind != "far"), Step(0, 0, row, 0.0, 0))
        inverse, rows = np.linalg.pinv(layer.rows, 1e-10), layer.rows
        np.testing.assert_allclose(layer.inverse, inverse, atol=1e-9)
        np.testing.assert_allclose(layer.null.T @ layer.null, np.eye(9) - inverse @ rows, atol=1e-9)
        left = layer.left_null.T @ layer.left_null
        np.testing.assert_allclose(left, np.eye(len(rows)) - rows @ inverse, atol=1e-9)
