"""New problems on which a suspected cause predicts a failure. The solver has not seen them.

Apart from the suspected trait they are easy, so that a solver that is merely slow passes them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.verify.cases import designs, targets
from cvxfqi.verify.cases.catalog import PROBES, QUICK, THOROUGH, CaseSpec
from cvxfqi.verify.cases.spec import ProblemSpec
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.diagnosis.perturbations import ORDINARY_RMS_RANGE, compute_rms, count_support
from cvxfqi.verify.trial import Trial

# Maps (suite, the failure to imitate, the index of the draw) to a problem.
type FreshCases = Callable[[Suite, Trial, int], ProblemSpec]

# The relative noise that separates a neighbour from its failure. It breaks ties and duplicates.
NEIGHBOUR_NOISE = 0.01


def draw_from(*case_specs: CaseSpec | str) -> FreshCases:
    """Cycle through these specs or catalog names, with the options and format of the failure."""
    catalog = QUICK | THOROUGH
    choices = [catalog[each] if isinstance(each, str) else each for each in case_specs]

    def draw_problem(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
        spec = failure.spec
        is_used = {"sparse": spec.sparse, "warm_start": spec.start is not None}
        options = tuple(
            option
            for option in suite.case_options
            if is_used.get(option, getattr(spec, option, None) is not None)
        )
        case_spec = replace(choices[index % len(choices)], layout=spec.layout)
        return suite.draw_problem(case_spec, f"fresh/{index}", options)

    return draw_problem


draw_easy = draw_from(*PROBES)
draw_slow = draw_from(
    CaseSpec(design=partial(designs.draw_conditioned, condition_number=1e3), lam_ratio=1e-5),
    CaseSpec(design=partial(designs.draw_correlated, rho=0.999), lam_ratio=1e-4),
)
# One task and a negligible penalty, so that only the gradient steps matter.
_UNPENALISED = CaseSpec(80, 24, 1, lam_ratio=1e-5, bound_ratio=2)
draw_unpenalised = draw_from(
    replace(_UNPENALISED, design=designs.draw_correlated),
    replace(_UNPENALISED, group_correlation=0.99),
)
# An iterative projection onto so few rows converges quickly, but a wrong one is still wrong.
draw_few_constraints = draw_from(
    CaseSpec(d=3, design=designs.draw_whitened, features=lambda rng, X: np.eye(X.shape[1]) + 0.2)
)
draw_rank_deficient = draw_from(
    CaseSpec(4, 12, lam_ratio=0.05, bound_ratio=0.15), CaseSpec(design=designs.draw_rank_three)
)


def draw_large_design(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """An easy problem with X large enough for a fixed step size to diverge, but not to overflow."""
    return draw_easy(suite, failure, index).rescale(x=1000)


def draw_unequal_tasks(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """An easy problem in which the second of three tasks has twice the X of the others."""
    spec = draw_from("tall")(suite, failure, index)
    return replace(spec, X=[X * (1 + (t == 1)) for t, X in enumerate(spec.X)])


def draw_in_same_units(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """An easy problem in the failure's units, and then with y 1000 and 10^6 times smaller."""
    x, y = (compute_rms(arrays) for arrays in (failure.spec.X, failure.spec.y))
    x, y = (1.0 if 1 / ORDINARY_RMS_RANGE <= rms <= ORDINARY_RMS_RANGE else rms for rms in (x, y))
    spec = draw_easy(suite, failure, index)
    return spec.rescale(x, y / 1000 ** (index // 3) if spec.problem.is_least_squares else 1.0)


def draw_same_row_count(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """An easy problem with as many rows as the failure, of which the last is large."""
    row_count = max(len(y) for y in failure.spec.y)
    # If few rows are used, only a small lam leaves the answer nonzero.
    draw_problem = draw_from(*(CaseSpec(row_count, 4, 2, lam_ratio=r) for r in (0.1, 0.01, 0.001)))
    factors = np.append(np.ones(row_count - 1), np.ceil(np.sqrt(row_count) / 4))
    return draw_problem(suite, failure, index).map_X(lambda X: X * factors[-len(X) :, None])


def draw_larger_support(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """An easy problem whose optimum has more features, or a higher rank, than the answer had."""
    d = 3 * count_support(suite.family, failure.verdict.coef) // 2 + 4 + index
    T = d - 1 if suite.family == "trace_norm" else 2
    case_spec = CaseSpec(4 * d, d, T, target=targets.draw_dense_signal, lam_ratio=0.01)
    return draw_from(case_spec)(suite, failure, index)


def draw_neighbour(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """The failure with noise on X, for faults that few random problems expose."""
    rng = suite.create_rng(f"neighbour/{index}")

    def add_noise(X: Array) -> Array:
        column_scales = np.sqrt(np.mean(X**2, axis=0))
        return X + NEIGHBOUR_NOISE * column_scales * rng.standard_normal(X.shape)

    spec = failure.spec.map_X(add_noise)
    return replace(spec, X=spec.X[:1] * spec.T) if spec.shared else spec


def draw_easy_or_neighbour(suite: Suite, failure: Trial, index: int) -> ProblemSpec:
    """Alternate between the two, for an experiment that does not change the problem at all."""
    return (draw_neighbour if index % 2 else draw_easy)(suite, failure, index)
