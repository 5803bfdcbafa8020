"""The predicates that the rules use, on the solver as a whole or on one failure."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.user_code import get_signature
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.catalog import PROBES, CaseSpec
from cvxfqi.verify.cases.layouts import Layout
from cvxfqi.verify.cases.spec import ProblemSpec, solve_least_squares
from cvxfqi.verify.diagnosis.bound_mutations import keep_satisfied_rows
from cvxfqi.verify.diagnosis.context import (
    PERTURBATION_IMPROVEMENT,
    PROBE_TOL,
    DiagnosisContext,
    cache_per_context,
)
from cvxfqi.verify.diagnosis.data_mutations import generate_row_blocks, keep_rows
from cvxfqi.verify.diagnosis.hypothesis import FaultHypothesis
from cvxfqi.verify.diagnosis.mutation import Mutate, ProblemMutation
from cvxfqi.verify.diagnosis.norm_mutations import zero_unused_columns
from cvxfqi.verify.diagnosis.perturbations import (
    SUPPORT_THRESHOLD,
    count_support,
    improve_conditioning,
    remove_duplicate_columns,
)
from cvxfqi.verify.trial import Trial
from cvxfqi.verify.verdict import MAX_COEFFICIENT

# A smaller excess can come from slow convergence alone.
MARGINAL_EXCESS = 1e-3
# Multiples of the loss at W = 0 that show divergence. Other losses have bounded gradients, so an
# unstable iteration on them oscillates and does not grow.
SQUARED_DIVERGENCE_RATIO, DIVERGENCE_RATIO = 100, 2
# A missing factor such as n or n^2 makes the answer to a probe less than this times too large.
MIN_GROWTH = 1e6
# Relative changes of a few units in the last digit of each type.
FLOAT64_STEP, FLOAT32_STEP = 1e-15, 2e-7
# Only calls this fast are repeated with up to 1000 times the iterations.
MAX_TIGHTENED_SECONDS = 0.1


@cache_per_context
def _solves_correlated_probe(context: DiagnosisContext) -> bool:
    design = partial(designs.draw_correlated, rho=0.95)
    return context.solves(context.draw_problem(CaseSpec(design=design, lam_ratio=0.03)), PROBE_TOL)


def is_clear_failure(context: DiagnosisContext, failure: Trial) -> bool:
    """Exclude what slow convergence explains, which any change to the columns can cure."""
    return not failure.is_inexact or (
        not failure.verdict.excess < MARGINAL_EXCESS and _solves_correlated_probe(context)
    )


@cache_per_context
def find_design_convention(context: DiagnosisContext) -> str:
    """For a solver that crashes on lists of tasks, return the claim that suits it, or ""."""
    spec = context.draw_problem(PROBES[0])
    if spec.T == 1 or spec.shared or context.run_experiment(PROBES[0]).verdict.reason != "crash":
        return ""
    variants = {
        "shared": replace(spec, X=spec.X[:1] * spec.T, shared=True),
        "single_task": replace(spec.select_tasks([0]), single_task=True),
    }
    for claim, variant in variants.items():
        coef = context.runner.with_convention(**{claim: True}).run_case(variant.create_case()).coef
        if coef is not None and coef.size == variant.d * variant.T:
            return claim
    return ""


def needs_convention(claim: str, context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether `failure` is a crash of a solver that answers once `claim` is made."""
    return failure.verdict.reason == "crash" and find_design_convention(context) == claim


def find_layout_fault(names: tuple[str, ...], context: DiagnosisContext, failure: Trial) -> str:
    """Return "name=value" for the field of the layout whose default fixes `failure`, or ""."""
    layout = failure.spec.layout
    for name in names:
        default = replace(layout, **{name: getattr(Layout(), name)})
        if default != layout and context.solves_variant(
            failure, replace(failure.spec, layout=default)
        ):
            return f"{name}={getattr(layout, name)!r}"
    return ""


