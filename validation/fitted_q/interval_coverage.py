"""How often the 95% interval of `evaluate_policy` contains the true value, on random MDPs."""

import numpy as np

import cvxfqi as fq

RUNS = 200
# States, actions, gamma, probability of termination per step, and held-out transitions.
SETTINGS = [
    (5, 2, 0.9, 0, 200),
    (10, 3, 0.9, 0, 300),
    (10, 3, 0.99, 0, 2000),
    (20, 4, 1, 0.1, 1000),
]
TRAINING_ITERATIONS = 3  # any policy will do, so training need not converge


def sample_log(P, R, termination_rate, n, rng):
    """One trajectory of a uniformly random policy that restarts in state 0; noise is skewed."""
    S, A = R.shape
    actions, terminated = rng.integers(A, size=n), rng.random(n) < termination_rate
    states, cumulative = np.zeros(n + 1, int), P.cumsum(axis=2)
    for i, draw in enumerate(rng.random(n)):
        states[i + 1] = (
            0 if terminated[i] else cumulative[states[i], actions[i], :-1].searchsorted(draw)
        )
    rewards = R[states[:-1], actions] + rng.exponential(size=n) - 1
    features = np.eye(S)[states]
    return fq.rl.Transitions(features[:-1], actions, rewards, features[1:], terminated)


def run_trial(S, A, gamma, termination_rate, n, seed):
    """The estimate for a policy learned on a random MDP, and the policy's true value."""
    rng = np.random.default_rng([S, n, seed])
    P, R = rng.dirichlet(np.full(S, 0.5), (S, A)), rng.normal(size=(S, A))
    training, held_out = (sample_log(P, R, termination_rate, n, rng) for _ in range(2))
    q = fq.rl.fitted_q(training, fq.Ridge(), 0.1, gamma, iterations=TRAINING_ITERATIONS, tol=0)
    pairs = np.arange(S), q.act(np.eye(S))
    values = np.linalg.solve(np.eye(S) - gamma * (1 - termination_rate) * P[pairs], R[pairs])
    return fq.rl.evaluate_policy(q, held_out, np.eye(S)[:1], rng=rng), values[0]


print(
    "| States | Actions | gamma | Transitions | Finite intervals | Contain the true value "
    "| Median half-width | Median error |"
)
print("|---" * 8 + "|")
for S, A, gamma, termination_rate, n in SETTINGS:
    trials = [run_trial(S, A, gamma, termination_rate, n, seed) for seed in range(RUNS)]
    rows = np.array([(*estimate.interval, estimate.value, true) for estimate, true in trials])
    low, high, value, true = rows[np.isfinite(rows).all(axis=1)].T
    print(
        f"| {S} | {A} | {gamma} | {n:,} | {len(true)} of {RUNS} "
        f"| {np.mean((low <= true) & (true <= high)):.1%} "
        f"| {np.median(high - low) / 2:.3g} | {np.median(abs(value - true)):.3g} |",
        flush=True,
    )
