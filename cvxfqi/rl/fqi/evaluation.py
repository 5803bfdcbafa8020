"""The value of a learned policy, estimated from held-out transitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cvxfqi.arrays import Array, make_generator, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.linear_evaluation import DivergenceError, TaskEvaluation, evaluate_task
from cvxfqi.rl.fqi.q_function import QFunction
from cvxfqi.rl.fqi.samples import compute_value_range
from cvxfqi.rl.fqi.transitions import (
    PerTask,
    StatesLike,
    Transitions,
    broadcast_per_task,
    name_logs,
    select_rows,
)
from cvxfqi.rl.type_aliases import Seed

# Above this, the uncovered choices alone leave a fifth of the range of returns undetermined.
MAX_UNCOVERED_PROBABILITY = 0.2
TAIL_RESAMPLES = 25  # bootstrap resamples beyond each end of the interval: 1,000 in all at 95%
MAX_CONFIDENCE = 0.9999  # keeps the number of resamples at 500,000 or less

type StartStates = StatesLike | Mapping[str, StatesLike] | Mapping[int, StatesLike]


@dataclass(frozen=True, repr=False)
class PolicyEstimate:
    """An estimate of a policy's expected discounted return.

    `interval` allows for sampling error, and for any return after an uncovered choice that the
    held-out rewards permit. `uncovered_fraction` is the fraction of the policy's choices, from the
    start states on, that the held-out data does not cover, and `uncovered_probability` the
    probability of reaching one; both are discounted. If there is no estimate, `value` is NaN,
    `interval` is infinite and `reason` gives the cause.
    """

    value: float
    interval: tuple[float, float]
    confidence: float
    uncovered_fraction: float
    uncovered_probability: float
    reason: str = ""

    def __str__(self) -> str:
        if self.reason:
            return f"no estimate: {self.reason}"
        low, high = self.interval
        return (
            f"{self.value:.5g}, {100 * self.confidence:.4g}% interval [{low:.5g}, {high:.5g}]; "
            f"{100 * self.uncovered_fraction:.2g}% of the policy's choices are uncovered"
        )

    def __repr__(self) -> str:
        return f"<PolicyEstimate: {self}>"


def evaluate_policy(
    q: QFunction,
    data: PerTask[Transitions],
    start_states: StartStates,
    *,
    task: int | str | None = None,
    gamma: float | Sequence[float] | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
) -> PolicyEstimate:
    """Estimate the mean return of the policy pi = `q.act` from `start_states`.

    Fitted Q-evaluation repeats Q <- the least-squares fit of r + gamma Q(x', pi(x')), with q's
    features and an intercept. The interval is a studentised bootstrap over the transitions. It
    does not include the bias of features that cannot represent the policy's Q.

    data: transitions that q was not fitted on. For several tasks, a list of all or a dict of some,
        and the estimate is the mean over them; or one task's Transitions, with `task`.
    start_states: a batch of states, or a dict with a batch for each task.
    gamma: by default that of q; one number, or one for each of q's tasks.
    """
    if not isinstance(q, QFunction):
        raise InputError(f"q must be the QFunction that fitted_q returns, not {type(q).__name__}")
    if gamma is None and np.isnan(q.gamma).any():
        raise InputError("pass gamma=; q comes from a version 1 file, which does not store it")
    gammas = q.gamma if gamma is None else broadcast_per_task(gamma, "gamma", q.tasks, maximum=1)
    if not 0 < validate_nonnegative_number(confidence, "confidence") <= MAX_CONFIDENCE:
        raise InputError(f"confidence is {confidence}; it must be above 0, up to {MAX_CONFIDENCE}")
    logs, rng = _index_logs(q, data, task), make_generator(rng)
    try:
        evaluations = [
            _evaluate_log(q, t, log, _get_start_states(start_states, q.tasks[t]), gammas[t], rng)
            for t, log in logs.items()
        ]
    except DivergenceError:
        reason = "fitted Q-evaluation does not converge; lower gamma, or use indicator features"
        return PolicyEstimate(np.nan, (-np.inf, np.inf), confidence, np.nan, np.nan, reason)
    value_ranges = [
        compute_value_range(log.rewards, ~log.terminated, gammas[t]) for t, log in logs.items()
    ]
    return _combine_evaluations(evaluations, np.array(value_ranges), confidence, rng)


def _index_logs(
    q: QFunction, data: PerTask[Transitions], task: int | str | None
) -> dict[int, Transitions]:
    """The logs to evaluate on, by the index of their task in q."""
    names, logs = name_logs(data)
    if isinstance(data, Transitions):
        return {q.get_task_index(task): data}
    if isinstance(data, Mapping):
        indexed = dict(zip(map(q.get_task_index, data), logs, strict=True))
    elif len(names) == len(q.tasks):
        indexed = dict(enumerate(logs))
    else:
        raise InputError(f"data lists {len(names)} tasks and q has {len(q.tasks)}; pass a dict")
    if task is None:
        return indexed
    if (t := q.get_task_index(task)) not in indexed:
        raise InputError(f"data has no transitions of task {task!r}")
    return {t: indexed[t]}


def _get_start_states(start_states: StartStates, task: str) -> StatesLike:
    if not isinstance(start_states, Mapping):
        return start_states
    by_name = {str(name): states for name, states in start_states.items()}
    if task not in by_name:
        raise InputError(f"start_states has no entry for task {task!r}")
    return by_name[task]


def _evaluate_log(
    q: QFunction,
    t: int,
    log: Transitions,
    start_states: StatesLike,
    gamma: float,
    rng: np.random.Generator,
) -> TaskEvaluation:
    """Compute the features and the policy's actions that `evaluate_task` takes, and call it."""
    if log.state_names and q.features.columns and list(log.state_names) != q.features.columns:
        raise InputError(
            "the state_names of data differ from those that q was fitted on; read the table with "
            "from_table(..., state_names=q.features.columns)"
        )
    nonterminal = ~log.terminated
    choice_states = {"start_states": start_states}
    if nonterminal.any():
        choice_states = {"next_states": select_rows(log.next_states, nonterminal)} | choice_states
    blocks = [q.features(log.states), *(q.features(s, name) for name, s in choice_states.items())]
    if (log.actions.dtype.kind == "U") != (q.actions.dtype.kind == "U"):
        raise InputError(f"data has action {log.actions[0].item()!r}; q has {q.actions.tolist()}")
    actions = [log.actions, *(q.act(states, q.tasks[t]) for states in choice_states.values())]
    action_indices = np.unique_inverse(np.concatenate(actions)).inverse_indices
    is_sparse = any(map(sparse.issparse, blocks))
    features = (
        sparse.vstack(list(map(sparse.csr_array, blocks))) if is_sparse else np.vstack(blocks)
    )
    return evaluate_task(features, action_indices, log.rewards, nonterminal, gamma, rng)


