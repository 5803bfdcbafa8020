"""Mutations for the bounded family: the solver enforces another constraint, or another way."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.verify.cases.spec import ProblemSpec, solve_least_squares
from cvxfqi.verify.diagnosis.mutation import (
    ProblemMutation,
    replace_loss_with_distance,
    replace_penalty_with_ridge,
)
from cvxfqi.verify.trial import Answer


def _evaluate_rows(answer: Answer) -> Array:
    """Return features @ w + offset."""
    spec = answer.spec
    return (spec.features @ answer.W)[:, 0] + (0 if spec.offset is None else spec.offset)


def _remove_bound(answer: Answer) -> Answer:
    return answer.with_spec(family="lasso", lam=0.0, offset=None)


def _keep_one_side(sign: int, answer: Answer) -> Answer:
    """Keep the constraints on the rows whose value has this `sign`."""
    rows = sign * _evaluate_rows(answer) >= 0
    return (
        answer.with_spec(answer.spec.select_constraints(rows))
        if rows.any()
        else _remove_bound(answer)
    )


def keep_satisfied_rows(answer: Answer) -> Answer | None:
    """Drop the violated constraints, provided that one of the others is active."""
    spec = answer.spec
    if not spec.is_bounded:
        return None
    values = np.abs(_evaluate_rows(answer))
    is_satisfied = values <= spec.bound * (1 + 1e-6)
    has_active_row = (values[is_satisfied] > spec.bound * (1 - 1e-6)).any()
    return answer.with_spec(spec.select_constraints(is_satisfied)) if has_active_row else None


def _raise_lower_limit(answer: Answer) -> Answer:
    """State 0 <= features @ w <= bound."""
    half = answer.spec.bound / 2
    return answer.with_spec(bound=half, offset=np.full(len(answer.spec.features), -half))


def _restrict_to_least_squares_line(answer: Answer) -> Answer | None:
    """Optimise over multiples of the least-squares solution, under a bound that W attains."""
    spec, w = answer.spec, solve_least_squares(answer.spec)
    multiple = w.T @ answer.W / (np.vdot(w, w) or 1)
    if np.linalg.norm(answer.W - w * multiple) > 1e-4 * np.linalg.norm(answer.W):
        return None
    bound = min(spec.bound, np.abs(_evaluate_rows(answer)).max() or spec.bound)
    return replace(answer, W=multiple).with_spec(
        X=[X @ w for X in spec.X], features=spec.features @ w, bound=bound, start=None
    )


def _fit_clipped_values(answer: Answer) -> Answer:
    """Regress the clipped values of the least-squares solution on `features`."""
    spec = answer.spec
    clipped = (spec.features @ solve_least_squares(spec))[:, 0].clip(-spec.bound, spec.bound)
    return answer.with_spec(ProblemSpec("lasso", [spec.features], [clipped], 0.0))


def _fit_clipped_targets(answer: Answer) -> Answer:
    bound = answer.spec.bound
    return _remove_bound(answer).with_spec(y=[y.clip(-bound, bound) for y in answer.spec.y])


def _replace_bound_with_ridge(answer: Answer, norm: float) -> Answer | None:
    """State ridge regression if `norm`, a norm of the answer, is at or just below the bound."""
    if 0.8 < norm / answer.spec.bound < 1.0001 and (ridge := replace_penalty_with_ridge(answer)):
        return ridge
    return _remove_bound(answer) if norm < answer.spec.bound else None


def _bound_two_norm(answer: Answer) -> Answer | None:
    """State ||features @ w||_2 <= bound, by its tangent plane at the answer."""
    spec, values = answer.spec, _evaluate_rows(answer)
    norm = float(np.linalg.norm(values))
    if abs(norm / spec.bound - 1) > 1e-4:
        return _remove_bound(answer) if norm < spec.bound else None
    return answer.with_spec(features=(values / norm)[None] @ spec.features, offset=None, bound=norm)


def _add_fitted_ridge(answer: Answer) -> Answer | None:
    """Fit -gradient = 2 b w + (active rows)' mu, and add the ridge term b ||w||^2."""
    spec = answer.spec
    active = spec.features[np.abs(_evaluate_rows(answer)) > spec.bound * (1 - 1e-5)]
    if len(active) >= spec.d:
        return answer
    fit = np.linalg.lstsq(np.column_stack([2 * answer.W, active.T]), answer.negative_gradient)[0]
    if not fit[0, 0] > 0:
        return None
    plain, rows = spec.apply_loss_options(), np.sqrt(fit[0, 0]) * np.eye(spec.d)
    X, y = np.vstack([plain.X[0], rows]), np.append(plain.y[0], np.zeros(spec.d))
    return answer.with_spec(plain, X=[X], y=[y])