def _set_column_norms(spec: ProblemSpec, norms: Array | float) -> ProblemSpec:
    """Return `spec` with these column norms, of shape (T, d) or one for all columns."""
    X = []
    for design, expected in zip(spec.X, np.broadcast_to(norms, (spec.T, spec.d)), strict=True):
        design = design - design.mean(axis=0) * spec.intercept
        actual = np.linalg.norm(design, axis=0)
        X.append(design * expected / np.where(actual > 0, actual, 1))
    return replace(spec, X=X).match_strength(spec).rescale(y=float(np.max(norms)))


@cache_per_context
def _find_assumed_norm_exponent(context: DiagnosisContext) -> float | None:
    """Return p, 0 or 1/2, if the solver is right for column norms n^p and wrong for others.

    The correlated design has the larger ||X||, so a fixed step size cannot give this result.
    """
    correlated_design = partial(designs.draw_correlated, rho=0.5)
    correlated = context.draw_problem(CaseSpec(40, 20, design=correlated_design))
    orthogonal = context.draw_problem(CaseSpec(design=designs.draw_orthonormal))
    factors = np.array([np.roll(np.linspace(2, 3, orthogonal.d), t) for t in range(orthogonal.T)])
    for p in () if correlated.is_bounded else (0.0, 0.5):
        unequal = _set_column_norms(orthogonal, orthogonal.n**p * factors)
        equal = (_set_column_norms(spec, spec.n**p) for spec in (orthogonal, correlated))
        if not context.solves(unequal, 1e-3) and all(context.solves(spec, 1e-5) for spec in equal):
            return p
    return None


