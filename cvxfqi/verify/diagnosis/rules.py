"""The causes to test, in order. A new cause is one entry of RULES; `rule.py` has the protocol."""

from functools import partial

from cvxfqi.verify.cases.catalog import PROBES
from cvxfqi.verify.cases.spec import BOUNDED
from cvxfqi.verify.diagnosis import (
    bound_mutations,
    data_mutations,
    experiments,
    fresh_cases,
    norm_mutations,
    perturbations,
    state,
)
from cvxfqi.verify.diagnosis.context import DiagnosisContext, passes_probes
from cvxfqi.verify.diagnosis.experiments import has_diverged
from cvxfqi.verify.diagnosis.fresh_cases import FreshCases
from cvxfqi.verify.diagnosis.mutation import ProblemMutation
from cvxfqi.verify.diagnosis.rule import DiagnosisRule, Experiment, HypothesisRule, confirm_by
from cvxfqi.verify.diagnosis.trait_rules import (
    DEGENERACY_RULES,
    EQUIVALENCE_RULES,
    LAYOUT_RULES,
    OPTION_RULES,
)


def _list_mutations(context: DiagnosisContext) -> list[ProblemMutation]:
    """Return the mutations that apply to the suite's problems, the simplest first."""
    spec = context.draw_problem(PROBES[0])
    mutations = [data_mutations.ALWAYS_ZERO]
    mutations += data_mutations.INTERCEPT_MUTATIONS if spec.intercept else []
    mutations += data_mutations.list_loss_mutations(spec.loss) + data_mutations.DATA_MUTATIONS
    if spec.is_bounded:
        return mutations + bound_mutations.BOUND_MUTATIONS
    mutations += [norm_mutations.CONSTRAINT_IGNORED] if spec.penalty.has_constraints else []
    mutations += norm_mutations.MULTITASK_MUTATIONS if spec.T > 1 else []
    mutations += [*norm_mutations.PENALTY_MUTATIONS, norm_mutations.RIDGE]
    mutations += norm_mutations.NAMED_NORM_MUTATIONS if spec.is_named_norm else []
    return mutations + ([] if spec.family == "lasso" else [norm_mutations.EXTRA_L1_NORM])


def _list_ridge_mutations(context: DiagnosisContext) -> list[ProblemMutation]:
    is_bounded = context.suite.family == BOUNDED
    return [bound_mutations.BOUNDED_RIDGE if is_bounded else norm_mutations.RIDGE]


def _create_option_rule(option: str) -> HypothesisRule:
    return HypothesisRule(lambda context: data_mutations.OPTION_MUTATIONS[option], option=option)


STEP_ADVICE = "Use 1 / L, with L = 2 ||X||_2^2 for the sum of squares (over tasks, the largest)."
STOPPING_ADVICE = "Allow more iterations, and stop on the duality gap."
STALE_STATE = (
    "The solver keeps stale state: a case that it solves when it comes first fails after another. "
    "Drop the cache, or key it on the contents of every argument."
)

CALL_RULES = [
    DiagnosisRule(
        "shared_design",
        "The solver crashes on lists with an entry per task, and answers when given one X and a "
        "matrix y. If it is written for that, check with shared=True (--shared).",
        partial(experiments.needs_convention, "shared"),
        is_general=True,
    ),
    DiagnosisRule(
        "single_task",
        "The solver crashes on lists with an entry per task, and answers when given one X and a "
        "vector y. If it is written for that, check with single_task=True (--single-task).",
        partial(experiments.needs_convention, "single_task"),
        is_general=True,
    ),
    DiagnosisRule(
        "modified_input",
        "The solver writes to its arguments. Copy before changing them: `r = y.copy()`, "
        "`X = X / norms` in place of `X /= norms`.",
        lambda context, failure: bool(failure.verdict.modified),
        fresh_cases=None,
    ),
    DiagnosisRule("stale_state", STALE_STATE, state.depends_on_history, None, is_general=True),
    DiagnosisRule(
        "nondeterministic",
        "The same input fails on some calls and passes on others. The solver is random and "
        "unreliable, reads uninitialised memory, has a data race, or keeps state between calls.",
        state.fails_intermittently,
        fresh_cases=None,
        is_general=True,
    ),
    DiagnosisRule(
        "path_state",
        "The solver fails along a path, and passes when each lam is solved in a call of its own. "
        "Check any code that treats the first lam specially or ends the path early, and what one "
        "lam leaves to the next: screened features, the working set, the residual, and results "
        "that share one array.",
        state.passes_each_lam_alone,
        fresh_cases.draw_easy_or_neighbour,
        requires=lambda context: context.suite.path,
        is_general=True,
    ),
]

HYPOTHESIS_RULES: list[DiagnosisRule | HypothesisRule] = [
    HypothesisRule(_list_mutations),
    # A small ridge term is measurable only if X is small.
    HypothesisRule(_list_ridge_mutations, passes_probes, x_scale=1 / 16, uses_baseline=False),
    *map(_create_option_rule, data_mutations.OPTION_MUTATIONS),
    DiagnosisRule(
        "intercept_wrong",
        "The coefficients are optimal but the intercept is not. On every path out of the solver, "
        "fit it: for the squared loss, mean(y) - mean(X) @ w, weighted if the samples are.",
        lambda context, failure: (
            failure.spec.intercept and context.baseline.holds(failure, context.tol)
        ),
        fresh_cases.draw_neighbour,
        uses_baseline=True,
    ),
    DiagnosisRule(
        "dropped_rows",
        "The solver ignores some samples: its answer is optimal for {}. Check how a loop over "
        "blocks of rows accumulates, and how it handles the last, partial block.",
        experiments.find_used_rows,
        fresh_cases.draw_same_row_count,
        symptom=lambda context, trial: bool(trial.answer and trial.answer.W.any()),
    ),
]


