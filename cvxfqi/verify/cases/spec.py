"""The editable arguments of a problem's constructor. All evaluation is left to `Regression`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from cvxfqi.arrays import Array
from cvxfqi.backends.function import ONE_TASK, arguments
from cvxfqi.data.formats import restore_format
from cvxfqi.errors import InputError, UnsupportedError
from cvxfqi.losses.base import Loss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.penalties.base import Penalty
from cvxfqi.problem.families import FAMILIES, NORMS
from cvxfqi.problem.regression import Regression
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.cases.penalties import Family as Family
from cvxfqi.verify.cases.penalties import build_penalty

BOUNDED = "bounded_least_squares"
# A spec is dense and is copied by every edit, so larger problems are not converted.
MAX_ENTRY_COUNT = 2e6
# Relative to ||X|| ||y||, a smaller lam_max is rounding error.
MIN_RELATIVE_LAM_MAX = 1e-12

type Index = Array | list[int] | slice


def is_single_task(family: Family) -> bool:
    """Return whether a solver of this family gets one X and one y, and not lists of them."""
    if isinstance(family, str):
        return family in ONE_TASK
    return len(family.terms) == 1 and family.terms[0].penalty.family == BOUNDED


def has_target_units(loss: Loss | None) -> bool:
    """Return whether multiplying y and the predictions by a factor only scales the loss."""
    return loss is None or isinstance(loss, QuantileLoss)


def count_entries(problem: Regression) -> int:
    """Return the number of entries in the designs of all tasks, zeros included."""
    return sum(X.shape[0] * X.shape[1] for X in problem.tasks.X)


@dataclass(frozen=True, eq=False)
class MatrixOracle:
    """The oracle `direction -> the row that maximises row . direction` over a matrix's rows."""

    rows: Array

    def __call__(self, direction: Array) -> Array:
        return self.rows[np.argmax(self.rows @ direction)].copy()


