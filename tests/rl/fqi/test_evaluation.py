"""Fitted Q-evaluation and policy selection, against exact values of small MDPs."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cvxfqi as fq
from cvxfqi.rl import QFunction, Transitions, evaluate_policy, fitted_q, select_policy

S, A = 5, 2
STATES = np.eye(S)


def make_mdp(seed):
    """Transition probabilities (S, A, S + 1), where state S is terminal, and mean rewards."""
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(S + 1), (S, A)), rng.normal(size=(S, A))


def sample_log(mdp, n, rng):
    states, actions = rng.integers(S, size=n), rng.integers(A, size=n)
    next_states = rng.multinomial(1, mdp[0][states, actions])
    rewards = mdp[1][states, actions] + rng.normal(size=n)
    return Transitions(STATES[states], actions, rewards, next_states[:, :S], next_states[:, S])


def compute_value(mdp, policy, gamma):
    P, R = (table[np.arange(S), policy] for table in mdp)
    return np.linalg.solve(np.eye(S) - gamma * P[:, :S], R).mean()


def make_constant_policy(d, gamma=0.9):
    """A Q-function on d dense features that always takes action 0."""
    states = np.random.default_rng(0).normal(size=(20, d))
    return fitted_q(Transitions(states, np.zeros(20), np.zeros(20), states), gamma=gamma)


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_estimate_is_the_value_in_the_empirical_mdp(gamma):
    rng, mdp = np.random.default_rng(0), make_mdp(0)
    q, log = fitted_q(sample_log(mdp, 200, rng), fq.Ridge(), 1, gamma), sample_log(mdp, 300, rng)
    pairs = np.einsum("ns,na->sna", log.states, np.eye(A)[log.actions])
    pairs /= pairs.sum(axis=1, keepdims=True)
    empirical = np.einsum("sna,nx->sax", pairs, log.next_states), log.rewards @ pairs
    estimate = evaluate_policy(q, log, start_states=STATES)
    assert estimate.value == pytest.approx(compute_value(empirical, q.act(STATES), gamma))
    assert estimate.uncovered_fraction == 0


def test_interval_covers_the_true_value_and_is_not_too_wide():
    covered, errors, half_widths = [], [], []
    for seed in range(40):
        rng, mdp = np.random.default_rng(seed), make_mdp(seed)
        q = fitted_q(sample_log(mdp, 100, rng), fq.Ridge(), 1, iterations=2, tol=0)
        estimate = evaluate_policy(q, sample_log(mdp, 300, rng), STATES)
        expected = compute_value(mdp, q.act(STATES), 0.9)
        covered.append(estimate.interval[0] <= expected <= estimate.interval[1])
        errors.append(estimate.value - expected)
        half_widths.append(np.ptp(estimate.interval) / 2)
    assert np.mean(covered) >= 0.85
    assert 0.7 < np.std(1.96 * np.array(errors) / half_widths) < 1.3


def test_one_step_interval_matches_student_t():
    rewards, states = np.random.default_rng(0).normal(size=200), np.ones((200, 1))
    log = Transitions(states, np.zeros(200), rewards, states, True)
    expected = stats.ttest_1samp(rewards, 0).confidence_interval(0.99)
    actual = evaluate_policy(make_constant_policy(1), log, [[1]], confidence=0.99).interval
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_linear_system_is_evaluated_exactly(offset):
    states = np.random.default_rng(1).normal(size=(50, 2))
    log = Transitions(states + offset, np.zeros(50), 1 + states[:, 0], 0.5 * states + offset)
    estimate = evaluate_policy(make_constant_policy(2), log, np.array([[1.0, 0]]) + offset)
    np.testing.assert_allclose([estimate.value, *estimate.interval], 10 + 1 / 0.55, rtol=1e-5)
    extrapolated = evaluate_policy(make_constant_policy(2), log, np.array([[99.0, 0]]) + offset)
    assert extrapolated.uncovered_fraction == 1


def make_chain_log(uncovered_count):
    """State 0 leads to state 1, which pays 1 and terminates, or to the unlogged state 2."""
    next_states = [2] * uncovered_count + [1] * (200 - uncovered_count)
    is_last = np.arange(200) >= 100
    return Transitions(np.eye(3)[1 * is_last], [0] * 200, is_last, np.eye(3)[next_states], is_last)


def test_uncovered_choices_widen_the_interval():
    estimate = evaluate_policy(make_constant_policy(3, 1), make_chain_log(10), np.eye(3)[:1])
    assert estimate.uncovered_probability == pytest.approx(0.1)
    assert estimate.uncovered_fraction == pytest.approx(0.05)
    assert estimate.interval == pytest.approx((0.9, 1))


def test_poor_coverage_gives_no_estimate():
    estimate = evaluate_policy(make_constant_policy(3, 1), make_chain_log(60), np.eye(3)[:1])
    assert np.isnan(estimate.value) and estimate.interval == (-np.inf, np.inf)
    assert estimate.uncovered_fraction == pytest.approx(0.3) and "min_samples" in str(estimate)


def test_closed_cycle_at_gamma_1_is_uncovered_only_if_reached():
    log = Transitions(np.eye(2)[[0, 0, 1]], [0] * 3, [3, 3, -1], np.eye(2)[[0, 0, 1]], [1, 1, 0])
    q = make_constant_policy(2, gamma=1)
    assert evaluate_policy(q, log, [[1, 0]]).interval == pytest.approx((3, 3))
    assert evaluate_policy(q, log, [[0, 1]]).uncovered_fraction == 1


def test_single_samples_give_an_infinite_interval():
    log = Transitions(np.eye(2), [0, 0], [1, 3], np.eye(2), True)
    estimate = evaluate_policy(make_constant_policy(2), log, np.eye(2))
    assert estimate.value == pytest.approx(2) and estimate.interval == (-np.inf, np.inf)


def test_divergent_evaluation_gives_no_estimate():
    states = np.linspace(-1, 1, 50)
    log = Transitions(states, np.zeros(50), states, 2 * states)
    estimate = evaluate_policy(make_constant_policy(1), log, [0.5])
    assert np.isnan(estimate.value) and "does not converge" in estimate.reason


def test_several_tasks_give_the_mean_of_their_estimates():
    rng = np.random.default_rng(0)
    data = {name: sample_log(make_mdp(seed), 200, rng) for seed, name in enumerate("ab")}
    q = fitted_q(data, fq.Ridge(), 1, gamma=[0.5, 0.8])
    starts = {"b": STATES[1:], "a": STATES[:1]}
    values = [evaluate_policy(q, data[name], starts[name], task=name).value for name in data]
    assert evaluate_policy(q, dict(reversed(data.items())), starts).value == pytest.approx(
        np.mean(values)
    )
    assert evaluate_policy(q, list(data.values()), starts, task="b").value == values[1]
    with pytest.raises(fq.InputError, match="pass task="):
        evaluate_policy(q, data["a"], STATES)


def test_version_1_file_needs_gamma_and_matching_state_names():
    q = QFunction.load(Path(__file__).parent / "data" / "q_function_version_1.npz")
    parts = [[1, 0]], ["go"], [1], [[1, 0]]
    with pytest.raises(fq.InputError, match="pass gamma="):
        evaluate_policy(q, Transitions(*parts), [[1, 0]])
    assert evaluate_policy(q, Transitions(*parts), [[1, 0]], gamma=0.5).value == pytest.approx(2)
    with pytest.raises(fq.InputError, match="state_names"):
        evaluate_policy(q, Transitions(*parts, state_names=["right", "left"]), [[1, 0]], gamma=0)


def test_selection_rejects_rare_noisy_actions():
    # Action 0 pays 1. The 60 others pay 0 on average, and each has about four noisy samples.
    rng, n = np.random.default_rng(0), 640
    actions = np.where(np.arange(n) < 400, 0, rng.integers(1, 61, n))
    rewards = (actions == 0) + rng.normal(size=n) * np.where(actions, 3, 0.5)
    log = Transitions(np.ones(n), actions, rewards, np.ones(n), True)
    candidates = [{}, {"min_samples": 20}]
    selection = select_policy(
        log, candidates, start_states=[1.0], rng=0, gamma=0.5, intercept=False
    )
    assert selection.options == {"min_samples": 20} and selection.q.act([1.0]) == 0
    assert selection.estimate.interval[0] < 1 < selection.estimate.interval[1] < 1.2
    assert selection.estimate.confidence == 0.975 and selection.q.gamma == 0.5
    assert "* min_samples=20: " in repr(selection)
    # The two parts are disjoint and complete, so their weighted means give the mean of the log.
    training_count = selection.q.rule.support.sample_counts[0, 0]
    total = training_count * selection.q.values([1.0])[0, 0]
    total += (400 - training_count) * selection.estimate.value
    assert total == pytest.approx(rewards[:400].sum())


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ([], {}, "one or more dicts"),
        ([{"alpha": 1}], {}, "'alpha' is not an option"),
        ([{"gamma": 0.1}, {"gamma": 0.2}], {}, "differ in gamma"),
        ([{}], {"held_out_fraction": 1}, "held_out_fraction"),
        ([{}], {"held_out_fraction": 1e-4}, "too few to split"),
        ([{}], {"start_states": [[0, 0, 1]]}, "no estimate for any candidate"),
        ([{}], {"start_states": {"other": [[1, 0, 0]]}}, "no entry for task '0'"),
    ],
)
def test_invalid_selection_raises_input_error(candidates, options, message):
    with pytest.raises(fq.InputError, match=message):
        select_policy(make_chain_log(0), candidates, **{"start_states": [[1, 0, 0]]} | options)
