"""Rules of one form: the solver fails when a problem has a trait, and passes once it has not."""

from functools import partial

from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.catalog import CaseSpec
from cvxfqi.verify.diagnosis import perturbations
from cvxfqi.verify.diagnosis.context import DiagnosisContext, Perturbation, passes_probes
from cvxfqi.verify.diagnosis.experiments import find_layout_fault, is_clear_failure
from cvxfqi.verify.diagnosis.fresh_cases import (
    FreshCases,
    draw_easy,
    draw_easy_or_neighbour,
    draw_from,
    draw_in_same_units,
    draw_rank_deficient,
)
from cvxfqi.verify.diagnosis.rule import DiagnosisRule, confirm_by


def _create_rule(
    kind: str, message: str, perturb: Perturbation, cases: FreshCases = draw_easy
) -> DiagnosisRule:
    """Return the rule for a trait. It needs a solver that is right on problems without any."""
    return DiagnosisRule(kind, message, confirm_by(perturb), cases, requires=passes_probes)


def _create_column_rule(
    kind: str, message: str, perturb: Perturbation, cases: FreshCases
) -> DiagnosisRule:
    """Also require clear failures, since `perturb` makes the problem better conditioned."""
    return DiagnosisRule(kind, message, confirm_by(perturb), cases, is_clear_failure, passes_probes)


def _can_rescale(context: DiagnosisContext) -> bool:
    """Return False if rescaling gives another problem, which a wrong solver may pass by chance."""
    return context.suite.is_scale_equivariant or passes_probes(context)


LAYOUT_RULES = [
    DiagnosisRule(
        kind,
        f"The solver fails on arrays with {{}}, and passes on the same values {remedy}",
        partial(find_layout_fault, names),
        draw_easy_or_neighbour,
    )
    for kind, names, remedy in [
        (
            "memory_layout",
            ("order",),
            "in C order. Respect the strides, or convert with np.ascontiguousarray first.",
        ),
        ("dtype", ("dtype",), "as float64. Convert the input, and do not inherit its dtype."),
        (
            "sparse_layout",
            ("entries", "index_dtype", "sparse_format"),
            "in a canonical csc_array with 32-bit indices. Convert the format, call "
            "sum_duplicates() on a copy, and accept both index widths.",
        ),
    ]
] + [
    _create_rule(
        "sparse_input",
        "The solver fails on a sparse X and passes on the same X made dense. Check the sparse "
        "path: `*`, `**`, centring and column norms all differ there.",
        perturbations.densify_design,
        draw_easy_or_neighbour,
    ),
]

# The perturbed problem is the same one, in another form.
EQUIVALENCE_RULES = [
    _create_rule(
        "warm_start",
        "The solver fails from the given `start` and passes without it. Compute the residual "
        "and the active set from `start` before the first step.",
        partial(perturbations.remove_option, "start"),
    ),
    DiagnosisRule(
        "sign_dependence",
        "The solver depends on signs: the same problem passes with y, or some columns of X, "
        "negated. Look for a missing abs() in a stopping test, a screening rule or lam_max.",
        confirm_by(perturbations.flip_signs),
        draw_from("signs/all-negative", "signs/all-positive"),
    ),
    DiagnosisRule(
        "absolute_tolerance",
        "The solver uses an absolute tolerance, and so stops early or drops small values: the same "
        "problem passes with y in other units. Make tolerances relative to the size of the data.",
        confirm_by(perturbations.rescale_targets),
        draw_in_same_units,
        requires=_can_rescale,
    ),
    DiagnosisRule(
        "absolute_constant",
        "The solver depends on the units of X: the same problem passes with X rescaled. Look for "
        "a fixed step size, ADMM rho, added epsilon or absolute tolerance, and derive it from X.",
        confirm_by(perturbations.normalise_design),
        draw_in_same_units,
        requires=_can_rescale,
    ),
]