def _create_divergence_rule(
    message: str, confirm_cause: Experiment, cases: FreshCases, symptom: Experiment = has_diverged
) -> DiagnosisRule:
    return DiagnosisRule(
        "divergence", f"{message} {STEP_ADVICE}", confirm_cause, cases, symptom, is_general=True
    )


ITERATION_RULES = [
    DiagnosisRule(
        "column_norm",
        "The solver assumes that all column norms of X are equal, to 1 or sqrt(n), and is right "
        "only then. Divide each coordinate's update and threshold by ||x_j||^2.",
        experiments.needs_equal_column_norms,
        is_general=True,
    ),
    DiagnosisRule(
        "wrong_threshold",
        "{}",
        lambda context, failure: (
            failure.is_inexact and experiments.describe_threshold_fault(context)
        ),
        requires=lambda context: not passes_probes(context),
        is_general=True,
    ),
    DiagnosisRule(
        "lost_precision",
        "The solver computes in less than double precision: its answer is a step function of the "
        "data, with steps of the size of float32 rounding. Keep X, y and all sums in float64.",
        experiments.is_quantised,
        is_general=True,
        must_fail=False,
    ),
    _create_divergence_rule(
        "The iteration diverges, and converges once X is scaled down: the step size does not "
        "follow the data.",
        confirm_by(perturbations.reduce_design_norm),
        fresh_cases.draw_large_design,
        lambda context, trial: trial.verdict.reason == "non_finite" or has_diverged(context, trial),
    ),
    _create_divergence_rule(
        "The iteration diverges, and converges once the tasks are reordered: the step size "
        "follows one task only.",
        confirm_by(perturbations.rotate_tasks),
        fresh_cases.draw_unequal_tasks,
    ),
    _create_divergence_rule(
        "The iteration diverges on correlated columns, and converges on orthogonal ones: the step "
        "size is too large. A column norm or a few power iterations underestimate the Lipschitz "
        "constant of all columns, or of a block.",
        confirm_by(perturbations.improve_conditioning),
        fresh_cases.draw_unpenalised,
    ),
    _create_divergence_rule(
        "The iteration diverges, even with a negligible penalty: its steps increase the loss. "
        "Check the sign of each update, and the step size.",
        experiments.has_grown_without_bound,
        fresh_cases.draw_unpenalised,
    ),
    _create_divergence_rule(
        "The iteration oscillates: its error lies along the loss's steepest direction. The step "
        "size is too large.",
        experiments.has_steepest_error,
        fresh_cases.draw_unpenalised,
        symptom=experiments.has_steepest_error,
    ),
]

INCOMPLETE_RULES = [
    DiagnosisRule(
        "stopped_early",
        f"The solver stops early: these cases pass with {{}}. {STOPPING_ADVICE}",
        experiments.find_tighter_settings,
        fresh_cases.draw_neighbour,
    ),
    DiagnosisRule(
        "size_limit",
        "The answer stops at {} features or singular values where the optimum has more. Look for "
        "a truncated SVD, or a cap on the active set.",
        experiments.find_size_limit,
        fresh_cases.draw_larger_support,
    ),
    DiagnosisRule(
        "unsafe_screening",
        "The solver discards features that belong in the optimum, if they are correlated with "
        "others, and is optimal on the rest. After screening or a working set, test the "
        "optimality conditions of every feature, and add those that violate them.",
        experiments.screens_by_correlation,
        fresh_cases.draw_neighbour,
        requires=experiments.converges_on_support,
    ),
    DiagnosisRule(
        "missed_features",
        "The answer is optimal on the features it uses, but leaves out some that belong. Before "
        "stopping, test the optimality conditions of every feature, screened out or not.",
        experiments.is_optimal_on_support,
        fresh_cases.draw_neighbour,
        requires=experiments.converges_on_support,
    ),
    DiagnosisRule(
        "missed_constraints",
        "The answer is optimal for some rows of `features` and violates the others. Keep adding "
        "violated rows, and solving again, until there are none.",
        experiments.is_optimal_on_satisfied_rows,
        fresh_cases.draw_neighbour,
        is_general=True,
    ),
    DiagnosisRule(
        "inexact_projection",
        "The solver is right only when the rows of `features` are orthogonal. Otherwise, clipping "
        "features @ w or correcting one row after another is not the projection onto the feasible "
        "set: solve that quadratic program, or run Dykstra's method or ADMM until it converges.",
        confirm_by(perturbations.orthogonalise_constraints),
        fresh_cases.draw_few_constraints,
        requires=lambda context: not passes_probes(context),
        is_general=True,
    ),
    DiagnosisRule(
        "stopped_early",
        "The solver stops early: it reaches the optimum on well-conditioned versions of these "
        f"cases only. {STOPPING_ADVICE}",
        experiments.converges_when_well_conditioned,
        fresh_cases.draw_slow,
        symptom=experiments.may_be_unconverged,
    ),
    DiagnosisRule(
        "stopped_early",
        "The solver stops early because a fixed step size or rho makes it slow: the same problem "
        "passes with X rescaled. Derive such constants from the data.",
        confirm_by(perturbations.rescale_design),
        requires=lambda context: context.suite.is_scale_equivariant,
    ),
]

# Exact experiments come first, and those that also make the problem easier come last.
RULES: list[DiagnosisRule | HypothesisRule] = [
    *CALL_RULES,
    *LAYOUT_RULES,
    *HYPOTHESIS_RULES,
    *ITERATION_RULES,
    *EQUIVALENCE_RULES,
    *OPTION_RULES,
    *INCOMPLETE_RULES,
    *DEGENERACY_RULES,
]