@dataclass(frozen=True, eq=False)
class ProblemSpec:
    """The arguments of a family's constructor, with a dense X and a y for each task.

    `features`, `bound` and `offset` apply to the bounded family only. `start` has shape (d, T).
    `shared`, `single_task`, `sparse`, `layout` and `oracle` set the format in which the solver
    receives the data. A `loss` of None is the squared loss.
    """

    family: Family
    X: list[Array]
    y: list[Array]
    lam: float = 1.0
    scale: str = "sum"
    intercept: bool = False
    sample_weight: list[Array] | None = None
    weights: Array | None = None
    groups: list[list[int]] | None = None
    features: Array = field(default_factory=lambda: np.empty((0, 0)))
    bound: float = 0.0
    offset: Array | None = None
    start: Array | None = None
    shared: bool = False
    sparse: bool = False
    oracle: bool = False
    layout: Layout = field(default_factory=Layout)
    loss: Loss | None = None
    single_task: bool = False

    @classmethod
    def from_case(cls, case: Case, family: Family) -> ProblemSpec | None:
        """Return the spec of `case`, or None if it is too large or has a user's oracle."""
        problem, tasks = case.problem, case.problem.tasks
        if count_entries(problem) > MAX_ENTRY_COUNT:
            return None
        positional, options = arguments(problem)
        spec = cls(
            family,
            [X.toarray() if scipy.sparse.issparse(X) else X for X in tasks.X],
            list(tasks.y),
            problem.lam,
            problem.scale,
            problem.intercept,
            None if tasks.sample_weight is None else list(tasks.sample_weight),
            start=None if case.start is None else problem.validate_coefficients(case.start),
            shared=tasks.layout == "shared",
            sparse=any(scipy.sparse.issparse(X) for X in tasks.X),
            layout=Layout.from_array(restore_format(tasks.X[0], tasks.X_formats[0])),
            loss=None if problem.is_least_squares else problem.loss_function,
            single_task=tasks.layout == "single" and not is_single_task(family),
        )
        if not isinstance(family, str):
            case_options: dict[str, Any] = dict(case.options)
            weights, groups = case_options.get("weights"), case_options.get("groups")
            return replace(spec, weights=weights, groups=groups)
        if family != BOUNDED:
            return replace(spec, weights=options.get("weights"), groups=options.get("groups"))
        _, _, features, bound = positional
        if is_oracle := isinstance(features, MatrixOracle):
            features = features.rows
        elif callable(features):
            return None
        offset = np.broadcast_to(options["offset"], len(features)) if "offset" in options else None
        return replace(spec, features=features, bound=bound, offset=offset, oracle=is_oracle)

    @property
    def d(self) -> int:
        return int(self.X[0].shape[1])

    @property
    def T(self) -> int:
        return len(self.X)

    @property
    def n(self) -> float:
        """The mean number of rows per task."""
        return sum(len(y) for y in self.y) / self.T

    @property
    def is_bounded(self) -> bool:
        return self.family == BOUNDED

    @property
    def is_named_norm(self) -> bool:
        """Whether the family is "lasso", "group_lasso" or "trace_norm"."""
        return isinstance(self.family, str) and not self.is_bounded

    @property
    def penalty(self) -> Penalty:
        """The family's penalty with `weights` and `groups`; not for the bounded family."""
        penalty = NORMS[self.family]() if isinstance(self.family, str) else self.family
        return build_penalty(penalty, self.weights, self.groups)

    @cached_property
    def problem(self) -> Regression:
        positional, options = self.get_arguments()
        if isinstance(self.family, str):
            return FAMILIES[self.family](*positional.values(), **options)
        return Regression(positional["X"], positional["y"], self.penalty, self.lam, **options)

    def get_arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the constructor's positional arguments and its non-default keywords, by name."""
        is_single = (self.single_task or is_single_task(self.family)) and self.T == 1

        def arrange_tasks(vectors: list[Array]) -> Array | list[Array]:
            return vectors[0] if is_single else np.column_stack(vectors) if self.shared else vectors

        convert_X = self.layout.convert_sparse if self.sparse else self.layout.convert_dense
        X = convert_X(self.X[0]) if is_single or self.shared else list(map(convert_X, self.X))
        y, convert_y = arrange_tasks(self.y), self.layout.convert_dense
        positional = {"X": X, "y": list(map(convert_y, y)) if isinstance(y, list) else convert_y(y)}
        features = MatrixOracle(self.features) if self.oracle else self.features
        penalty = (
            {"features": features, "bound": self.bound} if self.is_bounded else {"lam": self.lam}
        )
        options: dict[str, Any] = {
            "intercept": self.intercept or None,
            "scale": None if self.scale == "sum" else self.scale,
            "sample_weight": self.sample_weight and arrange_tasks(self.sample_weight),
            "offset": self.offset if self.is_bounded else None,
            "loss": self.loss,
        }
        if isinstance(self.family, str):
            options |= {"weights": self.weights, "groups": self.groups}
        return positional | penalty, {key: v for key, v in options.items() if v is not None}

    def create_case(self, name: str = "", backend: str | None = None) -> Case:
        """Return the problem and `start` as a Case that is judged against `backend`."""
        # Diagnosis solves hundreds of unnamed cases; these native solvers need no compilation.
        use_native = not name and self.problem.family in ("trace_norm", BOUNDED)
        backend = backend or ("auto" if use_native or self.loss else "reference")
        options = {"weights": self.weights, "groups": self.groups}
        is_named = isinstance(self.family, str)  # Its constructor's keywords are passed anyway.
        keywords = {key: v for key, v in options.items() if v is not None and not is_named}
        return Case(name, self.problem, self.start, backend=backend, options=keywords)

    def map_X(self, transform: Callable[[Array], Array]) -> ProblemSpec:
        """Apply `transform` to each task's X."""
        return replace(self, X=[transform(X) for X in self.X])

    def map_y(self, transform: Callable[[Array], Array]) -> ProblemSpec:
        """Apply `transform` to each task's y."""
        return replace(self, y=[transform(y) for y in self.y])

    def rescale(self, x: float = 1.0, y: float = 1.0) -> ProblemSpec:
        """Multiply X by `x` and y by `y`. For a norm or the bound, the optimum scales by y / x.

        y is left unchanged if the loss is not homogeneous, as for labels and counts.
        """
        y = y if has_target_units(self.loss) else 1.0
        return replace(
            self,
            X=[X * x for X in self.X],
            y=[target * y for target in self.y],
            lam=self.lam * x * (1.0 if self.loss else y),
            bound=self.bound * y / x,
            offset=None if self.offset is None else self.offset * y / x,
            start=None if self.start is None else self.start * y / x,
        )

    def scale_columns(self, factors: Array) -> ProblemSpec:
        """Multiply the columns of X, and of `features`, by `factors`."""
        features = self.features * factors if self.is_bounded else self.features
        return replace(self, X=[X * factors for X in self.X], features=features)

    def apply_loss_options(self) -> ProblemSpec:
        """Return the same problem with scale, sample weights and intercept applied to X and y."""
        loss = self.problem.loss
        X, y = [design.to_dense() for design in loss.designs], list(loss.targets)
        return replace(
            self,
            X=X,
            y=y,
            scale="sum",
            intercept=False,
            sample_weight=None,
            shared=False,
            loss=None,
        )

    def match_strength(self, other: ProblemSpec) -> ProblemSpec:
        """Set lam, or the bound, to about the fraction of its critical value that `other` has."""
        try:
            old, new = compute_critical_strength(other), compute_critical_strength(self)
        except InputError:
            return self
        if not (old > 0 and new > 1e-9 * old) or 0.7 < new / old < 1.4:
            return self
        if self.is_bounded:
            offset = None if self.offset is None else self.offset * new / old
            return replace(self, bound=other.bound * new / old, offset=offset)
        return replace(self, lam=float(f"{other.lam * new / old:.2g}"))

    def select_rows(self, rows: Sequence[Index]) -> ProblemSpec:
        """Keep the samples rows[t] of each task t."""

        def select(arrays: list[Array]) -> list[Array]:
            return [array[index] for array, index in zip(arrays, rows, strict=True)]

        sample_weight = self.sample_weight and select(self.sample_weight)
        return replace(self, X=select(self.X), y=select(self.y), sample_weight=sample_weight)

    def select_columns(self, columns: Index) -> ProblemSpec:
        """Keep these columns of X, and renumber the groups."""
        kept = np.arange(self.d)[columns]
        groups, weights = self.groups, self.weights
        if groups is not None:
            new_index = {int(j): i for i, j in enumerate(kept)}
            groups = [[new_index[j] for j in group if j in new_index] for group in groups]
            weights = None if weights is None else weights[[bool(group) for group in groups]]
            groups = [group for group in groups if group]
        elif weights is not None:
            weights = weights[kept]
        return replace(
            self,
            X=[X[:, kept] for X in self.X],
            groups=groups,
            weights=weights,
            features=self.features[:, kept] if self.is_bounded else self.features,
            start=None if self.start is None else self.start[kept],
        )

    def select_tasks(self, tasks: Index) -> ProblemSpec:
        """Keep these tasks, in this order."""
        kept = np.arange(self.T)[tasks]
        return replace(
            self,
            X=[self.X[t] for t in kept],
            y=[self.y[t] for t in kept],
            sample_weight=self.sample_weight and [self.sample_weight[t] for t in kept],
            start=None if self.start is None else self.start[:, kept],
        )

    def select_constraints(self, rows: Index) -> ProblemSpec:
        """Keep these rows of `features` and `offset`."""
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, features=self.features[rows], offset=offset)