BOUNDED_RIDGE = ProblemMutation(
    "ridge_term",
    "The solver adds a ridge term b ||w||^2 to the objective. Remove it: look for a constant "
    "added to the diagonal of X'X.",
    _add_fitted_ridge,
)

BOUND_MUTATIONS = [
    ProblemMutation(
        "bound_ignored", "The solver ignores the bound: it returns least squares.", _remove_bound
    ),
    ProblemMutation(
        "bound_on_data_rows",
        "The bound is enforced on the rows of X only. It must hold on every row of `features`, "
        "seen in the data or not.",
        lambda answer: answer.with_spec(features=answer.spec.X[0], offset=None),
    ),
    *(
        ProblemMutation(
            "bound_one_sided",
            f"The bound is enforced on one side only, features @ w {side}bound. "
            "State both -bound <= features @ w and features @ w <= bound.",
            partial(_keep_one_side, sign),
        )
        for sign, side in ((1, "<= "), (-1, ">= -"))
    ),
    ProblemMutation(
        "bound_one_sided",
        "The lower limit is 0: the solver enforces 0 <= features @ w <= bound. Make it -bound.",
        _raise_lower_limit,
    ),
    ProblemMutation(
        "bound_by_rescaling",
        "The solver shrinks the least-squares solution until it meets the bound. That point is "
        "feasible but not optimal. Minimise over the whole feasible set, as a quadratic program.",
        _restrict_to_least_squares_line,
    ),
    ProblemMutation(
        "bound_by_rescaling",
        "The solver meets the bound by shrinking w as a whole, through rescaling at each step or "
        "a ridge term. Rescaling is not a projection: project onto the polytope instead.",
        lambda answer: _replace_bound_with_ridge(answer, np.abs(_evaluate_rows(answer)).max()),
    ),
    ProblemMutation(
        "one_shot",
        "The solver projects the least-squares solution onto the feasible set once, which is "
        "optimal only when X has orthonormal columns. Minimise ||y - X w|| over the set.",
        replace_loss_with_distance,
    ),
    ProblemMutation(
        "bound_by_clipping",
        "The solver clips features @ w to the bound and fits w to the result. That is neither "
        "feasible nor optimal. Minimise ||y - X w|| over the feasible set, as a quadratic program.",
        _fit_clipped_values,
    ),
    ProblemMutation(
        "wrong_norm",
        "The solver bounds the coefficients, |w_j| <= bound, instead of |features @ w|.",
        lambda answer: answer.with_spec(features=np.eye(answer.spec.d), offset=None),
    ),
    ProblemMutation(
        "wrong_norm",
        "The solver bounds the 2-norm of w instead of the largest |features @ w|.",
        lambda answer: _replace_bound_with_ridge(answer, float(np.linalg.norm(answer.W))),
    ),
    ProblemMutation(
        "wrong_norm",
        "The solver bounds the 2-norm of features @ w instead of its largest entry.",
        _bound_two_norm,
    ),
    ProblemMutation(
        "bound_by_clipping",
        "The solver clips y to the bound and fits that. The fit itself must obey the bound.",
        _fit_clipped_targets,
    ),
    BOUNDED_RIDGE,
]
