"""Mutations for penalised problems: the solver uses another penalty, or another prox."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import scipy.linalg

from cvxfqi.penalties.base import Penalty, Sum
from cvxfqi.penalties.box import Box
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.ridge import Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.verify.cases.spec import ProblemSpec
from cvxfqi.verify.diagnosis.mutation import (
    Mutate,
    ProblemMutation,
    create_scalable_mutation,
    divide_columns,
    replace_loss_with_distance,
    replace_penalty_with_ridge,
)
from cvxfqi.verify.diagnosis.terms import (
    add_stationary_term,
    estimate_stationary_lam,
    replace_penalty,
)
from cvxfqi.verify.trial import Answer

# An entry below this fraction of the largest counts as 0, as interior-point solvers need.
ZERO_TOL = 1e-9


def _restrict_to_support(answer: Answer) -> Answer:
    magnitudes = np.abs(answer.W).max(axis=1)
    return answer.select_columns(magnitudes > ZERO_TOL * magnitudes.max())


def _estimate_lam_with_ridge(answer: Answer) -> float:
    """Solve <-gradient, P> = lam norm(P) + 2 b <W, P> at two points P on W's face of the norm."""
    if not (answer.spec.is_named_norm and answer.spec.problem.is_least_squares):
        return np.nan
    W, penalty = answer.W, answer.spec.problem.penalty
    points = [W, penalty.prox(W, 0.5 * np.abs(W).max())]
    system = np.array([[penalty.value(P), 2 * np.vdot(W, P)] for P in points])
    slopes = [np.vdot(answer.negative_gradient, P) for P in points]
    fit, _, rank, _ = np.linalg.lstsq(system, slopes, 1e-9)
    return float(fit[0]) if rank == 2 else np.nan  # One nonzero does not determine both.


def _stack_tasks(answer: Answer) -> Answer:
    """Return one block-diagonal task, in which each column of W is a group."""
    spec = answer.spec.apply_loss_options()
    X, y = scipy.linalg.block_diag(*spec.X), np.concatenate(spec.y)
    groups = np.arange(spec.d * spec.T).reshape(spec.T, spec.d).tolist()
    stacked = ProblemSpec("group_lasso", [X], [y], spec.lam, groups=groups)
    return replace(answer, spec=stacked, W=answer.W.T.reshape(-1, 1))


def _constrain_sign(sign: int, answer: Answer) -> Answer | None:
    """Add the constraint sign * W >= 0, if the answer satisfies it."""
    if (sign * answer.W < -ZERO_TOL * np.abs(answer.W).max()).any():
        return None
    box = Box(*sorted([0, sign * np.inf]))
    feasible = replace(answer, W=answer.W * (sign * answer.W > 0))
    return replace_penalty(feasible, answer.spec.penalty + box)


def _remove_constraints(answer: Answer) -> Answer:
    terms = [term for term in answer.spec.penalty.terms if not term.penalty.has_constraints]
    return replace_penalty(answer, Sum(terms))


def _linearise_penalty(answer: Answer) -> Answer:
    """Replace the penalty with lam * sum(w) on the support, as a shift of y."""
    answer = _restrict_to_support(answer.with_spec(answer.spec.apply_loss_options()))
    spec = answer.spec
    shifts = [np.linalg.pinv(X).sum(axis=0) * spec.lam / 2 for X in spec.X]
    return answer.with_spec(y=[y - shift for y, shift in zip(spec.y, shifts, strict=True)], lam=0.0)


def _unpenalise_negatives(answer: Answer) -> Answer | None:
    is_lasso = answer.spec.family == "lasso"
    return answer.with_spec(weights=1.0 * (answer.W[:, 0] >= 0)) if is_lasso else None


def _diagonalise_gram(answer: Answer) -> Answer:
    """Replace X'X with its diagonal, and keep X'y."""
    spec = answer.spec.apply_loss_options()
    norms = [np.maximum(np.linalg.norm(X, axis=0), 1e-50) for X in spec.X]
    y = [X.T @ y / norm for X, y, norm in zip(spec.X, spec.y, norms, strict=True)]
    return answer.with_spec(spec, X=[np.diag(norm) for norm in norms], y=y)


