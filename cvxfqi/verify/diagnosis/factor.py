"""Identifying the factor that a solver applies to lam, to the bound, or to a penalty's terms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.verify.diagnosis.mutation import ProblemMutation
from cvxfqi.verify.diagnosis.terms import (
    compute_ray_slopes,
    estimate_stationary_lam,
    estimate_term_factor,
    scale_terms,
    split_penalty,
)
from cvxfqi.verify.trial import Answer

# The weight c_t that each scale gives to the loss of a task with n samples.
LOSS_WEIGHTS: dict[str, Callable[[float], float]] = {
    "sum": lambda n: 1,
    "mean": lambda n: 1 / n,
    "half_sum": lambda n: 1 / 2,
    "half_mean": lambda n: 1 / (2 * n),
}
# A smaller measured ratio means that the penalty is ignored, not scaled.
MIN_RATIO = 1e-7
# Values within this relative range count as constant; unconverged answers need the margin.
MAX_SPREAD = 0.05


class Quantity(NamedTuple):
    """A property of the problem that a factor can be proportional to; 0 where it is undefined."""

    symbol: str
    description: str
    compute: Callable[[Answer], float]


class Formula(NamedTuple):
    """A factor of constant * quantity^power."""

    constant: float
    quantity: Quantity
    power: int

    def compute(self, answer: Answer) -> float:
        return float(self.constant * (self.quantity.compute(answer) or 1.0) ** self.power)

    def __str__(self) -> str:
        symbol, description, _ = self.quantity
        if self.power > 0 and (self.constant >= 1 or symbol):
            text = f"multiplied by {_format_product(self.constant, symbol)}"
        else:
            text = f"divided by {_format_product(1 / self.constant, symbol)}"
        text += "^2" * (abs(self.power) == 2)
        return f"{text}, where {symbol} is {description}" if description else text


def _count_samples(answer: Answer) -> float:
    """Return the mean number of samples, or the mean total sample weight, per task."""
    weights = answer.spec.sample_weight
    return answer.spec.n if weights is None else float(np.mean([w.sum() for w in weights]))


def _compute_lipschitz(answer: Answer, order: int | None) -> float:
    """Return 2 max_t ||X_t||^2, in the matrix norm of this `order`."""
    return 2 * max(float(np.linalg.norm(X, order)) ** 2 for X in answer.spec.apply_loss_options().X)


def _compute_lam_max(answer: Answer) -> float:
    return answer.spec.problem.lam_max() if answer.spec.is_named_norm else 0.0


def _compute_penalty(answer: Answer) -> float:
    is_defined = answer.spec.is_named_norm and answer.has_valid_shape
    return answer.spec.problem.penalty.value(answer.W) if is_defined else 0.0


CONSTANT = Quantity("", "", lambda a: 1.0)
QUANTITIES = [
    Quantity("n", "the number of samples in a task", _count_samples),
    Quantity("T", "the number of tasks", lambda a: a.spec.T),
    Quantity("sqrt(T)", "the square root of the number of tasks", lambda a: a.spec.T**0.5),
    Quantity(
        "N", "the number of samples in all tasks together", lambda a: _count_samples(a) * a.spec.T
    ),
    Quantity(
        "sqrt(n)", "the square root of the number of samples", lambda a: _count_samples(a) ** 0.5
    ),
    Quantity("d", "the number of features", lambda a: a.spec.d),
    Quantity(
        "L", "the gradient's Lipschitz constant, 1 / step size", lambda a: _compute_lipschitz(a, 2)
    ),
    Quantity(
        "L",
        "the Frobenius bound on the Lipschitz constant, 1 / step size",
        lambda a: _compute_lipschitz(a, None),
    ),
    Quantity("lam", "", lambda a: a.spec.lam),
    Quantity("sqrt(lam)", "", lambda a: a.spec.lam**0.5),
    Quantity("bound", "", lambda a: a.spec.bound),
    Quantity("sqrt(bound)", "", lambda a: a.spec.bound**0.5),
    Quantity("std(y)", "the standard deviation of y", lambda a: np.concatenate(a.spec.y).std()),
    Quantity("lam_max", "the least lam whose answer is zero", _compute_lam_max),
    Quantity("P", "the penalty at the answer", _compute_penalty),
]


def compute_scale_ratios(probes: list[Answer]) -> dict[str, list[float]]:
    """Return, for each scale, the factor on each probe's lam if the solver uses that scale."""
    sizes = [(LOSS_WEIGHTS[probe.spec.scale], _count_samples(probe)) for probe in probes]
    return {
        scale: [stated_weight(n) / weight(n) for stated_weight, n in sizes]
        for scale, weight in LOSS_WEIGHTS.items()
    }


def _fit_formula(probes: list[Answer], ratios: list[float]) -> Formula | None:
    """Fit a formula other than 1 to the `ratios` of the solver's value to the stated one."""
    if not _are_valid_ratios(ratios):
        return None
    fits = [(np.array(ratios), CONSTANT, 1)]
    for quantity in QUANTITIES:
        values = np.array([quantity.compute(probe) for probe in probes], dtype=float)
        if values.min() > 0 and _compute_spread(values) > MAX_SPREAD:
            powers = (1, -1, 2, -2) if quantity.symbol == "n" else (1, -1)
            fits += [(np.array(ratios) / values**power, quantity, power) for power in powers]
    constants, quantity, power = min(fits, key=lambda fit: _compute_spread(fit[0]))
    if (spread := _compute_spread(constants)) > MAX_SPREAD:
        return None
    constant = float(np.median(constants))
    power_of_two = float(2.0 ** round(np.log2(constant)))
    if abs(constant / power_of_two - 1) < max(3 * spread, 1e-5):
        constant = power_of_two
    return None if constant == 1 and quantity is CONSTANT else Formula(constant, quantity, power)


