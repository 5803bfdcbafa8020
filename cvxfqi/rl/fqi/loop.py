"""Algorithm 1: linear fitted Q-iteration, with one certified multi-task regression per action."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import (
    EPS,
    Array,
    make_generator,
    validate_integer,
    validate_nonnegative_number,
)
from cvxfqi.backends import BackendLike
from cvxfqi.errors import InputError, NotCertifiedError
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression
from cvxfqi.progress import show_progress
from cvxfqi.proof.products import find_support
from cvxfqi.rl.fqi.features import FeatureMap, Features
from cvxfqi.rl.fqi.q_function import ConvergenceWarning, QFunction
from cvxfqi.rl.fqi.samples import (
    ActionRule,
    Task,
    compute_value_range,
    list_actions,
    measure_coverage,
)
from cvxfqi.rl.fqi.storage import HISTORY_DTYPE
from cvxfqi.rl.fqi.support import Support
from cvxfqi.rl.fqi.transitions import (
    ActionFilter,
    ActionLabel,
    GenerativeModel,
    PerTask,
    Source,
    broadcast_per_task,
    name_sources,
)
from cvxfqi.rl.type_aliases import Seed
from cvxfqi.solution import Solution
from cvxfqi.solving import Prepared, prepare

# Iterations without truncation that test whether a truncated fixed point hides a divergence.
PROBE_ITERATIONS = 100
# The changes of a convergent run can grow while rewards propagate, so fewer iterations than this
# are no evidence of divergence.
MIN_DIVERGENCE_ITERATIONS = 20
# The assumed episode length at gamma = 1, and the limit on 1 / (1 - gamma) for `iterations`.
UNDISCOUNTED_HORIZON, MAX_HORIZON = 100, 1000
# The default `tol`. Least squares is solved to rounding error, and a penalised fit less accurately.
UNPENALISED_TOL, PENALISED_TOL = 1e-11, 1e-6
PROBE_TOL = 1e-4  # loose, since the probe only has to tell divergence from convergence


@dataclass(frozen=True)
class Step:
    """One regression of a run; `solution.problem` has its designs and targets."""

    iteration: int
    action: ActionLabel
    solution: Solution


def fitted_q(
    data: PerTask[Source],
    penalty: Penalty | None = None,
    lam: float | None = None,
    gamma: float | Sequence[float] = 0.9,
    feature_map: FeatureMap = None,
    backend: BackendLike = "auto",
    *,
    intercept: bool = True,
    scale: str = "sum",
    q_max: float | Sequence[float] | None = None,
    iterations: int | None = None,
    tol: float | None = None,
    step_tol: float = 1e-8,
    actions: int | ArrayLike | None = None,
    allowed: ActionFilter | None = None,
    min_samples: int = 1,
    on_step: Callable[[Step], object] | None = None,
    warn: bool = True,
    rng: Seed = None,
) -> QFunction:
    """Learn Q_t(x, a) = phi(x) . w_at + b_at for every task t. From Q = 0, repeat for each a:

        z = r + gamma_t * clip(max over eligible a' of Q_t(x', a'), -q_max, q_max), or r at the end
        W_a = argmin over W of sum_t ||z_at - Phi_at w_t - b_t||^2 + lam * penalty(W)

    L1Norm gives LASSO-FQI, GroupNorm GL-FQI, TraceNorm FL-FQI, and None least squares.

    data: Transitions or a GenerativeModel for each task; a dict also names the tasks.
    feature_map: takes a batch of states; a callable or a scikit-learn transformer.
    q_max: by default the largest discounted sum of the task's rewards.
    tol: stop when each task's targets are this near their limit, relative to its largest:
        by default 1e-11 for least squares, else 1e-6; 0 runs all `iterations`, with no warning.
    actions: the action of each column of Q. allowed: states -> a mask (n, actions).
    min_samples: an action is eligible in a state if it has this many samples on each of the
        state's active features; if none has, those with the most are. A next state in which every
        action has no sample gets the least possible return. 0 turns the rule off.
    warn: whether to issue a ConvergenceWarning; `status` has the outcome in either case.
    on_step: called with each Step. step_tol: the relative gap that each step certifies.
    """
    names, sources = name_sources(data)
    gammas = broadcast_per_task(gamma, "gamma", names, maximum=1)
    q_max_limits = None if q_max is None else broadcast_per_task(q_max, "q_max", names)
    lam = None if lam is None else validate_nonnegative_number(lam, "lam")
    if not (allowed is None or callable(allowed)):
        raise InputError("allowed must be a function from states to a mask (n, actions)")
    if penalty is None and lam:
        raise InputError("lam has no effect without a penalty; give one, such as L1Norm()")
    if lam is None and getattr(penalty, "has_cost", False):
        raise InputError("give lam, the weight of the penalty")
    penalty, lam = L1Norm() if penalty is None else penalty, 0.0 if lam is None else lam
    default_tol = PENALISED_TOL if lam else UNPENALISED_TOL
    tol = validate_nonnegative_number(default_tol if tol is None else tol, "tol")
    is_generative = any(isinstance(source, GenerativeModel) for source in sources)
    if iterations is None:
        horizon: float = UNDISCOUNTED_HORIZON
        if gammas.max() < 1:
            horizon = min(1 / (1 - gammas.max()), MAX_HORIZON)
        iterations = round((10 if is_generative else 50) * horizon)
    iterations = validate_integer(iterations, "iterations")
    min_samples = validate_integer(min_samples, "min_samples", 0)

    labels = list_actions(sources, actions)
    features = Features.from_sources(feature_map, sources)
    tasks = [Task(t, source, labels, features) for t, source in enumerate(sources)]
    zero_row = np.zeros((1, len(features.names or ())))
    regressions = {}
    for a in sorted({a for task in tasks for a in task.designs}):
        # A task without samples gets one row of zeros, which changes no other task's weights.
        X = [task.designs.get(a, zero_row) for task in tasks]
        y = [np.zeros(design.shape[0]) for design in X]
        problem = Regression(X, y, penalty, lam, intercept=intercept, scale=scale)
        regressions[a] = prepare(problem, backend, step_tol)

    is_sampled = np.array([[a in task.designs for task in tasks] for a in range(len(labels))])
    # Of the built-in penalties, only the trace norm infers one task's weights from the others'.
    pools_tasks = any(lam * weight > 0 and isinstance(p, TraceNorm) for weight, p in penalty.terms)
    support = None
    if min_samples:
        designs = [task.designs for task in tasks]
        support = Support.from_designs(designs, len(labels), min_samples, pools_tasks)
    rule = ActionRule(labels, is_sampled, allowed, support)

    run = _Run(tasks, rule, regressions, gammas, q_max_limits, make_generator(rng))
    status = run.iterate(iterations, tol, on_step)
    q = QFunction(
        coef=np.ascontiguousarray(run.coef),
        intercept=run.intercept,
        tasks=names,
        gamma=gammas,
        q_max=run.q_max.copy(),
        history=np.array(run.history, HISTORY_DTYPE),
        status=status,
        features=features,
        rule=rule,
        coverage=measure_coverage(tasks, rule),
    )
    # Truncation can give a divergent iteration a fixed point, so continue without it.
    if status == "converged" and q.history["truncated"][-1]:
        run.q_max, run.history = np.full(len(tasks), np.inf), []
        run.targets = run.compute_targets()
        if run.iterate(PROBE_ITERATIONS, PROBE_TOL, None) == "diverged":
            q.status = "diverged"
    if q.status == "diverged":
        changes = np.array(run.history, HISTORY_DTYPE)["change"].tolist()
        q.advice = _format_divergence_advice(changes, gammas.max(), lam)
    elif is_generative and tol and not q.converged:
        q.advice = "New samples change the targets at each iteration; pass tol=0."
    if warn and (q.status == "diverged" or (tol and not q.converged)):
        warnings.warn(q.verdict, ConvergenceWarning, stacklevel=2)
    return q


class _Run:
    """The current Q, and the targets built from it."""

    def __init__(
        self,
        tasks: list[Task],
        rule: ActionRule,
        regressions: dict[int, Prepared],
        gammas: Array,
        q_max_limits: Array | None,
        rng: np.random.Generator,
    ) -> None:
        self.tasks, self.regressions, self.gammas, self.rng = tasks, regressions, gammas, rng
        self.largest_values = np.zeros(len(tasks))  # increases with the sampled rewards
        self.q_max = self.largest_values if q_max_limits is None else q_max_limits
        action_count, d = len(tasks[0].actions), len(tasks[0].features.names or ())
        # Each task's weights of one action are contiguous, as in a solution and in a backup.
        self.coef = np.zeros((action_count, len(tasks), d)).mT
        self.rule, self.intercept = rule, np.where(rule.is_sampled, 0.0, -np.inf)
        # The value of a next state with no eligible action. It decreases with the sampled rewards.
        self.least_values = np.zeros(len(tasks))
        self.solutions: dict[int, Solution] = {}
        self.history: list[tuple[float, ...]] = []
        self.iteration, self.largest_reward, self.truncated = 0, 0.0, 0.0
        self.targets = self.compute_targets()

    def iterate(self, iterations: int, tol: float, on_step: Callable[[Step], object] | None) -> str:
        """Alternate regressions and backups, and return the status."""
        changes, previous_changes = [], np.zeros(len(self.tasks))
        sizes = np.sum([list(map(len, by_task)) for by_task in self.targets.values()], axis=0)
        targets, starts = _concatenate_targets(self.targets), sizes.cumsum() - sizes
        for _ in show_progress(range(iterations), "fitted_q"):
            previous_coef = self.coef
            gap = self.fit_actions(on_step)
            self.targets = self.compute_targets()
            old_targets, targets = targets, _concatenate_targets(self.targets)
            task_scales = np.maximum.reduceat(np.abs(targets), starts)
            task_changes = np.maximum.reduceat(np.abs(targets - old_targets), starts)
            largest_target, change = task_scales.max(), task_changes.max()
            weight_change = max(map(np.linalg.norm, self.coef - previous_coef))
            self.history.append((gap, change, weight_change, self.truncated))
            # Changes that decrease at this rate sum to change / (1 - rate).
            rates = task_changes / np.where(previous_changes > 0, previous_changes, np.inf)
            if tol and (task_changes <= task_scales * np.maximum(tol * (1 - rates), 4 * EPS)).all():
                return "converged"
            changes.append(change)
            previous_changes = task_changes
            return_bound = self.largest_reward * (self.iteration + 1) - self.least_values.min()
            if largest_target > 1e6 * return_bound:
                return "diverged"
        if iterations < MIN_DIVERGENCE_ITERATIONS:
            return "not converged"
        exceeds_bound = largest_target > 1.01 * min(return_bound, self.largest_values.max())
        early, late = np.array_split(changes, 2)
        is_growing = late.max(initial=0) > early.max()
        return "diverged" if exceeds_bound and is_growing else "not converged"

    def fit_actions(self, on_step: Callable[[Step], object] | None) -> float:
        """Fit every action to its targets, and return the largest gap."""
        self.iteration += 1
        self.coef, self.intercept, gaps = self.coef.copy(order="K"), self.intercept.copy(), []
        for a, regression in self.regressions.items():
            action = self.tasks[0].actions[a].item()
            y, solution = self.targets[a], self.solutions.get(a)
            try:
                # The targets of an action that always terminates do not change, nor does its fit.
                if solution is None or not all(
                    map(np.array_equal, y, solution.problem.tasks.y, strict=True)
                ):
                    solution = self.solutions[a] = regression.solve(y=y)
            except NotCertifiedError as error:
                location = f"iteration {self.iteration}, action {action!r}"
                raise NotCertifiedError(f"{location}: {error}", error.best) from None
            sampled = self.rule.is_sampled[a]
            self.coef[a] = np.where(sampled, solution.coef, 0)
            self.intercept[a] = np.where(sampled, solution.intercept, -np.inf)
            gaps.append(solution.gap)
            if on_step:
                on_step(Step(self.iteration, action, solution))
        return max(gaps)

    def compute_targets(self) -> dict[int, list[Array]]:
        """Eq. 1: the targets of each action and task, all from the current Q."""
        targets = {a: [np.zeros(1)] * len(self.tasks) for a in self.regressions}
        truncated_count = next_state_count = 0
        for t, (task, gamma) in enumerate(zip(self.tasks, self.gammas.tolist(), strict=True)):
            if self.iteration == 0 or isinstance(task.source, GenerativeModel):
                self._draw_samples(t)
            W, q_max = self.coef[:, :, t].T, self.q_max[t]
            support = find_support(W)
            for a, samples in task.samples.items():
                targets[a][t] = samples.rewards.copy()
                if not samples.next_features.shape[0]:
                    continue
                values = samples.compute_next_values(W, support, self.intercept[:, t])
                values[values == -np.inf] = self.least_values[t]
                truncated_count += int(np.count_nonzero(np.abs(values) > q_max))
                next_state_count += len(values)
                targets[a][t][samples.nonterminal] += gamma * values.clip(-q_max, q_max)
        self.truncated = truncated_count / max(next_state_count, 1)
        return targets

    def _draw_samples(self, t: int) -> None:
        """Draw task t's samples, and widen the range of its values to their rewards."""
        task, gamma = self.tasks[t], self.gammas[t]
        for samples in task.draw(self.rule, self.rng).values():
            self.largest_reward = max(self.largest_reward, *samples.largest_rewards)
            self.largest_values[t] = max(self.largest_values[t], samples.bound_value(gamma))
        self.least_values[t] = min(self.least_values[t], _compute_least_value(task, gamma))


def _compute_least_value(task: Task, gamma: float) -> float:
    """The least return of the task's rewards. At gamma = 1, an episode visits each feature once."""
    rewards = np.concatenate([samples.rewards for samples in task.samples.values()])
    nonterminal = np.concatenate([samples.nonterminal for samples in task.samples.values()])
    horizon = max(task.state_features.shape[1], UNDISCOUNTED_HORIZON)
    return compute_value_range(rewards, nonterminal, gamma, horizon)[0]


def _format_divergence_advice(changes: list[float], gamma: float, lam: float) -> str:
    """What to change, given the `changes` of the targets in a divergent run."""
    penalty = f"raise lam from {lam:g} to {10 * lam:g} or more" if lam else "add a Ridge penalty"
    late = changes[len(changes) // 2 :]
    growth = (late[-1] / late[0]) ** (1 / max(len(late) - 1, 1)) if late[0] else 1.0
    # One iteration is linear in gamma, so gamma / growth is the limit of stability. The measured
    # growth can understate the eventual one, so the horizon 1 / (1 - gamma) is at least halved.
    stable_gamma = round(min(math.floor(100 * gamma / max(growth, 1) - 1) / 100, 2 * gamma - 1), 2)
    discount = f"lower gamma to {stable_gamma:g} or less, " if stable_gamma > 0 else ""
    return f"To stop the growth, {discount}{penalty}, or use one-hot features of binned states."


def _concatenate_targets(targets: dict[int, list[Array]]) -> Array:
    """All targets end to end, task by task."""
    return np.concatenate([z for task in zip(*targets.values(), strict=True) for z in task])