def compute_negative_gradient(problem: Regression, W: Array | None = None) -> Array:
    """Return minus the gradient of the problem's loss at W, by default at 0."""
    residuals = problem.loss.residuals(np.zeros(problem.shape) if W is None else W)
    return problem.loss.correlate(residuals, 2.0)


def compute_magnitudes(family: Family, W: Array) -> Array:
    """Return what the family's prox thresholds, ascending: singular values, or else row norms."""
    if family == "trace_norm":
        return np.sort(np.linalg.svd(W, compute_uv=False))
    return np.sort(np.linalg.norm(W, axis=1))


def solve_least_squares(spec: ProblemSpec) -> Array:
    """Return the least-norm minimiser of the loss alone."""
    plain = spec.apply_loss_options()
    return np.column_stack(
        [np.linalg.lstsq(X, y)[0] for X, y in zip(plain.X, plain.y, strict=True)]
    )


def compute_critical_strength(spec: ProblemSpec) -> float:
    """Return the least bound that is inactive; for other families, the lasso's lam_max."""
    if spec.is_bounded:
        return float(np.abs(spec.features @ solve_least_squares(spec)).max())
    return float(np.abs(compute_negative_gradient(spec.problem)).max())


def compute_lam_scale(problem: Regression) -> float:
    """Return lam_max; the lasso's if the penalty has none; lam if the gradient at 0 vanishes."""
    try:
        lam_max = problem.lam_max()
    except UnsupportedError, InputError:  # The unpenalised part may have no optimum.
        lam_max = np.inf
    if not np.isfinite(lam_max):
        lam_max = np.abs(compute_negative_gradient(problem)).max()
    X_norm = max(problem.tasks.frobenius_norms) * np.max(problem.loss.sqrt_weights)
    y_norm = problem.loss.y_norm if problem.is_least_squares else np.max(problem.loss.sqrt_weights)
    is_zero = lam_max <= MIN_RELATIVE_LAM_MAX * X_norm * y_norm
    return (problem.lam or 1.0) if is_zero else float(lam_max)


def estimate_lam_scale(problem: Regression) -> float:
    """Return `compute_lam_scale`, but for a sum 1 / sum(1 / each term's), with no conic solve."""
    terms = [(weight, term) for weight, term in problem.penalty_terms if weight and term.has_cost]
    if len(problem.penalty_terms) == 1 or not terms:
        return compute_lam_scale(problem)
    return 1 / sum(w / compute_lam_scale(problem.replace(penalty=term)) for w, term in terms)
