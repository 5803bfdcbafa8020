"""No action is chosen, or enters a target, on a value that no sample supports."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cvxfqi as fq
from cvxfqi.rl import QFunction, Transitions, fitted_q
from cvxfqi.rl.fqi.support import Coverage, Support

# Action 1 pays 100 in states 1 and 2, and has no sample in state 0.
PARTIAL_LOG = Transitions([0, 1, 1, 2, 2], [0, 0, 1, 0, 1], [1, 0, 100, 0, 100], [0] * 5, True)
ENCODERS = {
    "dense": lambda states: np.eye(3)[states],
    "sparse": OneHotEncoder(),
    "first dropped": OneHotEncoder(drop="first"),
    "standardised": make_pipeline(OneHotEncoder(sparse_output=False), StandardScaler()),
    "one indicator": lambda states: states > 0,
    "signs": lambda states: np.where(states > 0, 1.0, -1.0),
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("penalty", [fq.L1Norm(), fq.Ridge()], ids=["l1", "ridge"])
def test_unsampled_pair_is_not_eligible_in_any_encoding(encoder, penalty):
    q = fitted_q(PARTIAL_LOG, penalty, 0.1, feature_map=ENCODERS[encoder])
    assert q.act([0, 1, 2]).tolist() == [0, 1, 1]
    assert np.isneginf(q.values([0, 1, 2])).tolist() == [[False, True], [False] * 2, [False] * 2]
    assert q.coverage == Coverage(0.9, 0, 0) and "90% of" in q.verdict
    assert fitted_q(PARTIAL_LOG, penalty, 0.1, 0.9, ENCODERS[encoder], min_samples=0).act([0]) == 1


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("min_samples", [1, 3, 50])
def test_q_matches_value_iteration_over_eligible_pairs(min_samples, intercept):
    rng, S, A, n = np.random.default_rng(0), 8, 3, 45
    states, actions, next_states = (rng.integers(size, size=n) for size in (S - 1, A, S))
    rewards = -rng.random(n)
    counts = np.bincount(states * A + actions, minlength=S * A).reshape(S, A)
    eligible = counts >= np.clip(counts.max(axis=1, keepdims=True), 1, min_samples)
    expected = np.zeros((S, A))
    for _ in range(300):
        V = np.where(eligible.any(axis=1), expected.max(axis=1), rewards.min() / 0.2)
        sums = np.bincount(states * A + actions, rewards + 0.8 * V[next_states], S * A)
        expected = np.where(eligible, sums.reshape(S, A) / counts.clip(1), -np.inf)

    log = Transitions(np.eye(S)[states], actions, rewards, np.eye(S)[next_states])
    q = fitted_q(log, gamma=0.8, intercept=intercept, min_samples=min_samples)
    np.testing.assert_allclose(q.values(np.eye(S)), expected, atol=1e-8)
    assert q.act(np.eye(S)[-1:]) == np.bincount(actions).argmax()
    assert q.coverage == Coverage(
        pytest.approx(eligible[states].mean()),
        np.mean(counts[states].max(axis=1) < min_samples),
        np.mean(next_states == S - 1),
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_unknown_next_state_is_not_preferred_to_a_known_cost(gamma):
    log = Transitions(["a", "a", "b"], [0, 1, 0], [-1, -1, -5], ["c", "b", "b"], [0, 0, 1])
    q = fitted_q(log, gamma=gamma, feature_map=OneHotEncoder())
    assert q.converged and q.act(["a"]) == 1


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_support_is_the_least_count_over_conditions(convert):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((80, 4)) < [0.1, 0.5, 0.5, 0.9], rng.choice([2, 3], 80)]
    X = np.c_[X, rng.normal(size=80) * (rng.random(80) < 0.2)]
    designs = {0: X[:9], 1: X[9:60]}
    support = Support.from_designs([{a: convert(D) for a, D in designs.items()}], 2, 6, False)
    for a, D in designs.items():
        indicator_counts = (X[:, None, :5] == D[:, :5]).sum(axis=1).min(axis=1)
        numeric_counts = np.where(X[:, 5], np.count_nonzero(D[:, 5]), len(D))
        expected = np.minimum(indicator_counts, numeric_counts).clip(max=6)
        np.testing.assert_array_equal(support.count_samples(convert(X), 0)[:, a], expected)


def test_dense_features_generalise_as_without_the_rule():
    rng = np.random.default_rng(0)
    states, next_states = rng.normal(size=(2, 12, 30))
    log = Transitions(states, rng.integers(2, size=12), states[:, 0], next_states)
    default, unrestricted = (fitted_q(log, fq.L1Norm(), 1.0, 0.5, min_samples=m) for m in (1, 0))
    np.testing.assert_allclose(default.values(next_states), unrestricted.values(next_states))


@pytest.mark.parametrize(
    ("penalty", "lam", "is_shared"),
    [
        (fq.TraceNorm(), 0.1, True),
        (fq.TraceNorm() + fq.Ridge(), 0.1, True),
        (fq.TraceNorm(), 0, False),
        (fq.GroupNorm(), 0.1, False),
    ],
)
def test_other_tasks_count_only_if_the_penalty_shares_values(penalty, lam, is_shared):
    complete = Transitions([0, 1, 2] * 2, [0] * 3 + [1] * 3, range(6), [0] * 6, True)
    q = fitted_q([PARTIAL_LOG, complete], penalty, lam, feature_map=ENCODERS["dense"])
    assert np.isfinite(q.values([0], task=0)[0, 1]) == is_shared


def test_unknown_category_has_no_eligible_action():
    states = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, 1]])
    log = Transitions(states, [1, 1, 1, 1, 0], [0, 0, 0, 0, 9], states, True)
    q = fitted_q(log, fq.Ridge(), 0.1, feature_map=OneHotEncoder())
    assert np.isneginf(q.values([[1, 7]])).all() and q.act([[1, 7], [1, 1]]).tolist() == [1, 0]


def test_one_hot_encoder_accepts_next_states_that_are_not_logged_states():
    log = fq.rl.collect(gym.make("FrozenLake-v1", is_slippery=False), 3, lambda s: [2], rng=0)
    q = fitted_q(log, feature_map=OneHotEncoder())
    assert q.coverage.unsupported_next_states == pytest.approx(1 / 3)


@pytest.mark.parametrize("min_samples", [0, 1, 2])
def test_rule_is_saved(tmp_path, min_samples):
    q = fitted_q(
        PARTIAL_LOG, fq.Ridge(), 0.1, 0.7, ENCODERS["standardised"], min_samples=min_samples
    )
    q.save(tmp_path / "q.npz")
    loaded = QFunction.load(tmp_path / "q.npz", q.features.map)
    np.testing.assert_array_equal(loaded.values(range(4)), q.values(range(4)))
    np.testing.assert_array_equal(loaded.act(range(4)), q.act(range(4)))
    assert (loaded.coverage, loaded.gamma, loaded.verdict) == (q.coverage, 0.7, q.verdict)


@pytest.mark.parametrize(("gamma", "expected"), [(0.95, 0.82), (0.86, 0.72)])
def test_advice_on_divergence_gives_a_gamma_that_converges(gamma, expected):
    # With features 1 and 2, each iteration multiplies w by 1.2 gamma, so gamma < 5 / 6 is stable.
    log = Transitions([1.0, 2.0], [0, 0], [1, 1], [2.0, 2.0])
    q = fitted_q(log, gamma=gamma, intercept=False, warn=False)
    assert f"lower gamma to {expected} or less, add a Ridge penalty" in q.verdict
    assert fitted_q(log, gamma=expected, intercept=False, iterations=2000).converged