def _refit_on_support(answer: Answer) -> Answer:
    """State least squares on the features that W uses; for the trace norm, on its subspaces."""
    if not answer.W.any():
        return answer.with_spec(answer.spec.map_y(np.zeros_like))
    if answer.spec.family != "trace_norm":
        return _restrict_to_support(answer).with_spec(lam=0.0)
    U, V = scipy.linalg.orth(answer.W, ZERO_TOL), scipy.linalg.orth(answer.W.T, ZERO_TOL)
    stacked, basis = _stack_tasks(answer), np.kron(V, U)
    projected = replace(stacked, W=basis.T @ stacked.W)
    return projected.with_spec(X=[stacked.spec.X[0] @ basis], groups=None, lam=0.0)


def _use_matrix_norm(order: Literal[1, 2], answer: Answer) -> Answer:
    import cvxpy as cp

    return replace_penalty(answer, Penalty.from_cvxpy(lambda W: cp.norm(W, order)))


def _use_frobenius_norm(answer: Answer) -> Answer:
    return replace_penalty(answer, "group_lasso").with_spec(groups=[list(range(answer.spec.d))])


def _remove_penalty(answer: Answer) -> Answer | None:
    """Set lam to 0, unless -gradient is aligned with W, which indicates a small positive lam."""
    direction = answer.negative_gradient
    alignment = np.vdot(direction, answer.W) / (np.linalg.norm(answer.W) or 1)
    has_positive_lam = estimate_stationary_lam(answer) > 1e-9 * answer.spec.lam
    if has_positive_lam and alignment > 0.5 * np.linalg.norm(direction):
        return None
    return replace_penalty(answer, "lasso").with_spec(lam=0.0)


def zero_unused_columns(answer: Answer) -> Answer | None:
    """Zero the columns of X that the answer does not use, if it uses some but not all."""
    is_used = answer.W.any(axis=1)
    if answer.spec.is_bounded or is_used.all() or not is_used.any():
        return None
    return answer.with_spec(X=[X * is_used for X in answer.spec.X])


def _create_unpenalised_feature(ordinal: str, index: int) -> ProblemMutation:
    """The solver gives weight 0 to feature `index`, which the message calls the `ordinal` one."""

    def zero_weight(answer: Answer) -> Answer | None:
        weights = 1.0 * (np.arange(answer.spec.d) != index % answer.spec.d)
        return None if answer.spec.groups else answer.with_spec(weights=weights)

    return create_scalable_mutation(
        "unpenalised_feature",
        f"The solver leaves the {ordinal} feature unpenalised, like an intercept. "
        "Threshold it too.",
        zero_weight,
    )


# The norms that a multi-task solver may use by mistake.
MATRIX_NORMS: dict[str, Mutate] = {
    "the sum of |W_jt|, entry by entry": partial(replace_penalty, penalty="lasso"),
    "the sum of the 2-norms of the rows of W": partial(replace_penalty, penalty="group_lasso"),
    "the sum of the singular values of W": partial(replace_penalty, penalty="trace_norm"),
    "the sum of the largest |W_jt| of each row": partial(replace_penalty, penalty=RowMaxNorm()),
    "the largest singular value, as in cvxpy.norm(W)": partial(_use_matrix_norm, 2),
    "the largest sum of |W_jt| in a column, as in cvxpy.norm(W, 1)": partial(_use_matrix_norm, 1),
}


def _create_wrong_norm(name: str, mutate: Mutate) -> ProblemMutation:
    message = f"The solver penalises the wrong norm: {name}."
    return create_scalable_mutation("wrong_norm", message, mutate)


TRANSPOSED = create_scalable_mutation(
    "transposed",
    "The result is transposed: it is the optimum as a (T, d) array. Return it as (d, T), "
    "a row per feature and a column per task.",
    lambda answer: replace(answer, W=answer.W.T),
)

