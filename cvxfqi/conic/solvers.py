"""Calling CVXPY's solvers: their options, their cones and their size limits."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxfqi.conic.isolation import isolate_solver, was_scs_interrupted
from cvxfqi.errors import UnsupportedError

if TYPE_CHECKING:
    import cvxpy as cp
    from cvxpy.reductions.solvers.solving_chain import SolvingChain

type Options = dict[str, float]
type ProblemData = Mapping[str, Any]  # from cp.Problem.get_problem_data

# A tighter residual is rounding error: SCS never reaches it, and Clarabel stops without progress.
MIN_FEASIBILITY_TOLERANCE = 1e-10
# From one tolerance to each solver's options. Other solvers run with their defaults.
OPTIONS: dict[str, Callable[[float], Options]] = {
    "CLARABEL": lambda tol: {
        "tol_gap_abs": tol,
        "tol_gap_rel": tol,
        "tol_feas": max(tol, MIN_FEASIBILITY_TOLERANCE),
        "max_threads": 1,
    },
    "ECOS": lambda tol: {"abstol": tol, "reltol": tol, "feastol": tol, "max_iters": 200},
    "SCS": lambda tol: {
        "eps_abs": max(tol, MIN_FEASIBILITY_TOLERANCE),
        "eps_rel": max(tol, MIN_FEASIBILITY_TOLERANCE),
        "max_iters": 2_500 if tol > 10 * MIN_FEASIBILITY_TOLERANCE else 20_000,
    },
    "OSQP": lambda tol: {"eps_abs": tol, "eps_rel": tol, "max_iter": 20_000},
}
# These solvers catch SIGINT, and report it as a status code in a result of their own type.
WAS_INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    "ECOS": lambda result: result["info"]["exitFlag"] == -4,
    "OSQP": lambda result: result.info.status_val == 10,
}
MAX_NONZEROS = 50_000_000  # of a statement; CVXPY needs several gigabytes to canonicalise as many


def get_max_psd_side(solver: str) -> int:
    """The side of the largest semidefinite block that the solver may be given."""
    # An interior-point method stores (side^2 / 2)^2 numbers, several times; SCS only side^2.
    return 2_500 if solver == "SCS" else 100


def describe_size_refusal(solver: str, psd_side: int) -> str | None:
    """Why a semidefinite block of this side is too large for the solver, or None."""
    if psd_side <= get_max_psd_side(solver):
        return None
    return (
        f"the statement has a semidefinite block of side {psd_side}, "
        f"and memory limits {solver} to {get_max_psd_side(solver)}"
    )


@functools.cache
def get_installed_solvers() -> list[str]:
    """CVXPY's names for the solvers that are installed."""
    import cvxpy as cp

    return cp.installed_solvers()


@functools.cache
def has_cone(solver: str, cone: str) -> bool:
    """Whether the solver takes a least-squares objective with a penalty that needs this cone."""
    import cvxpy as cp

    W = cp.Variable((2, 2))
    atoms = {"quadratic": cp.norm1(W), "second-order": cp.norm(W, "fro")}
    penalty = atoms.get(cone, cp.normNuc(W))
    try:
        cp.Problem(cp.Minimize(cp.sum_squares(W) + penalty)).get_problem_data(solver)
    except cp.SolverError:
        return False
    return True


def canonicalise(
    statement: cp.Problem, solver: str, options: Options
) -> tuple[ProblemData, SolvingChain, list[Any]]:
    """`statement.get_problem_data`, with parameters as constants.

    This module avoids CVXPY's warnings and does not filter them, since filters are process-wide.
    """

    with np.errstate(all="ignore"):
        return statement.get_problem_data(solver, ignore_dpp=True, solver_opts=options)


def call_solver(
    statement: cp.Problem, chain: SolvingChain, data: ProblemData, solver: str, options: Options
) -> Any:
    """The solver's own result for a canonicalised statement. Ctrl-C raises KeyboardInterrupt."""
    if solver == "SCS":
        from cvxpy.reductions.solvers.conic_solvers.scs_conif import dims_to_solver_dict

        matrices = {name: data[name] for name in ("P", "A", "b", "c") if name in data}
        return call_scs(matrices, dims_to_solver_dict(data["dims"]), options)
    with isolate_solver(solver):
        result = chain.solve_via_data(statement, data, False, False, dict(options))
    if solver in WAS_INTERRUPTED and WAS_INTERRUPTED[solver](result):
        raise KeyboardInterrupt
    return result


def call_scs(
    matrices: ProblemData, cones: Mapping[str, object], options: Mapping[str, float]
) -> dict[str, Any]:
    """`scs.solve`, without output. Ctrl-C raises KeyboardInterrupt, also during the set-up."""
    import scs

    with isolate_solver("SCS"):
        solver = scs.SCS(matrices, cones, **{**options, "verbose": False})
        if was_scs_interrupted():
            raise KeyboardInterrupt
        result = solver.solve()
    if result["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return result


def solve_statement(statement: cp.Problem, solver: str, tol: float) -> str:
    """Solve the statement and return the solver's status, on which no result may rely."""
    import cvxpy as cp

    options = OPTIONS[solver](tol) if solver in OPTIONS else {}
    try:
        data, chain, inverse = canonicalise(statement, solver, options)
    except cp.SolverError:
        raise UnsupportedError(f"{solver} lacks a cone that this penalty needs") from None
    psd_side = max(getattr(data.get("dims"), "psd", []), default=0)
    if reason := describe_size_refusal(solver, psd_side):
        raise UnsupportedError(reason)
    try:
        with np.errstate(all="ignore"):
            result = call_solver(statement, chain, data, solver, options)
            solution = chain.invert(result, inverse)
    except cp.SolverError, ValueError:
        return "solver_error"
    # `Problem.unpack` would also evaluate the objective, which raises at the edge of some domains.
    for variable in statement.variables():
        variable.save_value(solution.primal_vars.get(variable.id))
    for constraint in statement.constraints:
        if constraint.id in solution.dual_vars:
            constraint.save_dual_value(solution.dual_vars[constraint.id])
    return solution.status
