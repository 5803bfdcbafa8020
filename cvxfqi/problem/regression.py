"""The problem: minimise sum_t c_t loss(X_t w_t + b_t, y_t) + lam * penalty(W)."""

import inspect
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import (
    Array,
    check_label_order,
    validate_finite_array,
    validate_nonnegative_number,
)
from cvxfqi.data.immutable import copy_with, frozen_property, immutable, set_attributes
from cvxfqi.data.labels import Labels, get_labels, merge_labels
from cvxfqi.data.tasks import DesignsLike, TargetsLike, Tasks
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.errors import InputError
from cvxfqi.losses.base import AnalysedLoss, Loss
from cvxfqi.losses.builtin import analyse_loss
from cvxfqi.losses.sampled import SampledLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import Penalty, Sum, Term
from cvxfqi.penalties.box import Box
from cvxfqi.penalties.builtin import analyse_penalty, are_builtin, is_builtin
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.sums import (
    compute_sum_lam_max,
    find_common_free_directions,
)
from cvxfqi.problem.formatting import format_latex, format_text
from cvxfqi.problem.null_model import (
    FreeDirections,
    compute_least_squares_gradient,
    compute_null_slopes,
    fit_intercepts,
    list_directions,
)
from cvxfqi.problem.scales import estimate_coefficient_scales

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class Regression:
    """minimise sum_t c_t loss(X_t w_t + b_t, y_t) + lam * penalty(W).

    `loss` is a sum over the samples, by default of the squared residuals.
    `scale` sets c_t: "sum" 1, "mean" 1/n_t, "half_sum" 1/2, "half_mean" 1/(2 n_t). Sample weights
    multiply the samples' losses and their sum replaces n_t. b_t is free if `intercept`, else 0.

    A problem is immutable, and holds read-only copies of its data. Use `replace` to change it.
    """

    tasks: Tasks  # the data as given
    # The data as one operator Z and one target z; for another loss, z only gives magnitudes.
    loss: WeightedData
    loss_function: AnalysedLoss
    is_least_squares: bool
    intercept: bool
    scale: str
    shape: tuple[int, int]  # of W
    penalty: Penalty  # as given
    lam: float
    penalty_terms: tuple[Term[AnalysedPenalty], ...]  # the terms of `penalty`
    terms: tuple[Term[AnalysedPenalty], ...]  # those of lam * penalty that do not vanish
    feature_labels: Labels
    task_labels: Labels

    def __init__(
        self,
        X: DesignsLike,
        y: TargetsLike,
        penalty: Penalty,
        lam: float = 1.0,
        intercept: bool = False,
        scale: str = "sum",
        sample_weight: TargetsLike | None = None,
        loss: Loss | None = None,
    ) -> None:
        if not isinstance(intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, not {intercept!r:.60}")
        tasks = Tasks(X, y, sample_weight)
        data = WeightedData(tasks, scale, bool(intercept))
        function = analyse_loss(loss)
        set_attributes(self, tasks=tasks, loss=data, loss_function=function, shape=data.shape)
        is_squared = type(function) is SquaredLoss
        set_attributes(self, intercept=bool(intercept), scale=scale, is_least_squares=is_squared)
        if not is_squared:
            self._set_targets(tasks)
        self._set_penalty(penalty)
        self._set_lam(lam)

    def _set_targets(self, tasks: Tasks) -> None:
        vars(self).pop("sampled_loss", None)
        if self.is_least_squares:
            set_attributes(self, tasks=tasks, loss=self.loss.with_targets(tasks.y))
            return
        set_attributes(self, tasks=copy_with(tasks, y=self.loss_function.convert_targets(tasks.y)))
        loss = self.sampled_loss
        loss.validate(is_weighted=tasks.sample_weight is not None)
        estimates = loss.expand_samples([task.estimates for task in loss.tasks])
        set_attributes(self, loss=self.loss.with_targets(estimates))

    @frozen_property
    def sampled_loss(self) -> SampledLoss:
        """The loss function together with the samples."""
        return SampledLoss(self.loss_function, self.tasks, self.loss.scale_factors, self.intercept)

    def _set_penalty(self, penalty: Penalty) -> None:
        if not isinstance(penalty, Penalty):
            raise InputError(
                f"penalty must be a Penalty such as L1Norm(), not {penalty!r:.60}"
                + "; wrap a function in Penalty.from_cvxpy" * inspect.isfunction(penalty)
            )
        terms = tuple(Term(weight, analyse_penalty(p, self.shape)) for weight, p in penalty.terms)
        feature_labels = [(p.formula, p.feature_labels) for _, p in terms]
        task_labels = [(p.formula, p.task_labels) for _, p in terms]
        set_attributes(
            self,
            penalty=penalty,
            penalty_terms=terms,
            feature_labels=merge_labels([("X", self.tasks.feature_names), *feature_labels]),
            task_labels=merge_labels([("y", self.tasks.task_labels), *task_labels]),
        )

    def _set_lam(self, lam: float) -> None:
        lam = validate_nonnegative_number(lam, "lam")
        terms = tuple(
            Term(lam * weight if penalty.has_cost else 1.0, penalty)
            for weight, penalty in self.penalty_terms
            if lam * weight > 0 or penalty.has_constraints
        )
        set_attributes(self, lam=lam, terms=terms)

    def _set_bound(self, bound: float) -> None:
        found = [i for i, (_, p) in enumerate(self.penalty_terms) if isinstance(p, FunctionalBound)]
        if len(found) != 1:
            raise InputError(f"bound= needs one functional bound; the problem has {len(found)}")
        terms, analysed_terms = list(self.penalty.terms), list(self.penalty_terms)
        weight, old = analysed_terms[found[0]]
        assert isinstance(old, FunctionalBound)
        new = old.with_bound(bound)
        terms[found[0]], analysed_terms[found[0]] = Term(weight, new), Term(weight, new)
        penalty = new if self.penalty is old else Sum(terms)
        set_attributes(self, penalty=penalty, penalty_terms=tuple(analysed_terms))

    @property
    def single_penalty(self) -> AnalysedPenalty | None:
        """The penalty, if it has only one term or only one that does not vanish."""
        terms = self.terms or self.penalty_terms
        return terms[0].penalty if len(terms) == 1 else None

    def get_single_term[P: AnalysedPenalty](self, penalty_type: type[P]) -> Term[P]:
        """The only item of `terms`, for a solver that has declared this type of penalty."""
        ((weight, penalty),) = self.terms
        assert isinstance(penalty, penalty_type)
        return Term(weight, penalty)

    @property
    def family(self) -> str | None:
        """The name of the constructor in `FAMILIES` that states such problems, if any."""
        penalty = self.single_penalty
        return None if penalty is None else penalty.family

    def replace(
        self,
        y: TargetsLike | None = None,
        lam: float | None = None,
        bound: float | None = None,
        penalty: Penalty | None = None,
    ) -> Regression:
        """The problem with some arguments changed. The designs are shared, not copied."""
        other = copy_with(self)
        if y is not None:
            other._set_targets(self.tasks.with_targets(y))
        if penalty is not None:
            other._set_penalty(penalty)
        if bound is not None:
            other._set_bound(bound)
        if penalty is not None or bound is not None or lam is not None:
            other._set_lam(self.lam if lam is None else lam)
        return other

    def select_task(self, t: int) -> Regression:
        """Task t alone, under the same penalty."""
        X, y, weights = self.tasks.X[t], self.tasks.y[t], self.tasks.sample_weight
        options = self.intercept, self.scale, None if weights is None else weights[t]
        terms = [Term(w, p.select_task(t) if type(p) is Box else p) for w, p in self.penalty.terms]
        return Regression(X, y, Sum(terms), self.lam, *options, self.loss_function)

    def build_least_squares(self, y: list[Array], weights: list[Array]) -> Regression:
        """The same designs and penalty, with the loss sum_i weights_i (y_i - prediction_i)^2."""
        tasks = copy_with(self.tasks, y=tuple(y), _sample_weight=tuple(weights))
        data = WeightedData(tasks, "sum", self.intercept)
        other = copy_with(self, tasks=tasks, loss=data, scale="sum")
        set_attributes(other, loss_function=SquaredLoss(), is_least_squares=True)
        vars(other).pop("sampled_loss", None)
        return other

    def validate_coefficients(self, coef: ArrayLike, name: str = "coef") -> Array:
        """Validate coefficients and their labels, and return them as W of shape (d, T)."""
        W = validate_finite_array(coef, name)
        if W.shape != self.shape and (W.shape != self.shape[:1] or self.shape[1] != 1):
            expected = self.shape[:1] if self.tasks.layout == "single" else self.shape
            raise InputError(f"{name} has shape {W.shape}, but this problem's is {expected}")
        if W is not coef:
            check_label_order(get_labels(coef, 0), name, self.feature_labels, "X")
            check_label_order(get_labels(coef, 1), name, self.task_labels, "y")
        return W.reshape(self.shape)

    def validate_intercept(self, intercept: ArrayLike) -> Array:
        """Validate intercepts and their labels, and return a copy of shape (T,)."""
        b = validate_finite_array(intercept, "intercept")
        if not self.intercept:
            if b.any():
                raise InputError("intercept is not 0, but the problem has intercept=False")
            return np.zeros(self.shape[1])
        if b.ndim > 1 or b.size != self.shape[1]:
            raise InputError(f"intercept has shape {b.shape} for {self.shape[1]} task(s)")
        check_label_order(get_labels(intercept, 0), "intercept", self.task_labels, "y")
        return b.flatten()

    def compute_intercepts(self, W: Array) -> Array:
        """The best intercept of each task for these coefficients; zeros if there is none."""
        if self.is_least_squares:
            return self.loss.compute_intercepts(W)
        return fit_intercepts(self.sampled_loss, W)

    def compute_loss(self, W: Array, intercept: ArrayLike | None = None) -> float:
        """The loss at W and these intercepts; at the best ones if none are given."""
        if self.is_least_squares and intercept is None:
            residuals = self.loss.residuals(W)
            return float(residuals @ residuals)
        b = self.compute_intercepts(W) if intercept is None else self.validate_intercept(intercept)
        if not self.is_least_squares:
            return self.sampled_loss.compute_value(self.sampled_loss.predict(W, b))
        errors = b - self.compute_intercepts(W)
        excess = float(self.loss.weight_sums @ errors**2) if self.intercept else 0.0
        return self.compute_loss(W) + excess

    def estimate_loss_scale(self) -> float:
        """A positive magnitude of the loss: its value at W = 0, if that is finite and not 0."""
        value = abs(self.compute_loss(np.zeros(self.shape)))
        return value if 0 < value < np.inf else 1.0

    def estimate_relative_curvature(self) -> float:
        """The loss's average curvature, relative to that of the squared loss."""
        if self.is_least_squares:
            return 1.0
        return self.estimate_loss_scale() / (self.loss.target_norm**2 or 1.0)

    def compute_penalty_value(self, W: Array, trust_user_value: bool = True) -> float:
        """lam * penalty(W), ignoring constraints; by a user's `value` only if that is trusted."""
        return sum(
            weight * (p.value(W) if trust_user_value or is_builtin(p) else Penalty.value(p, W))
            for weight, p in self.terms
            if p.has_cost and weight
        )

    def compute_expression_violation(self, W: Array) -> float:
        """The largest relative violation of a constraint in a user's penalty."""
        terms = [p for _, p in self.terms if p.has_constraints and not is_builtin(p)]
        if not terms:
            return 0.0
        from cvxfqi.penalties.numerical import compute_violation

        # A constraint such as W >= 0 has no scale of its own.
        scales = estimate_coefficient_scales(self.loss, self.terms)
        return max(compute_violation(penalty, W, scales) for penalty in terms)

    def objective(self, coef: ArrayLike, intercept: ArrayLike | None = None) -> float:
        """Loss plus lam * penalty, ignoring constraints; at the best intercept if none is given."""
        W = self.validate_coefficients(coef)
        return self.compute_loss(W, intercept) + self.compute_penalty_value(
            W, trust_user_value=False
        )

    def lam_max(self) -> float:
        """The dual norm of the loss's gradient after fitting the intercept and free directions."""
        free = find_common_free_directions(self.penalty_terms, self.shape)
        lam = compute_sum_lam_max(self.penalty_terms, self.compute_null_gradient(free))
        if lam < np.inf or self.shape[1] == 1 or are_builtin(self.penalty_terms):
            return lam
        from cvxfqi.penalties.lam_max import compute_lam_max, find_joint_free_directions

        penalty = Sum(self.penalty_terms)
        directions = find_joint_free_directions(penalty, self.shape)
        return compute_lam_max(penalty, self.compute_null_gradient(directions))

    def compute_null_gradient(self, free: FreeDirections = None) -> Array:
        """Minus the loss's gradient after fitting the intercepts and the `free` directions."""
        if self.is_least_squares:
            return compute_least_squares_gradient(self.loss, free)
        directions, sqrt_weights = list_directions(free, self.shape), self.loss.sqrt_weights
        slopes = compute_null_slopes(self.sampled_loss, directions, Sum(self.penalty_terms))
        return self.loss.correlate(slopes / np.where(sqrt_weights, sqrt_weights, 1), -1.0)

    def to_cvxpy(self) -> cp.Problem:
        """The statement as a plain cvxpy.Problem, in the variables "W" (d, T) and "b" (T,)."""
        import cvxpy as cp

        from cvxfqi.penalties.statement import build_statement

        W = cp.Variable(self.shape, name="W")
        b = cp.Variable(self.shape[1], name="b")
        predictions = [
            task.X @ W[:, t] + b[t] if self.intercept else task.X @ W[:, t]
            for t, task in enumerate(self.sampled_loss.tasks)
        ]
        objective, constraints = self.sampled_loss.build_expression(predictions), []
        for weight, penalty in self.terms:
            cost, term_constraints = build_statement(penalty, W)
            objective = objective + weight * cost if penalty.has_cost else objective
            constraints += term_constraints
        return cp.Problem(cp.Minimize(objective), constraints)

    def __repr__(self) -> str:
        return format_text(
            self.tasks, self.loss_function, self.scale, self.intercept, self.lam, self.penalty_terms
        )

    def _repr_latex_(self) -> str:
        return format_latex(
            self.tasks, self.loss_function, self.scale, self.intercept, self.lam, self.penalty_terms
        )


def lam_max(problem: Regression) -> float:
    """The least lam at which every penalised coefficient of the problem's answer is 0."""
    return validate_problem(problem).lam_max()


def validate_problem(problem: object) -> Regression:
    """The argument, if it is a Regression."""
    if not isinstance(problem, Regression):
        kind = type(problem).__name__
        raise InputError(f"problem must be a Regression, such as lasso(X, y, lam), not a {kind}")
    return problem
