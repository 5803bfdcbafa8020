"""Choosing the options of fitted Q-iteration from a log alone."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxfqi.arrays import Array, make_generator, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.progress import show_progress
from cvxfqi.rl.fqi.evaluation import MAX_CONFIDENCE, PolicyEstimate, StartStates, evaluate_policy
from cvxfqi.rl.fqi.loop import fitted_q
from cvxfqi.rl.fqi.q_function import ConvergenceWarning, QFunction
from cvxfqi.rl.fqi.samples import list_actions
from cvxfqi.rl.fqi.transitions import PerTask, Transitions, name_logs, select_rows
from cvxfqi.rl.type_aliases import Seed

ERROR_RATE = 0.05  # the probability that the interval of any candidate excludes its true value

type Options = Mapping[str, Any]  # keyword arguments of fitted_q


@dataclass(frozen=True, repr=False)
class PolicySelection:
    """The selected policy `q`, and the `estimates` of all `candidates` on the held-out data."""

    q: QFunction
    index: int
    candidates: list[Options]
    estimates: list[PolicyEstimate]

    @property
    def options(self) -> Options:
        """The selected candidate."""
        return self.candidates[self.index]

    @property
    def estimate(self) -> PolicyEstimate:
        """The estimate of the return of `q`."""
        return self.estimates[self.index]

    def __repr__(self) -> str:
        return _format_candidates(self.candidates, self.estimates, self.index)


def select_policy(
    data: PerTask[Transitions],
    candidates: Iterable[Options],
    start_states: StartStates,
    rng: Seed = 0,
    *,
    held_out_fraction: float = 0.5,
    warn: bool = True,
    **shared_options: Any,
) -> PolicySelection:
    """Fit each candidate on a random part of `data`, and evaluate its policy on the rest.

    A candidate is a dict of `fitted_q`'s options, which override `shared_options`. The candidate
    whose interval has the highest lower end is selected, because the highest value is often the
    noisiest. The intervals hold jointly with 95% confidence, so selection does not invalidate them.
    The result is not refitted on all the data, since the estimate would not apply to that policy.
    """
    candidates = list(candidates)
    _validate_options(candidates, shared_options)
    if not 0 < validate_nonnegative_number(held_out_fraction, "held_out_fraction") < 1:
        raise InputError(f"held_out_fraction is {held_out_fraction}; it must be between 0 and 1")
    (names, logs), rng = name_logs(data), make_generator(rng)
    training, held_out = {}, {}
    for name, log in zip(names, logs, strict=True):
        is_held_out = rng.permutation(len(log)) < round(held_out_fraction * len(log))
        if is_held_out.all() or not is_held_out.any():
            raise InputError(f"task {name!r} has {len(log)} transitions, too few to split")
        training[name] = _select_transitions(log, ~is_held_out)
        held_out[name] = _select_transitions(log, is_held_out)

    confidence = min(1 - ERROR_RATE / len(candidates), MAX_CONFIDENCE)  # Bonferroni's correction
    gamma = shared_options.get("gamma")
    q_functions, estimates = [], []
    for candidate in show_progress(candidates, "select_policy"):
        options = {**shared_options, **candidate, "warn": False}
        # The training part may lack an action, which must still have its column in Q.
        options["actions"] = list_actions(logs, options.get("actions"))
        q_functions.append(q := fitted_q(training, **options))
        if gamma is None and not np.array_equal(q.gamma, q_functions[0].gamma):
            raise InputError("the candidates differ in gamma; pass the gamma= to compare them at")
        estimates.append(
            evaluate_policy(q, held_out, start_states, gamma=gamma, confidence=confidence, rng=rng)
        )

    usable = [index for index, estimate in enumerate(estimates) if not estimate.reason]
    if not usable:
        table = _format_candidates(candidates, estimates, None)
        raise InputError(f"the held-out data gives no estimate for any candidate:\n{table}")
    best = max(usable, key=lambda index: (estimates[index].interval[0], estimates[index].value))
    q, has_tolerance = q_functions[best], {**shared_options, **candidates[best]}.get("tol") != 0
    if warn and (q.status == "diverged" or (has_tolerance and not q.converged)):
        warnings.warn(q.verdict, ConvergenceWarning, stacklevel=2)
    return PolicySelection(q, best, candidates, estimates)


def _validate_options(candidates: list[Options], shared_options: Options) -> None:
    if not candidates or not all(isinstance(candidate, Mapping) for candidate in candidates):
        raise InputError("candidates must be a list of one or more dicts of fitted_q's options")
    parameters = inspect.signature(fitted_q).parameters.keys() - {"data"}
    for options in (*candidates, shared_options):
        if unknown := set(options) - parameters:
            raise InputError(f"{unknown.pop()!r} is not an option of fitted_q")


def _select_transitions(log: Transitions, rows: Array) -> Transitions:
    return Transitions(
        select_rows(log.states, rows),
        log.actions[rows],
        log.rewards[rows],
        select_rows(log.next_states, rows),
        log.terminated[rows],
        state_names=log.state_names,
    )


def _format_candidates(
    candidates: list[Options], estimates: list[PolicyEstimate], selected: int | None
) -> str:
    """A line for each candidate with its estimate; a star marks the `selected` one."""
    lines = []
    for index, (candidate, estimate) in enumerate(zip(candidates, estimates, strict=True)):
        options = ", ".join(f"{name}={value!r:.40}" for name, value in candidate.items())
        lines.append(f"{'*' if index == selected else ' '} {options or 'defaults'}: {estimate}")
    return "\n".join(lines)