def identify_factor(probes: list[Answer], ratios: list[float]) -> ProblemMutation | None:
    """Return the mutation that multiplies lam, or the bound, by a formula that fits `ratios`."""
    if (formula := _fit_formula(probes, ratios)) is None:
        return None

    def scale_lam(answer: Answer) -> Answer:
        return answer.with_spec(lam=answer.spec.lam * formula.compute(answer))

    def scale_bound(answer: Answer) -> Answer:
        return answer.with_spec(bound=answer.spec.bound * formula.compute(answer))

    constant, (symbol, _, _), power = formula
    if probes[0].spec.is_bounded:
        message = f"The solver enforces the bound {formula}. Use the bound as it is given."
        return ProblemMutation("bound_scale", message, scale_bound)
    if symbol == "P" and power == 1:
        message = "The solver penalises the square of the norm. Penalise the norm itself."
        return ProblemMutation("wrong_norm", message, scale_lam)
    message = f"The solver solves the problem with lam {formula}. "
    for scale, exact in compute_scale_ratios(probes).items():
        if np.allclose(exact, [formula.compute(probe) for probe in probes], rtol=1e-9, atol=0):
            message += (
                f'That is the convention scale="{scale}", not scale="{probes[0].spec.scale}": '
                f'check with scale="{scale}", or convert lam before using it.'
            )
            return ProblemMutation("lambda_scale", message, partial(Answer.with_spec, scale=scale))
    if symbol == "L":
        message += "The threshold must be lam times the step size, exactly once."
    elif not symbol and constant > 16:
        message += f"If the step is {1 / constant:.3g}, the threshold lacks it: use lam * step."
    else:
        message += "Take that factor out of the threshold."
    return ProblemMutation("lambda_scale", message, scale_lam)


def create_varying_factor(ratios: list[float]) -> ProblemMutation | None:
    """Return a factor for `ratios` that fit no formula; it is estimated anew from each answer."""
    if not _are_valid_ratios(ratios):
        return None

    def refit_lam(answer: Answer) -> Answer:
        lam = estimate_stationary_lam(answer) if answer.W.any() else _compute_lam_max(answer)
        return answer.with_spec(lam=lam) if lam > 0 else answer

    message = (
        "The solver solves the problem with another lam, by a factor that depends on the data "
        f"({min(ratios):.3g} to {max(ratios):.3g} times). The threshold must be lam times the step "
        "size, with no other factor."
    )
    return ProblemMutation("lambda_scale", message, refit_lam)


def generate_term_factors(probes: list[Answer]) -> Iterator[ProblemMutation]:
    """Yield factors on one term of a penalty with several, and then a constant on each term."""
    terms = {i: p for i, (w, p) in enumerate(split_penalty(probes[0])) if w and p.has_cost}
    if len(terms) < 2:
        return

    def create_mutation(formulas: dict[int, Formula]) -> ProblemMutation:
        def scale_penalty(answer: Answer) -> Answer:
            return scale_terms(answer, {i: each.compute(answer) for i, each in formulas.items()})

        faults = "; and ".join(
            f"the term {terms[i]} {each if each.constant else 'left out'}"
            for i, each in formulas.items()
        )
        message = f"The solver solves the problem with {faults}. Check each term's weight."
        return ProblemMutation("term_scale", message, scale_penalty)

    # A constraint or a kink of the loss invalidates the estimates, so try the usual errors too.
    for index in terms:
        yield from (create_mutation({index: Formula(c, CONSTANT, 1)}) for c in (0.0, 0.5, 2.0))
        if formula := _fit_formula(probes, [estimate_term_factor(p, index) for p in probes]):
            yield create_mutation({index: formula})
    loss_slopes, term_slopes = zip(*map(compute_ray_slopes, probes), strict=True)
    system = np.array(term_slopes)[:, list(terms)] * [[probe.spec.lam] for probe in probes]
    constants = np.linalg.lstsq(system, loss_slopes)[0]
    if _are_valid_ratios(list(constants)) and _compute_spread(constants) > MAX_SPREAD:
        formulas = (Formula(float(constant), CONSTANT, 1) for constant in constants)
        yield create_mutation(dict(zip(terms, formulas, strict=True)))


def _are_valid_ratios(ratios: list[float]) -> bool:
    return all(MIN_RATIO < ratio < np.inf for ratio in ratios)


def _compute_spread(values: Array) -> float:
    """Return max / min - 1 of positive `values`."""
    return float(values.max() / values.min() - 1)


def _format_product(constant: float, symbol: str) -> str:
    digit_count = 4 if abs(constant - 1) > 0.01 else 6
    number = "" if constant == 1 and symbol else f"{constant:.{digit_count}g}"
    return number + (" " if number and len(symbol) > 1 else "") + symbol