def needs_equal_column_norms(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether `failure` passes with the column norms that the solver assumes."""
    p, spec = _find_assumed_norm_exponent(context), failure.spec
    return p is not None and context.solves_variant(failure, _set_column_norms(spec, spec.n**p))


@cache_per_context
def describe_threshold_fault(context: DiagnosisContext) -> str:
    """Name the wrong prox formula, or return "". With X = I the answer is one prox step."""
    identity = CaseSpec(4, 4, 3, designs.make_identity, targets.draw_large_first_sample, 0.3)
    answer = context.run_experiment(identity).answer
    if (
        not (answer and answer.has_valid_shape and answer.spec.is_named_norm)
        or answer.spec.intercept
        or answer.spec.loss
    ):
        return ""
    spec, is_spectral = answer.spec, answer.spec.family == "trace_norm"
    V, t = solve_least_squares(spec), spec.lam / (2 * spec.apply_loss_options().X[0][0, 0] ** 2)
    U, singular_values, Vt = np.linalg.svd(V, full_matrices=False)
    s = singular_values if is_spectral else np.linalg.norm(V, axis=1, keepdims=True)

    def match_entries(magnitudes: Array) -> Array:
        expected = U * magnitudes @ Vt if is_spectral else V / s * magnitudes
        return np.isclose(answer.W, expected, rtol=0, atol=1e-4 * s.max())

    soft = np.maximum(s - t, 0)
    formulas = {
        "does not stop at zero: a magnitude below t changes its sign": s - t,
        "is subtracted from the squared magnitude": np.sqrt(np.maximum(s**2 - t, 0)),
        "divides t by the squared magnitude": s * np.maximum(1 - t / s**2, 0),
        "multiplies by the shrunk magnitude without dividing by the original one": s * soft,
    }
    for fault, magnitudes in formulas.items():
        if match_entries(magnitudes).all():
            return f"With X = I the threshold {fault}. Each magnitude s must become max(s - t, 0)."
    is_right = match_entries(soft)
    if not is_spectral and not is_right.all() and is_right[s[:, 0] > t].all():
        return "With X = I an entry below the threshold is not set to 0. Check that comparison."
    return ""


def has_diverged(context: DiagnosisContext, trial: Trial) -> bool:
    """Return whether the solver overflowed, or ended far above the loss of W = 0."""
    verdict, answer = trial.verdict, trial.answer
    if answer is None or not answer.has_valid_shape:
        magnitudes = np.nan_to_num(np.abs(0 if verdict.coef is None else verdict.coef), posinf=0)
        is_huge = bool(np.any(magnitudes > MAX_COEFFICIENT / 10))
        return is_huge or any("overflow" in text for text in (verdict.message, *verdict.warnings))
    problem = trial.spec.problem
    ratio = SQUARED_DIVERGENCE_RATIO if problem.is_least_squares else DIVERGENCE_RATIO
    with np.errstate(all="ignore"):
        return 0 < ratio * problem.compute_loss(0 * answer.W) < problem.compute_loss(answer.W)


def has_grown_without_bound(context: DiagnosisContext, trial: Trial) -> bool:
    """Return whether the answer is too large to be the optimum in other units."""
    answer, optimum = trial.answer, trial.verdict.better
    if answer is None or optimum is None:
        return has_diverged(context, trial)
    return bool(np.abs(answer.W).max() > MIN_GROWTH * np.abs(optimum).max() > 0)


def has_steepest_error(context: DiagnosisContext, trial: Trial) -> bool:
    """Return whether W - optimum has the loss's largest curvature. Slow solvers have the least."""
    if trial.verdict.reason != "suboptimal" or not trial.answer or trial.verdict.better is None:
        return False
    error = trial.answer.W - trial.verdict.better.reshape(trial.answer.W.shape)
    weighted_designs = trial.spec.apply_loss_options().X
    curvature = sum(np.sum((X @ e) ** 2) for X, e in zip(weighted_designs, error.T, strict=True))
    singular_values = np.concatenate([np.linalg.svdvals(X) for X in weighted_designs])
    least, largest = (value**2 * np.sum(error**2) for value in np.sort(singular_values)[[0, -1]])
    return bool(curvature > max(0.95 * largest, 2 * least))


@cache_per_context
def _count_largest_support(context: DiagnosisContext) -> int:
    """Return the most features, or the highest rank, in any well-formed answer of the check."""
    verdicts = (each for each in context.verdicts if each.passed or each.reason == "suboptimal")
    coefs = (verdict.coef for verdict in verdicts if verdict.coef is not None)
    return max((count_support(context.suite.family, coef) for coef in coefs), default=0)


def find_size_limit(context: DiagnosisContext, failure: Trial) -> int:
    """Return the answer's support size if the optimum's is larger, but no other answer's; or 0."""
    verdict, family = failure.verdict, context.suite.family
    if verdict.reason != "suboptimal" or failure.spec.is_bounded or verdict.better is None:
        return 0
    limit = _count_largest_support(context)
    is_truncated = (
        count_support(family, verdict.coef) == limit < count_support(family, verdict.better)
    )
    return limit if is_truncated else 0


def find_used_rows(context: DiagnosisContext, failure: Trial) -> str:
    """Describe the block of rows for which the answer is optimal, or return ""."""
    if not (failure.is_inexact and failure.answer):
        return ""
    row_count = max(len(y) for y in failure.spec.y)
    for rows in generate_row_blocks(row_count):
        for keeps_row_count in (False, True) if "mean" in failure.spec.scale else (False,):
            if _is_exact_for(partial(keep_rows, rows, keeps_row_count), context, failure):
                return f"rows {rows.start} to {rows.stop - 1} of {row_count}"
    return ""


def _is_exact_for(mutate: Mutate, context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether the failing answer is optimal for the mutated problem."""
    tol = failure.compute_confirmation_tol(context.tol, PERTURBATION_IMPROVEMENT)
    hypothesis = FaultHypothesis((ProblemMutation("", "", mutate),))
    return failure.is_inexact and hypothesis.holds(failure, min(tol, context.tol))


is_optimal_on_support = partial(_is_exact_for, zero_unused_columns)
is_optimal_on_satisfied_rows = partial(_is_exact_for, keep_satisfied_rows)


@cache_per_context
def converges_on_support(context: DiagnosisContext) -> bool:
    """Return whether the answers to the probes are optimal, at least on their own features."""
    trials = map(context.run_experiment, PROBES)
    return all(trial.is_solved or is_optimal_on_support(context, trial) for trial in trials)


def screens_by_correlation(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether features are missed for their correlations, and not their index or count."""
    if not is_optimal_on_support(context, failure):
        return False
    reordered = failure.spec.select_columns(slice(None, None, -1))
    return not context.solves_variant(failure, reordered) and context.is_fixed_by(
        improve_conditioning, failure
    )


def is_quantised(context: DiagnosisContext, trial: Trial) -> bool:
    """Return whether the answer is a step function of the data, as rounding to float32 makes it.

    It then ignores a change at the precision of float64, but has a large second difference at that
    of float32. A float64 solver is smooth at both, and a random or chaotic one at neither.
    """
    if not (trial.answer and trial.answer.has_valid_shape):
        return False
    spec, answers = replace(trial.spec, layout=Layout()), []
    for step in (0, FLOAT64_STEP, FLOAT32_STEP, -FLOAT32_STEP):
        scaled = spec.rescale(1 + step, 1 + 3 * step * spec.problem.is_least_squares)
        if not (answer := context.run_trial(scaled).answer) or not answer.has_valid_shape:
            return False
        answers.append(answer.W)
    W, nearby, above, below = answers
    noise, optimum = np.linalg.norm(above + below - 2 * W), trial.verdict.better
    error = 0 if optimum is None else np.linalg.norm(W.ravel() - optimum.ravel())
    min_noise = max(FLOAT32_STEP / 100 * np.linalg.norm(W), error / 100)
    return bool(noise > max(min_noise, 1e4 * np.linalg.norm(nearby - W)))


def find_tighter_settings(context: DiagnosisContext, failure: Trial) -> str:
    """Return the larger iteration limits and smaller tolerances that fix `failure`, or ""."""
    solver = context.runner.solver
    signature = get_signature(solver) if callable(solver) else None
    settings: dict[str, float] = {}
    for name, parameter in signature.parameters.items() if signature else ():
        default = parameter.default
        if type(default) is int and re.search("iter|steps|sweeps|epochs|passes|rounds", name):
            settings[name] = max(10 * default, min(1000 * default, 20_000))
        elif type(default) is float and "tol" in name:
            settings[name] = default * 1e-6
    is_affordable = failure.is_inexact and failure.verdict.seconds < MAX_TIGHTENED_SECONDS
    if settings and is_affordable and context.solves(failure.spec, context.tol, **settings):
        return " and ".join(f"{name}={value:g}" for name, value in settings.items())
    return ""


def may_be_unconverged(context: DiagnosisContext, failure: Trial) -> bool:
    """Exclude a clear failure on repeated columns, which is better tested by removing them."""
    has_duplicates = next(remove_duplicate_columns(failure.spec), None) is not None
    return not (has_duplicates and is_clear_failure(context, failure))


def converges_when_well_conditioned(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether the answer is unconverged, and accurate once X is well conditioned."""
    if not (failure.is_inexact and failure.answer) or is_optimal_on_support(context, failure):
        return False
    if failure.spec.family == "lasso" and failure.spec.loss is None:
        W, direction = failure.answer.W, failure.answer.negative_gradient
        # An exact stationary point with a wrong sign comes from LARS without its drop step.
        is_stationary = np.allclose(np.abs(direction[W != 0]), failure.spec.lam, 1e-9, 0)
        if is_stationary and (direction * W < 0).any():
            return False
    tol = min(context.tol, failure.compute_confirmation_tol(context.tol, PERTURBATION_IMPROVEMENT))
    if not any(context.solves(variant, tol) for variant in improve_conditioning(failure.spec)):
        return False
    # Slow convergence persists on the optimum's features with a negligible penalty. A fault in how
    # features enter and leave, which good conditioning also hides, does not.
    spec, optimum = failure.spec, failure.verdict.better
    if spec.is_bounded or optimum is None:
        return spec.is_bounded
    magnitudes = np.abs(optimum.reshape(spec.d, -1)).max(axis=1)
    is_active = magnitudes >= SUPPORT_THRESHOLD * magnitudes.max()
    spec = spec.select_columns(is_active) if spec.is_named_norm else spec
    return not context.solves(replace(spec, lam=spec.lam / 1000), tol)