# The perturbed problem is about as hard, so that a slow solver gains nothing from it.
OPTION_RULES = [
    _create_rule(
        "zero_weight",
        "The solver fails when a weight is 0, and passes once it is not. Do not divide by weights, "
        "or treat 0 as missing.",
        perturbations.raise_zero_weights,
    ),
    *(
        _create_rule(
            f"{option}_misused",
            f"The solver is wrong on easy problems with `{option}`, and right without. "
            "Compare how it uses them with the problem's formula.",
            partial(perturbations.remove_option, option),
        )
        for option in ("weights", "sample_weight", "groups", "offset")
    ),
    _create_rule(
        "ties",
        "The solver fails when features are exactly tied, and passes once y is perturbed to break "
        "the tie. Let several features enter or leave at once.",
        perturbations.break_ties,
        draw_from(
            CaseSpec(12, 6, 3, designs.make_one_hot, targets.draw_integers, lam_ratio=0.1),
            *(CaseSpec(d, d, 3, designs.make_identity, targets.make_constant) for d in (3, 4)),
            CaseSpec(6, 6, 3, designs.make_identity, targets.draw_integers),
        ),
    ),
    _create_rule(
        "ragged_tasks",
        "The solver fails when tasks differ in size, and passes once they are padded to one size. "
        "Use each task's own n, or check with equal_sizes=True.",
        perturbations.pad_tasks,
        draw_from("tasks/ragged"),
    ),
]

DEGENERACY_RULES = [
    _create_column_rule(
        "rank_deficient",
        "The solver fails when X has dependent columns, as when d > n, and passes once it has "
        "full rank. Do not invert or factor X'X.",
        perturbations.make_full_rank,
        draw_rank_deficient,
    ),
    _create_column_rule(
        "zero_column",
        "The solver fails when a column of X is all zero (with an intercept: constant), and passes "
        "without it. Check any code that divides by that column's norm, skips the column (its "
        "coefficient must become 0) or drops it (later indices shift).",
        perturbations.remove_zero_columns,
        draw_from("columns/zero"),
    ),
    _create_column_rule(
        "constant_column",
        "The solver fails when a column of X is constant, and passes once it varies a little. "
        "Do not divide by its standard deviation or drop it.",
        perturbations.vary_constant_columns,
        draw_from("columns/constant"),
    ),
    _create_column_rule(
        "duplicate_columns",
        "The solver fails when columns of X repeat, up to a factor, and passes without the copies. "
        "Do not assume that the active columns are independent.",
        perturbations.remove_duplicate_columns,
        draw_from("columns/duplicate", "columns/proportional"),
    ),
    _create_rule(
        "zero_solution",
        "The solver fails when the optimum, or a feature's gradient, is exactly zero, and passes "
        "when it is not. Handle an empty active set, and never divide by a norm that is 0.",
        perturbations.make_optimum_nonzero,
        draw_from("y-zero", "y-orthogonal-to-X", "lam/above-max"),
    ),
    _create_rule(
        "slack_bound",
        "The solver fails when the bound is not reached, and passes when it is. "
        "The bound is an inequality: least squares is the answer when it is feasible.",
        perturbations.activate_bound,
        draw_from("bound/slack"),
    ),
    _create_rule(
        "single_task",
        "The solver fails on one task and passes on two. Keep W two-dimensional, (d, 1).",
        perturbations.duplicate_single_task,
        draw_from("tasks/one"),
    ),
    _create_rule(
        "single_feature",
        "The solver fails on one feature and passes on two. Look for a squeezed axis.",
        perturbations.add_second_feature,
        draw_from("one-feature"),
    ),
    _create_rule(
        "many_tasks",
        "The solver fails when T >= d, and passes with fewer tasks. "
        "Check how it distinguishes the two axes, and the shapes of the SVD.",
        perturbations.reduce_task_count,
        draw_from("tasks/more-than-features", "tasks/as-many-as-features"),
    ),
    _create_rule(
        "zero_lam",
        "The solver fails at lam = 0 and passes just above it. Do not divide by lam.",
        perturbations.raise_zero_lam,
        draw_from("lam/zero"),
    ),
]