def _combine_evaluations(
    evaluations: list[TaskEvaluation],
    value_ranges: Array,
    confidence: float,
    rng: np.random.Generator,
) -> PolicyEstimate:
    """The estimate of the mean value over tasks, given each task's least and largest return."""
    values = np.array([evaluation.value for evaluation in evaluations])
    probabilities = np.array([evaluation.uncovered_probability for evaluation in evaluations])
    fraction = float(
        np.mean(probabilities / [evaluation.choice_count for evaluation in evaluations])
    )
    coverage = fraction, float(probabilities.mean())
    if probabilities.max() > MAX_UNCOVERED_PROBABILITY:
        reason = (
            f"with probability {probabilities.max():.2f} the policy reaches a choice that the "
            "held-out data does not cover; raise min_samples or log more data"
        )
        return PolicyEstimate(np.nan, (-np.inf, np.inf), confidence, *coverage, reason)

    terms = [evaluation.error_terms for evaluation in evaluations]
    known_terms = [task_terms / len(terms) for task_terms in terms if task_terms is not None]
    errors = np.array([-np.inf, np.inf])
    if len(known_terms) == len(terms):
        errors = _bootstrap_errors(np.concatenate(known_terms), confidence, rng)
    # An uncovered choice was given its task's value, but may have any return in the task's range.
    for value, probability, value_range in zip(values, probabilities, value_ranges, strict=True):
        if probability:
            deviations = np.array([min(value_range[0] - value, 0), max(value_range[1] - value, 0)])
            errors += probability * deviations / len(values)
    low, high = (values.mean() + errors).tolist()
    return PolicyEstimate(float(values.mean()), (low, high), confidence, *coverage)


def _bootstrap_errors(terms: Array, confidence: float, rng: np.random.Generator) -> Array:
    """The ends of the bootstrap-t interval of (true value - estimate), from the error `terms`."""
    if len(terms) < 2:
        return np.array([-np.inf, np.inf]) if len(terms) else np.zeros(2)
    terms = terms - terms.mean()
    statistics = np.empty(round(2 * TAIL_RESAMPLES / (1 - confidence)))
    for index in range(len(statistics)):
        resample = rng.choice(terms, len(terms))
        total = resample.sum()
        deviation = np.linalg.norm(resample - total / len(terms))
        statistics[index] = total / deviation if deviation else np.copysign(np.inf, total)
    statistics.sort()
    return -statistics[[-TAIL_RESAMPLES, TAIL_RESAMPLES - 1]] * np.linalg.norm(terms)
