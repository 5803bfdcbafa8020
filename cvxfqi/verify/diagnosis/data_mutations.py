"""Mutations for any family: the solver changes the data, or misuses an option."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from cvxfqi.arrays import Array
from cvxfqi.losses.base import Loss
from cvxfqi.losses.huber import HuberLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.verify.diagnosis.mutation import (
    ProblemMutation,
    create_scalable_mutation,
    divide_columns,
)
from cvxfqi.verify.diagnosis.terms import estimate_stationary_lam
from cvxfqi.verify.trial import Answer

# The usual numbers of rows in a block, chunk or unrolled loop.
BLOCK_SIZES = [*(2**k for k in range(1, 21)), *(m * 10**k for k in range(1, 6) for m in (1, 2, 5))]
# Each maps (one task's X, every task's X) to a divisor for each column.
COLUMN_SCALES: dict[str, Callable[[Array, list[Array]], Array]] = {
    "standard deviation": lambda X, _: X.std(axis=0),
    "norm": lambda X, _: np.linalg.norm(X, axis=0),
    "sample standard deviation": lambda X, _: X.std(axis=0, ddof=1),
    "largest entry": lambda X, _: np.abs(X).max(axis=0),
    "range": lambda X, _: np.ptp(X, axis=0),
    "standard deviation over all tasks": lambda _, designs: np.vstack(designs).std(axis=0),
    "norm over all tasks": lambda _, designs: np.linalg.norm(np.vstack(designs), axis=0),
}


def _create_standardisation(scale_name: str, centre: bool, maps_back: bool) -> ProblemMutation:
    """The solver divides the columns by COLUMN_SCALES[scale_name], and may undo that in W."""

    def standardise_columns(answer: Answer) -> Answer:
        spec = answer.spec
        scales = [COLUMN_SCALES[scale_name](X, spec.X) for X in spec.X]
        divided = divide_columns(answer, scales).with_spec(intercept=spec.intercept or centre)
        return divided if maps_back else replace(divided, W=answer.W)

    return create_scalable_mutation(
        "standardisation",
        f"The solver standardises the data: it {'centres each column and ' * centre}divides "
        f"each column by its {scale_name}"
        f"{'' if maps_back else ', and returns the coefficients of those scaled columns'}. "
        "That changes the problem. Solve with X as it is given.",
        standardise_columns,
    )


def _create_skipped_feature(ordinal: str, index: int) -> ProblemMutation:
    """The solver ignores column `index` of X, which the message calls the `ordinal` one."""

    def zero_column(answer: Answer) -> Answer:
        is_kept = np.arange(answer.spec.d) != index % answer.spec.d
        return answer.with_spec(X=[X * is_kept for X in answer.spec.X])

    message = (
        f"The solver never uses the {ordinal} feature. Check the bounds of the loop over them."
    )
    return ProblemMutation("off_by_one", message, zero_column)


def generate_row_blocks(row_count: int) -> Iterator[slice]:
    """Yield the rows that a loop over blocks keeps: all full blocks, the first, or the last."""
    sizes = [size for size in BLOCK_SIZES if size < row_count]
    stops = {row_count // size * size for size in sizes} | {*sizes}
    yield from (slice(0, stop) for stop in sorted(stops - {row_count}, reverse=True))
    starts = {(row_count - 1) // size * size for size in sizes}
    yield from (slice(start, row_count) for start in sorted(starts))


def keep_rows(rows: slice, keeps_row_count: bool, answer: Answer) -> Answer | None:
    """Keep these rows. With `keeps_row_count`, a mean loss is still divided by the full n."""
    spec = answer.spec.select_rows([rows] * answer.spec.T)
    ratio = answer.spec.n / spec.n if keeps_row_count else 1.0
    kept = answer.with_spec(spec, lam=spec.lam * ratio)
    # Stationarity rejects most candidates without a certificate. It is NaN for a bound.
    return (
        None if abs(estimate_stationary_lam(kept) - kept.spec.lam) > kept.spec.lam / 100 else kept
    )


def _zero_design(answer: Answer) -> Answer | None:
    """If W is 0, return the problem with X = 0."""
    return None if answer.W.any() else answer.with_spec(answer.spec.map_X(np.zeros_like))


def list_loss_mutations(loss: Loss | None) -> list[ProblemMutation]:
    """Return the losses that a solver for `loss` may minimise by mistake."""
    others: list[Loss] = [] if loss is None else [SquaredLoss()]
    if isinstance(loss, QuantileLoss):
        others += [QuantileLoss(float(f"{1 - loss.quantile:.15g}")), QuantileLoss(0.5)]
    elif isinstance(loss, HuberLoss):
        others += [HuberLoss(delta) for delta in (loss.delta * 2, loss.delta / 2, loss.delta**2, 1)]
    return [
        create_scalable_mutation(
            "wrong_loss",
            f"The solver minimises {other!r}, not {loss!r}.",
            partial(Answer.with_spec, loss=other),
        )
        for other in others
        if repr(other) != repr(loss)
    ]


def _centre_targets(answer: Answer) -> Answer:
    return answer.with_spec(y=[y - y.mean() for y in answer.spec.y])


ALWAYS_ZERO = ProblemMutation(
    "always_zero",
    "The solver returns zeros whatever the data. Check that its updates run and are stored.",
    _zero_design,
)

DATA_MUTATIONS = [
    create_scalable_mutation(
        "intercept_unasked",
        "The solver fits an intercept, or centres the data, although none was asked for. "
        "Turn that off (fit_intercept=False), or return it and check with intercept=True.",
        lambda answer: answer.with_spec(intercept=True),
    ),
    create_scalable_mutation(
        "intercept_unasked",
        "The solver subtracts the mean of y although no intercept was asked for. Use y as given.",
        _centre_targets,
    ),
    *(
        _create_standardisation(scale_name, centre, maps_back)
        for scale_name in COLUMN_SCALES
        for centre in (False, True)
        for maps_back in (True, False)
    ),
    create_scalable_mutation(
        "sign",
        "The result is minus the optimum. Check the sign of the residual and of the gradient.",
        lambda answer: replace(answer, W=-answer.W),
    ),
    _create_skipped_feature("last", -1),
    _create_skipped_feature("first", 0),
    ProblemMutation(
        "off_by_one",
        "The solver never uses the last sample. Check the bounds of the loop over samples.",
        lambda answer: answer.with_spec(answer.spec.select_rows([slice(-1)] * answer.spec.T)),
    ),
]


def _penalise_intercept(answer: Answer) -> Answer:
    """Turn the intercept into one more feature."""
    spec = answer.spec
    return replace(answer, W=np.vstack([answer.W, answer.intercepts])).with_spec(
        X=[np.column_stack([X, np.ones(len(X))]) for X in spec.X],
        intercept=False,
        features=scipy.linalg.block_diag(spec.features, 1),
        offset=None if spec.offset is None else np.append(spec.offset, 0),
        groups=spec.groups and [*spec.groups, [spec.d]],
        weights=None if spec.weights is None else np.append(spec.weights, 1),
        start=None,
    )


INTERCEPT_MUTATIONS = [
    create_scalable_mutation(
        "intercept_missing",
        "The solver fits no intercept although it was asked to. Centre X and y, solve, "
        "and return mean(y) - mean(X) @ w.",
        lambda answer: answer.with_spec(intercept=False),
    ),
    create_scalable_mutation(
        "intercept_penalised",
        "The intercept is penalised like a feature. Leave it free: centre X and y, solve, "
        "and return mean(y) - mean(X) @ w.",
        _penalise_intercept,
    ),
    create_scalable_mutation(
        "intercept_wrong",
        "The solver centres y but not X, so the intercept is not fitted. Centre both.",
        lambda answer: _centre_targets(answer).with_spec(intercept=False),
    ),
]


def _create_misuse(
    option: str, description: str, transform: Callable[[Array], Array] | None = None
) -> ProblemMutation:
    """The solver applies `transform` to `option`, in each task; by default it ignores `option`."""

    def transform_option(answer: Answer) -> Answer:
        value = getattr(answer.spec, option)
        if value is None or transform is None:
            return answer.with_spec(**{option: None})
        value = [transform(part) for part in value] if isinstance(value, list) else transform(value)
        return answer.with_spec(**{option: value})

    message = f"The solver {description}."
    return create_scalable_mutation(f"{option}_misused", message, transform_option)


def _centre_without_weights(answer: Answer) -> Answer:
    if not answer.spec.intercept:
        return answer
    X = [X - X.mean(axis=0) for X in answer.spec.X]
    return _centre_targets(answer).with_spec(X=X, intercept=False)


def _weight_groups_by_size(answer: Answer) -> Answer:
    groups, weights = answer.spec.groups, answer.spec.weights
    if groups is None:
        return answer
    factors = np.sqrt([len(group) for group in groups])
    return answer.with_spec(weights=factors if weights is None else factors * weights)


OPTION_MUTATIONS = {
    "weights": [
        _create_misuse("weights", "ignores `weights`"),
        _create_misuse("weights", "squares `weights`; they multiply the norms", lambda w: w**2),
        _create_misuse("weights", "uses the square roots of `weights`", lambda w: w**0.5),
        _create_misuse("weights", "rescales `weights` to average 1", lambda w: w / w.mean()),
    ],
    "sample_weight": [
        _create_misuse("sample_weight", "ignores `sample_weight`"),
        _create_misuse(
            "sample_weight",
            "squares `sample_weight`. Multiply the rows by its square root, not by the weight",
            lambda w: w**2,
        ),
        _create_misuse(
            "sample_weight",
            "rescales `sample_weight` to average 1; use it as it is",
            lambda w: w / w.mean(),
        ),
        create_scalable_mutation(
            "sample_weight_misused",
            "The solver centres with plain means. With `sample_weight`, use weighted means.",
            _centre_without_weights,
        ),
    ],
    "groups": [
        _create_misuse("groups", "ignores `groups`"),
        create_scalable_mutation(
            "groups_misused",
            "The solver weights each group by the square root of its size. Use weight 1 unless "
            "`weights` says otherwise.",
            _weight_groups_by_size,
        ),
    ],
    "offset": [
        _create_misuse("offset", "ignores `offset`"),
        _create_misuse("offset", "subtracts `offset`; it is added", np.negative),
    ],
}