PENALTY_MUTATIONS = [
    _create_wrong_norm(
        "the 2-norm of all coefficients together (the Frobenius norm)", _use_frobenius_norm
    ),
    ProblemMutation(
        "penalty_ignored",
        "The solver returns plain least squares: the penalty has no effect. Apply the prox.",
        _remove_penalty,
    ),
    ProblemMutation(
        "wrong_norm",
        "The solver penalises the squared 2-norm, which is ridge regression, in place of the "
        "penalty. A norm's prox subtracts from the magnitude; it does not divide.",
        replace_penalty_with_ridge,
    ),
    create_scalable_mutation(
        "column_norm",
        "Each feature's threshold is too large by its column's squared norm. In a coordinate "
        "update, divide by ||x_j||^2 after thresholding, or divide the threshold by it too.",
        lambda answer: divide_columns(answer, [(X**2).sum(axis=0) for X in answer.spec.X]),
    ),
    *(
        create_scalable_mutation(
            "one_sided_threshold",
            f"The threshold works on one side only, so no coefficient is ever {excluded}. "
            "Use sign(v) * max(|v| - t, 0).",
            partial(_constrain_sign, sign),
        )
        for sign, excluded in ((1, "negative"), (-1, "positive"))
    ),
    create_scalable_mutation(
        "one_shot",
        "The solver thresholds the least-squares solution once, which is optimal only when X has "
        "orthonormal columns. Alternate gradient steps and the prox until they converge.",
        replace_loss_with_distance,
    ),
    create_scalable_mutation(
        "one_shot",
        "The solver fits each feature as if the others were not there, which is optimal only when "
        "X has orthogonal columns. Update the residual after each coordinate, and repeat.",
        _diagonalise_gram,
    ),
]

RIDGE = ProblemMutation(
    "ridge_term",
    "The solver adds a ridge term b ||W||^2 to the objective, as the elastic net does. "
    "Remove it: look for l1_ratio < 1, or a constant added to a denominator or a diagonal.",
    partial(add_stationary_term, Ridge()),
    _estimate_lam_with_ridge,
)

CONSTRAINT_IGNORED = create_scalable_mutation(
    "constraint_ignored",
    "The solver ignores the constraints of the penalty. Project onto them in the prox.",
    _remove_constraints,
)

EXTRA_L1_NORM = ProblemMutation(
    "wrong_norm",
    "The solver adds a multiple of the sum of |W_jt| to the penalty, as the sparse group lasso "
    "does. Remove the entrywise threshold.",
    partial(add_stationary_term, L1Norm()),
)

NAMED_NORM_MUTATIONS = [
    ProblemMutation(
        "hard_threshold",
        "An entry above the threshold is not shrunk: the answer is plain least squares on its own "
        "support. Threshold softly, by subtracting t from each entry, and do not refit.",
        _refit_on_support,
    ),
    ProblemMutation(
        "hard_threshold",
        "The solver zeroes the small part of the least-squares solution and keeps the rest as it "
        "is. Alternate gradient steps and a soft threshold until they converge.",
        lambda answer: _refit_on_support(replace_loss_with_distance(answer)),
    ),
    _create_unpenalised_feature("first", 0),
    _create_unpenalised_feature("last", -1),
    ProblemMutation(
        "one_sided_threshold",
        "The threshold is subtracted whatever the sign, so negative coefficients grow. "
        "Use sign(v) * max(|v| - t, 0).",
        _linearise_penalty,
    ),
    ProblemMutation(
        "one_sided_threshold",
        "The threshold works on one side only, so negative coefficients are never shrunk. "
        "Use sign(v) * max(|v| - t, 0).",
        _unpenalise_negatives,
    ),
]

MULTITASK_MUTATIONS = [
    create_scalable_mutation(
        "wrong_axis",
        "The groups lie on the wrong axis: the solver penalises the 2-norm of each column of W "
        "(one task), not of each row (one feature across tasks). Take the norms over axis=1.",
        _stack_tasks,
    ),
    *(_create_wrong_norm(name, mutate) for name, mutate in MATRIX_NORMS.items()),
    TRANSPOSED,
    create_scalable_mutation(
        "transposed",
        "The entries are right but permuted: a vector that runs task by task was reshaped as if "
        'it ran feature by feature. Use reshape(T, d).T, or order="F".',
        lambda answer: replace(answer, W=answer.W.reshape(answer.spec.T, answer.spec.d).T),
    ),
    create_scalable_mutation(
        "first_design_only",
        "The solver uses the first task's X for every task. Use each task's own, "
        "or check with shared=True.",
        lambda answer: answer.with_spec(X=answer.spec.X[:1] * answer.spec.T),
    ),
    create_scalable_mutation(
        "first_design_only",
        "The solver uses the last task's X for every task. Look for a stale loop variable.",
        lambda answer: answer.with_spec(X=answer.spec.X[-1:] * answer.spec.T),
    ),
    ProblemMutation(
        "off_by_one",
        "The solver never uses the last task. Check the bounds of the loop over tasks.",
        lambda answer: answer.with_spec(y=[*answer.spec.y[:-1], 0 * answer.spec.y[-1]]),
    ),
]
