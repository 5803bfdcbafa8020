import cvxpy
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import cvxfqi as fq
from cvxfqi.rl.fqi import (
    ConvergenceWarning,
    GenerativeModel,
    QFunction,
    Transitions,
    fitted_q,
    theorem_lam,
)

S, A = 6, 3


def encode_one_hot(states):
    return np.eye(S)[states]


def make_tabular_log(seed, n=400, size=1.0, shift=0.0, terminal_rate=0.1):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(S, size=n), rng.integers(A, size=n)
    rewards = size * (rng.normal(size=(S, A))[states, actions] + rng.normal(size=n) + shift)
    return Transitions(
        states, actions, rewards, rng.integers(S, size=n), rng.random(n) < terminal_rate
    )


def run_value_iteration(batch, gamma, allowed=True):
    Q, cell = np.zeros((S, A)), batch.states * A + batch.actions
    for _ in range(4000):
        V = np.where(allowed, Q, -np.inf).max(axis=1)
        z = batch.rewards + gamma * ~batch.terminated * V[batch.next_states]
        Q = (np.bincount(cell, z) / np.bincount(cell)).reshape(S, A)
    return np.where(allowed, Q, -np.inf)


def make_continuous_log(seed, n=40, d=4):
    rng = np.random.default_rng(seed)
    states, actions = rng.normal(size=(n, d)), rng.integers(2, size=n)
    rewards = states[:, 0] * (2 * actions - 1) + 0.1 * rng.normal(size=n)
    return Transitions(states, actions, rewards, 0.5 * states + 0.3 * rng.normal(size=(n, d)))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("gamma", "size", "shift", "terminal_rate"),
    [
        (0.9, 1, 0, 0.1),
        (0.97, 1, 2, 0),
        (0.9, 1e6, -9, 0),
        (0.9, 1e-9, 3, 0),
        (1, 1, -4, 0.2),
        (0, 1, 0, 0),
    ],
)
def test_one_hot_least_squares_is_value_iteration(gamma, size, shift, terminal_rate, intercept):
    batch = make_tabular_log(0, size=size, shift=shift, terminal_rate=terminal_rate)
    q = fitted_q([batch], fq.L1Norm(), 0, gamma, encode_one_hot, intercept=intercept)
    assert q.converged
    expected = run_value_iteration(batch, gamma)
    np.testing.assert_allclose(q.values(np.arange(S)), expected, atol=1e-8 * size, rtol=0)
    np.testing.assert_array_equal(q.act(np.arange(S)), expected.argmax(axis=1))


def test_each_task_has_its_own_gamma_units_and_name():
    data = {"near": make_tabular_log(0, size=1e9), "far": make_tabular_log(1, n=300)}
    q = fitted_q(data, gamma=[0.3, 0.9], feature_map=encode_one_hot)
    np.testing.assert_allclose(q.values(range(S), "near"), run_value_iteration(data["near"], 0.3))
    np.testing.assert_allclose(q.values(range(S), 1), run_value_iteration(data["far"], 0.9))


def test_disallowed_actions_are_excluded_from_targets_and_policy():
    batch, mask = make_tabular_log(0), np.arange(A) != np.arange(S)[:, None] % A
    q = fitted_q(batch, feature_map=encode_one_hot, allowed=lambda states: mask[states])
    np.testing.assert_allclose(q.values(range(S)), run_value_iteration(batch, 0.9, mask))


