"""The result of fitted Q-iteration: values, greedy policy, history and file format."""

import os
from dataclasses import astuple, dataclass, fields

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.features import FeatureMap, Features, needs_fitting
from cvxfqi.rl.fqi.samples import ActionRule
from cvxfqi.rl.fqi.storage import read_q_arrays, write_q_arrays
from cvxfqi.rl.fqi.support import Coverage, Support
from cvxfqi.rl.fqi.transitions import ActionFilter, ActionLabel, StatesLike, validate_states


class ConvergenceWarning(RuntimeWarning):
    """Fitted Q-iteration diverged, or reached its iteration limit."""


@dataclass(eq=False, repr=False)
class QFunction:
    """Q_t(x, a) = phi(x) . coef[a, :, t] + intercept[a, t].

    The intercept is -inf where a task has no sample of an action. `history` has a row for each
    iteration: the largest `gap` of its regressions, the largest `change` of a target, the largest
    `weight_change` ||W_a - previous W_a||, and the fraction of next values that were `truncated`.
    `status` is "converged", "not converged" or "diverged". `coverage` is None if min_samples is 0.
    """

    coef: Array
    intercept: Array
    tasks: list[str]
    gamma: Array  # NaN if read from a version 1 file
    q_max: Array
    history: Array
    status: str
    features: Features
    rule: ActionRule
    coverage: Coverage | None
    advice: str = ""

    def values(self, states: StatesLike, task: int | str | None = None) -> Array:
        """Q at m states, (m, actions); -inf for an action that is not eligible or not allowed."""
        return self._compute_values(states, self.get_task_index(task))[0]

    def act(self, states: StatesLike, task: int | str | None = None) -> Array:
        """The best eligible action at each of m states, or else the most often sampled one."""
        t = self.get_task_index(task)
        values, available = self._compute_values(states, t)
        for row in np.flatnonzero(~available.any(axis=1)):
            raise InputError(f"states[{row}] allows only actions of which the task has no sample")
        if self.rule.support is not None:
            unsupported = np.isneginf(values).all(axis=1)
            values[unsupported] = available[unsupported] * self.rule.support.sample_counts[:, t]
        return self.actions[values.argmax(axis=1)]

    def _compute_values(self, states: StatesLike, t: int) -> tuple[Array, Array]:
        """Q of task t, and the mask of the allowed actions that the task has sampled."""
        states = self.features.align_columns(validate_states(states, "states"))
        features = self.features(states)
        available, eligible = self.rule.find_eligible(states, features, t)
        values = features @ self.coef[:, :, t].T + self.intercept[:, t]
        return np.where(eligible, values, -np.inf), available

    @property
    def actions(self) -> Array:
        """The action of each column of Q."""
        return self.rule.actions

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def feature_names(self) -> list[str]:
        return self.features.names or []

    def selected(self, task: int | str | None = None) -> list[str]:
        """The features with a nonzero weight, in one task or in any; largest weights first."""
        coef = self.coef if task is None else self.coef[:, :, [self.get_task_index(task)]]
        magnitudes = np.abs(coef).max(axis=(0, 2))
        order = np.argsort(-magnitudes, kind="stable")
        return [self.feature_names[j] for j in order if magnitudes[j]]

    def learned_features(self, action: ActionLabel = 0) -> tuple[Array, Array]:
        """U (d, rank) with orthonormal columns and A (rank, T) such that W = U A, as in Eq. 14."""
        if action not in self.actions.tolist():
            raise InputError(f"action {action!r} is not among {self.actions.tolist()}")
        W = self.coef[self.actions.tolist().index(action)]
        U = np.linalg.svd(W, full_matrices=False).U[:, : np.linalg.matrix_rank(W)]
        return U, U.T @ W

    @property
    def verdict(self) -> str:
        """How the iteration ended, and the coverage of the data if it is incomplete."""
        last = self.history[-1]
        text = {
            "converged": "Converged after {}.",
            "not converged": "Did not converge in {}: the targets still change by {:.2g}.",
            "diverged": "DIVERGED after {}: without truncation, the values grow beyond the largest "
            "sum of rewards.",
        }[self.status].format(f"{len(self.history)} iterations", last["change"])
        if last["truncated"]:
            text += f" {100 * last['truncated']:.3g}% of the next values are truncated at q_max."
        if self.advice:
            text += f" {self.advice}"
        if self.coverage not in (None, Coverage(1, 0, 0)):
            text += f" {self.coverage}"
        return text

    def __repr__(self) -> str:
        action_count, d, T = self.coef.shape
        return f"<QFunction: {T} tasks, {action_count} actions, {d} features. {self.verdict}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file of plain arrays. Code is not stored: see `load`."""
        functions = {"feature_map": self.features.map, "allowed": self.rule.allowed}
        names = ("coef", "intercept", "actions", "tasks", "gamma", "q_max", "history", "status")
        arrays = {name: getattr(self, name) for name in (*names, "advice", "feature_names")}
        arrays["columns"], arrays["min_samples"] = self.features.columns or [], 0
        arrays["needs"] = [name for name, function in functions.items() if function is not None]
        if self.rule.support and self.coverage:
            arrays |= vars(self.rule.support) | {"coverage": astuple(self.coverage)}
        write_q_arrays(path, arrays)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        feature_map: FeatureMap = None,
        allowed: ActionFilter | None = None,
    ) -> QFunction:
        """Read what `save` wrote. Pass the same (fitted) `feature_map` and `allowed` again."""
        arrays = read_q_arrays(path)
        for name, function in {"feature_map": feature_map, "allowed": allowed}.items():
            if (name in arrays["needs"].tolist()) != (function is not None):
                fix = f"with {name}=; pass it again" if function is None else f"without {name}="
                raise InputError(f"{path} was fitted {fix}")
        if needs_fitting(feature_map):
            raise InputError("feature_map is not fitted; pass the fitted one, `q.features.map`")
        support = coverage = None
        if arrays["min_samples"]:
            min_samples, pools_tasks, *counts = (arrays[field.name] for field in fields(Support))
            support = Support(int(min_samples), bool(pools_tasks), *counts)
            coverage = Coverage(*arrays["coverage"].tolist())
        columns, names = arrays["columns"].tolist(), arrays["feature_names"].tolist()
        return cls(
            coef=arrays["coef"],
            intercept=arrays["intercept"],
            tasks=arrays["tasks"].tolist(),
            gamma=arrays["gamma"],
            q_max=arrays["q_max"],
            history=arrays["history"],
            status=arrays["status"].item(),
            features=Features(feature_map, columns or None, names),
            rule=ActionRule(arrays["actions"], arrays["intercept"] > -np.inf, allowed, support),
            coverage=coverage,
            advice=arrays["advice"].item(),
        )

    def get_task_index(self, task: int | str | None) -> int:
        """The index of a task, given by name, or by index if no name is a number."""
        if task is None:
            if len(self.tasks) > 1:
                raise InputError(f"pass task=, since there are several: {self.tasks!r:.200}")
            return 0
        if str(task) in self.tasks:
            return self.tasks.index(str(task))
        if task in range(len(self.tasks)) and not any(map(str.isdigit, self.tasks)):
            return int(task)
        raise InputError(f"there is no task {task!r}; the tasks are {self.tasks!r:.200}")
