"""One well-scaled CVXPY statement of a reduced problem, and its primal and dual solution.

Scaling is by substitution only, W = row_scales * V, so it is valid for any penalty.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.backends.reductions.identity import ReducedProblem, ReducedSolution
from cvxfqi.conic.solvers import MAX_NONZEROS, solve_statement
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import UnsupportedError
from cvxfqi.penalties.analysed import Multipliers, TermDual
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.sums import Terms

if TYPE_CHECKING:
    import cvxpy as cp

type DualReader = Callable[[], TermDual]  # to be called after the solve


class Scaling(NamedTuple):
    """The units of a statement."""

    target_scale: float
    objective_scale: float
    use_penalty: bool = True  # whether the penalty limits the scale of each row of W
    max_row_scale: float = np.inf


class SolverFailedError(Exception):
    """The solver returned no point; the message is its status."""


def check_design_sizes(designs: Iterable[Matrix]) -> None:
    """Raise UnsupportedError if the designs have too many stored entries for CVXPY."""
    if (size := sum(design.size for design in designs)) > MAX_NONZEROS:
        raise UnsupportedError(f"the statement has {size} nonzeros; the limit is {MAX_NONZEROS}")


def solve_for_variable(statement: cp.Problem, V: cp.Variable, solver: str, tol: float) -> Array:
    """The solver's value of V; raises SolverFailedError if it has no finite one."""
    status = solve_statement(statement, solver, tol)
    if V.value is None or not np.isfinite(V.value).all():
        raise SolverFailedError(status)
    return V.value


def solve_reduced_problem(
    problem: ReducedProblem, solver: str, tol: float, scaling: Scaling, row_scales: Array
) -> ReducedSolution:
    """Solve with a CVXPY solver, in the units that `scaling` and `row_scales` give."""
    import cvxpy as cp

    target_scale, objective_scale = scaling.target_scale, scaling.objective_scale
    check_design_sizes(problem.designs)
    V, scales = cp.Variable((len(row_scales), len(problem.designs))), row_scales[:, None]
    blocks = [sp.csc_array(design * (row_scales / target_scale)) for design in problem.designs]
    # One zero row: all-zero designs reduce to no rows, and CVXPY refuses an empty matrix.
    A = sp.vstack([sp.block_diag(blocks), sp.csc_array((1, V.size))], format="csc")
    residual = cp.Variable(A.shape[0])
    target = np.concatenate([*problem.targets, [0.0]]) / target_scale
    fit = target - A @ cp.vec(V, order="F") == residual * (objective_scale**0.5 / target_scale)

    cost, constraints, dual_readers = build_penalty_statement(
        problem.terms, problem.cuts, V, scales, objective_scale
    )
    objective, constraints = cp.sum_squares(residual) + cost, [fit, *constraints]
    W = solve_for_variable(cp.Problem(cp.Minimize(objective), constraints), V, solver, tol) * scales
    if fit.dual_value is None or not np.isfinite(fit.dual_value).all():
        tasks = zip(problem.designs, problem.targets, W.T, strict=True)
        return ReducedSolution(W, [z - Z @ w for Z, z, w in tasks], None)
    theta = np.ravel(fit.dual_value)[:-1] * (objective_scale / target_scale / 2)
    ends = np.cumsum([len(z) for z in problem.targets])[:-1]
    return ReducedSolution(W, np.split(theta, ends), [read() for read in dual_readers] or None)


def build_penalty_statement(
    terms: Terms, cuts: Mapping[int, Array], V: cp.Variable, scales: Array, objective_scale: float
) -> tuple[cp.Expression, list[cp.Constraint], list[DualReader]]:
    """The terms' cost at scales * V in units of `objective_scale`, their constraints and duals."""
    import cvxpy as cp

    objective, constraints, dual_readers = cp.Constant(0.0), [], []
    for i, (weight, penalty) in enumerate(terms):
        if isinstance(penalty, FunctionalBound):
            term_constraints, reader = _build_cuts(penalty, cuts[i], V, scales, objective_scale)
            dual_readers.append(reader)
        else:
            copy = V if len(terms) == 1 else cp.Variable(V.shape)
            cost, term_constraints = penalty.build_scaled_statement(
                copy, scales, weight / objective_scale
            )
            objective = objective + cost
            if copy is not V:
                term_constraints.append(consensus := copy == V)
                dual_readers.append(_make_dual_reader(consensus, objective_scale / scales))
        constraints += term_constraints
    return objective, constraints, dual_readers


def _make_dual_reader(consensus: cp.Constraint, scale: Array) -> DualReader:
    """A term's dual is the multiplier of the constraint that its copy of V equals V."""
    return lambda: TermDual(-np.reshape(consensus.dual_value, consensus.shape) * scale)


def _build_cuts(
    penalty: FunctionalBound, rows: Array, V: cp.Variable, scales: Array, objective_scale: float
) -> tuple[list[cp.Constraint], DualReader]:
    """The bound on some rows, each scaled to magnitude 1, and a reader for its multipliers."""
    import cvxpy as cp

    if not len(rows):
        return [], lambda: penalty.build_term_dual([Multipliers(rows, np.zeros(0))] * V.shape[1])
    F, c = penalty.get_rows(rows)
    F = F * scales.T
    magnitudes = np.maximum(np.abs(F).max(axis=1), penalty.bound + np.abs(c))[:, None]
    magnitudes[magnitudes == 0] = 1
    # With the values as variables, each dense row is stated once and not once per side.
    values = cp.Variable((len(rows), V.shape[1]))
    definition = (F / magnitudes) @ V + c[:, None] / magnitudes == values
    limit = penalty.bound / magnitudes
    limits = [values <= limit, values >= -limit] if penalty.bound else [values == 0]

    def read_dual() -> TermDual:
        mu = np.reshape(definition.dual_value, values.shape) * objective_scale / magnitudes
        return penalty.build_term_dual([Multipliers(rows, column) for column in mu.T])

    return [definition, *limits], read_dual