@pytest.mark.parametrize(
    ("penalty", "backends"),
    [
        (fq.L1Norm(), ["scs", "ecos", "clarabel", "reference", "proximal", "native"]),
        (fq.GroupNorm(), ["scs", "ecos", "clarabel", "reference", "proximal", "native"]),
        (fq.TraceNorm(), ["scs", "clarabel", "reference", "proximal", "native", "mtfl"]),
    ],
    ids=["lasso", "group", "trace"],
)
def test_every_backend_matches_reference_implementation_of_algorithm_1(penalty, backends):
    data, coef, intercept = (
        [make_continuous_log(seed) for seed in range(3)],
        np.zeros((2, 4, 3)),
        np.zeros((2, 3)),
    )
    for _ in range(4):
        z = [
            b.rewards
            + 0.7 * (b.next_states @ coef[..., t].T + intercept[:, t]).max(axis=1).clip(-1, 1)
            for t, b in enumerate(data)
        ]
        for a in range(2):
            X = [b.states[b.actions == a] for b in data]
            y = [z_t[b.actions == a] for z_t, b in zip(z, data, strict=True)]
            statement = fq.Regression(X, y, penalty, 4.0, intercept=True).to_cvxpy()
            statement.solve("SCS", eps=1e-10)
            coef[a], intercept[a] = statement.var_dict["W"].value, statement.var_dict["b"].value
    for backend in backends:
        if backend == "ecos" and "ECOS" not in cvxpy.installed_solvers():
            continue
        q = fitted_q(data, penalty, 4.0, 0.7, backend=backend, q_max=1, iterations=4, tol=0)
        np.testing.assert_allclose(q.coef, coef, atol=1e-4, err_msg=backend)
        np.testing.assert_allclose(q.intercept, intercept, atol=1e-4, err_msg=backend)


def test_penalised_run_stops_at_its_fixed_point():
    data = [make_continuous_log(seed) for seed in range(3)]
    q = fitted_q(data, fq.GroupNorm(), 4.0)
    longer = fitted_q(data, fq.GroupNorm(), 4.0, iterations=300, tol=0, step_tol=1e-12)
    assert q.converged and len(q.history) < 300
    np.testing.assert_allclose(
        q.values(data[0].states, 0), longer.values(data[0].states, 0), atol=5e-5
    )


def test_growth_in_a_short_run_is_not_divergence():
    # Each next state is 5 times the following state, so values grow until the terminal step.
    states, is_last = np.eye(4), np.arange(4) == 3
    batch = Transitions(states, np.zeros(4, int), 1.0 * is_last, 5 * np.eye(4, k=1), is_last)
    options = {"intercept": False, "q_max": 1e6, "min_samples": 0, "warn": False}
    assert fitted_q(batch, iterations=3, **options).status == "not converged"
    assert fitted_q(batch, **options).converged


def test_ridge_steps_match_the_normal_equations():
    batch = make_continuous_log(0)
    q = fitted_q(batch, fq.Ridge(), 3.0, gamma=0, intercept=False)
    X, r = batch.states[batch.actions == 1], batch.rewards[batch.actions == 1]
    expected = np.linalg.solve(X.T @ X + 3 * np.eye(4), X.T @ r)
    np.testing.assert_allclose(q.coef[1, :, 0], expected, atol=1e-6)


@pytest.mark.parametrize("penalty", [fq.GroupNorm(), fq.TraceNorm()])
def test_unsampled_action_is_never_chosen_and_changes_no_other_task(penalty):
    complete, partial = make_continuous_log(0), make_continuous_log(1)
    single_action = Transitions(
        partial.states, np.ones(40), partial.rewards - 50, partial.next_states
    )
    q = fitted_q([complete, single_action], penalty, 2.0, gamma=0)
    assert (
        np.isneginf(q.values(partial.states, 1)[:, 0]).all()
        and (q.act(partial.states, 1) == 1).all()
    )
    single_task = fitted_q(complete, penalty, 2.0, gamma=0)
    np.testing.assert_allclose(q.coef[0, :, 0], single_task.coef[0, :, 0], atol=1e-5)
    looping = Transitions([1.0, 1.0], [2, 2], [-1, -1], [1.0, 1.0])
    np.testing.assert_allclose(fitted_q(looping).values([1.0]), [[-np.inf, -np.inf, -10]])


@pytest.mark.parametrize("q_max", [None, np.inf])
def test_divergence_is_reported_even_when_truncation_hides_it(q_max):
    # Tsitsiklis and Van Roy: with features 1 and 2, each iteration multiplies w by 1.2 gamma.
    batch = Transitions([1.0, 2.0], [0, 0], [1, 1], [2.0, 2.0])
    with pytest.warns(ConvergenceWarning, match="DIVERGED"):
        assert fitted_q(batch, gamma=0.9, intercept=False, q_max=q_max).status == "diverged"
    # Here too the fit overshoots Q_max, but the iteration contracts.
    assert fitted_q(batch, gamma=0.7, intercept=False, q_max=q_max).converged


def test_iteration_limit_is_reported():
    with pytest.warns(ConvergenceWarning, match="Did not converge in 3 iterations"):
        q = fitted_q(make_tabular_log(0), feature_map=encode_one_hot, iterations=3)
    assert not q.converged and len(q.history) == 3
    with pytest.warns(ConvergenceWarning, match="Did not converge"):
        fitted_q(Transitions([1.0], [0], [1], [1.0]), gamma=1, iterations=50)


def test_next_state_of_a_terminated_step_is_never_read():
    chain = Transitions(np.eye(2), ["go", "go"], [-1, 5], [[0, 1], [np.nan, np.nan]], [0, 1])
    q = fitted_q(chain, gamma=1)
    np.testing.assert_allclose(q.values(np.eye(2)), [[4], [5]])
    assert q.act(np.eye(2)).tolist() == ["go", "go"]


def test_generative_model_is_resampled_reproducibly():
    def sample(states, action, rng):
        return action + rng.normal(size=len(states)), states, False

    def collect_targets(seed):
        steps, model = [], GenerativeModel(np.arange(5.0), 2, sample)
        fitted_q(model, gamma=0, iterations=3, tol=0, on_step=steps.append, rng=seed)
        return [step.solution.problem.tasks.y[0][0] for step in steps]

    assert len(set(collect_targets(0))) == 6
    assert collect_targets(0) == collect_targets(0) != collect_targets(1)


def test_transformers_are_fitted_once_and_name_their_features():
    batch = make_tabular_log(0)
    frames = [pd.DataFrame({"room": s, "junk": 1.0}) for s in (batch.states, batch.next_states)]
    logged = Transitions(
        frames[0], batch.actions, batch.rewards, frames[1][["junk", "room"]], batch.terminated
    )
    encoder = make_column_transformer((OneHotEncoder(), ["room"]), verbose_feature_names_out=False)
    q = fitted_q(logged, feature_map=encoder)
    assert q.feature_names == [f"room_{s}" for s in range(S)]
    query = pd.DataFrame({"junk": 0.0, "room": range(S)})
    np.testing.assert_allclose(q.values(query), run_value_iteration(batch, 0.9))
    from_arrays = fitted_q(batch, feature_map=OneHotEncoder())
    np.testing.assert_allclose(from_arrays.values(range(S)), q.values(query))


def test_learned_features_factor_w():
    q = fitted_q([make_continuous_log(seed) for seed in range(5)], fq.TraceNorm(), 20.0, 0.5)
    U, weights = q.learned_features(1)
    assert U.shape == (4, 1) and abs(U[0, 0]) > 0.95
    np.testing.assert_allclose(U @ weights, q.coef[1], atol=1e-12)
    assert np.linalg.norm(weights, axis=1).sum() == pytest.approx(np.linalg.norm(q.coef[1], "nuc"))


def test_save_and_load_round_trip(tmp_path):
    path, q = tmp_path / "q.npz", fitted_q({"a": make_tabular_log(0)}, feature_map=encode_one_hot)
    q.save(path)
    loaded = QFunction.load(path, encode_one_hot)
    np.testing.assert_array_equal(loaded.values(range(S), "a"), q.values(range(S)))
    assert repr(loaded) == repr(q) and loaded.selected() == q.selected()
    with pytest.raises(fq.InputError, match="with feature_map="):
        QFunction.load(path)
    with pytest.raises(fq.InputError, match="not fitted"):
        QFunction.load(path, OneHotEncoder())
    np.savez(path, q_function_version=3)
    with pytest.raises(fq.InputError, match="format 3"):
        QFunction.load(path)
    np.savez(path, q_function_version=np.array([{}]))
    with pytest.raises(fq.InputError, match="not a saved Q-function"):
        QFunction.load(path)


def test_lam_and_penalty_require_each_other():
    with pytest.raises(fq.InputError, match="without a penalty"):
        fitted_q(make_tabular_log(0), lam=1.0, feature_map=encode_one_hot)
    with pytest.raises(fq.InputError, match="give lam"):
        fitted_q(make_tabular_log(0), fq.L1Norm(), feature_map=encode_one_hot)


def test_theorem_lam_matches_published_formulas():
    n, d, T, log = 100, 50, 4, np.log(50)
    assert theorem_lam("lasso", n, d, T, 10, delta=9) / n == pytest.approx(9 * np.sqrt(log))
    group = theorem_lam("group_lasso", n, d, T, 10, L=2, delta=0.5)
    assert group / (n * T) == pytest.approx(np.sqrt(1 + log**2 / 2))
    assert theorem_lam("trace_norm", n, d, T, 10) / (2 * n * T) == pytest.approx(2 * np.sqrt(54))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Transitions([1, 2], [0], [1, 1], [1, 2]), "actions has shape"),
        (lambda: Transitions([1, 2], [0, 0], [1, np.nan], [1, 2]), r"rewards\[1\] is NaN"),
        (lambda: Transitions([1, 2], [0, 0], [1, 1], [1, 2], [0, 2]), "terminated"),
        (lambda: Transitions([], [], [], []), "states needs a row"),
        (lambda: fitted_q([]), "data must hold"),
        (
            lambda: fitted_q([Transitions([1], [0], [1], [1], state_names=[n]) for n in "ab"]),
            "differ",
        ),
        (lambda: fitted_q(make_tabular_log(0), gamma=1.5), "gamma"),
        (lambda: fitted_q(make_tabular_log(0), gamma=[0.5, 0.5]), "each of the 1 tasks"),
        (lambda: fitted_q(make_tabular_log(0), fq.L1Norm(), -1), "lam"),
        (lambda: fitted_q(make_tabular_log(0), actions=2), "action 2 is not among"),
        (lambda: fitted_q(make_tabular_log(0), feature_map=lambda s: s[:3]), "a row for each"),
        (
            lambda: fitted_q([make_continuous_log(0), make_continuous_log(0, d=3)]),
            "each with 4 features",
        ),
        (lambda: fitted_q(Transitions([1, 2], [0, 0], [1, 1], [1, np.inf])), r"next_states\[1\]"),
        (lambda: fitted_q(make_continuous_log(0), gamma=0).act(np.zeros(4)), "a row per state"),
        (lambda: fitted_q(make_continuous_log(0), gamma=0).act(np.zeros((1, 4)), 3), "no task 3"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(fq.InputError, match=message):
        call()


def test_next_states_are_matched_by_name():
    states = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    batch = Transitions(states, [0, 0], [0, 0], (states + 1).add_prefix("next_").iloc[:, ::-1])
    assert batch.next_states.equals(states + 1)


def test_columns_that_a_feature_map_returns_are_matched_by_name():
    def encode_in_order_of_appearance(states):
        return pd.get_dummies(pd.Categorical(states, pd.unique(states)), prefix="s", dtype=float)

    batch = make_tabular_log(0)
    q = fitted_q(batch, gamma=0.9, feature_map=encode_in_order_of_appearance)
    np.testing.assert_allclose(q.values(np.arange(S)), run_value_iteration(batch, 0.9), atol=1e-8)
    with pytest.raises(fq.InputError, match="differ in the column"):
        q.values([0, 1])


def test_pipeline_that_ends_in_a_stateless_step_is_fitted():
    batch, pipeline = make_continuous_log(0), make_pipeline(StandardScaler(), FunctionTransformer())
    scaled, plain = (fitted_q(batch, gamma=0.5, feature_map=each) for each in (pipeline, None))
    np.testing.assert_allclose(scaled.values(batch.states), plain.values(batch.states), atol=1e-7)


def test_columns_that_are_named_like_the_default_are_matched_too():
    def order_columns_by_batch_size(states):
        frame = pd.DataFrame(states).add_prefix("x")
        return frame if len(frame) > 1 else frame.iloc[:, ::-1]

    batch = make_continuous_log(0)
    q = fitted_q(batch, gamma=0.5, feature_map=order_columns_by_batch_size)
    np.testing.assert_allclose(q.values(batch.states[:1]), q.values(batch.states)[:1])


def test_q_function_fitted_on_arrays_takes_a_frame_by_position():
    batch = make_continuous_log(0)
    q = fitted_q(batch, gamma=0.5, feature_map=lambda states: 2 * states)
    frame = pd.DataFrame(batch.states, columns=list("abcd"))
    np.testing.assert_allclose(q.values(frame), q.values(batch.states))
