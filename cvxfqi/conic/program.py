"""CVXPY's conic form of a problem as plain arrays, and the solver call on those arrays."""

from typing import Literal, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.conic import solvers
from cvxfqi.conic.expression_trees import restate_atoms
from cvxfqi.errors import UnsupportedError
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import ConeProgram

# Side of a semidefinite block above which SCS is faster than Clarabel.
MAX_CLARABEL_PSD_SIDE = 40
_CLARABEL_OPTIONS = solvers.OPTIONS["CLARABEL"](1e-13) | {
    "verbose": False,
    # The dual point of a decomposed semidefinite block is completed only approximately.
    "chordal_decomposition_enable": False,
}
# Shorter steps without equilibration often converge where the defaults stall.
_CAUTIOUS_OPTIONS = {"max_step_fraction": 0.8, "equilibrate_enable": False}
_SCS_OPTIONS = {"eps_abs": 1e-11, "eps_rel": 1e-11}
SCS_ITERATIONS, FALLBACK_SCS_ITERATIONS = 20_000, 4_000  # alone, and after Clarabel

type Method = Literal["clarabel", "cautious clarabel", "scs"]


class CompiledProblem(NamedTuple):
    """A cone program, and the index of the first entry of x for each CVXPY variable's id."""

    program: ConeProgram
    offsets: dict[int, int]

    def get_indices(self, variable: cp.Variable) -> Array:
        """The indices in x of a variable without attributes, in the variable's shape."""
        indices = self.offsets[variable.id] + np.arange(variable.size)
        return indices.reshape(variable.shape, order="F")


class ConicSolution(NamedTuple):
    """A solver's last iterate: the primal point x, its slack near b - Ax, and the dual point z."""

    x: Array
    slack: Array
    z: Array


def compile_problem(cost: cp.Expression, constraints: list[cp.Constraint]) -> CompiledProblem:
    """The conic form of minimising `cost` under `constraints`, at the parameters' values."""
    objective = cp.Minimize(restate_atoms(cp.Expression.cast(cost)))
    problem = cp.Problem(objective, [restate_atoms(constraint) for constraint in constraints])
    for use_quad_obj in (True, False):
        data, _, inverse = solvers.canonicalise(problem, "CLARABEL", {"use_quad_obj": use_quad_obj})
        P = data.get("P")
        curvature = np.zeros(len(data["c"])) if P is None else P.diagonal()
        if P is None or P.count_nonzero() == np.count_nonzero(curvature):
            break
    dims = data["dims"]
    exponents = [(alpha,) for alpha in dims.p3d] + [tuple(alphas[:-1]) for alphas in dims.pnd]
    cones = Cones(
        dims.zero, dims.nonneg, tuple(dims.soc), tuple(dims.psd), dims.exp, tuple(exponents)
    )
    A, offset = sp.csr_array(data["A"]), float(inverse[-1]["offset"])
    A.eliminate_zeros()
    program = ConeProgram.from_exact_data(curvature, data["c"], offset, A, data["b"], cones)
    return CompiledProblem(program, data["param_prob"].var_id_to_col)


def compute_objective(program: ConeProgram, x: Array) -> float:
    """sum_j (curvature_j x_j^2 / 2 + q_j x_j) + offset, in float64."""
    return float(x @ (program.curvature * x / 2 + program.q)) + program.offset


def list_methods(cones: Cones) -> list[Method]:
    """The methods to try in turn; raises UnsupportedError if a semidefinite block is too large."""
    side = max(cones.semidefinite, default=0)
    fits_scs = all(len(exponents) == 1 for exponents in cones.power)
    if reason := solvers.describe_size_refusal("SCS" if fits_scs else "CLARABEL", side):
        raise UnsupportedError(reason)
    if not (side and fits_scs):
        return ["clarabel", "cautious clarabel"]
    # Clarabel can stall at 7 digits on a degenerate semidefinite program, where SCS reaches 11.
    return ["scs"] if side > MAX_CLARABEL_PSD_SIDE else ["clarabel", "scs", "cautious clarabel"]


def solve_program(program: ConeProgram, method: Method) -> ConicSolution:
    """The method's last iterate, whatever its status."""
    P = sp.diags_array(program.curvature, format="csc", dtype=float)
    if method == "scs":
        return _solve_with_scs(program, P, program.A.tocsc())
    return solve_with_clarabel(program, P, {} if method == "clarabel" else _CAUTIOUS_OPTIONS)


def solve_with_clarabel(
    program: ConeProgram, P: sp.csc_array, options: solvers.Options
) -> ConicSolution:
    """Clarabel's last iterate, with the upper triangle P in place of the program's curvature."""
    cones, A, settings = program.cones, program.A.tocsc(), clarabel.DefaultSettings()
    for name, value in (_CLARABEL_OPTIONS | options).items():
        setattr(settings, name, value)
    solver_cones = [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonnegative),
        *map(clarabel.SecondOrderConeT, cones.second_order),
        *map(clarabel.PSDTriangleConeT, cones.semidefinite),
        *(clarabel.ExponentialConeT() for _ in range(cones.exponential)),
        *map(_make_power_cone, cones.power),
    ]
    result = clarabel.DefaultSolver(P, program.q, A, program.b, solver_cones, settings).solve()
    return ConicSolution(np.array(result.x), np.array(result.s), np.array(result.z))


def _make_power_cone(exponents: tuple[float, ...]) -> object:
    if len(exponents) == 1:
        return clarabel.PowerConeT(exponents[0])
    return clarabel.GenPowerConeT([*exponents, 1 - sum(exponents)], 1)


def _solve_with_scs(program: ConeProgram, P: sp.csc_array, A: sp.csc_array) -> ConicSolution:
    cones, order = program.cones, np.arange(len(program.b))
    # SCS lists the lower triangle of a symmetric matrix by columns, and Clarabel by rows.
    for side, block in zip(cones.semidefinite, cones.get_blocks().semidefinite, strict=True):
        order[block] = order[block][np.lexsort(np.tril_indices(side))]
    dims = {"z": cones.zero, "l": cones.nonnegative, "q": list(cones.second_order)}
    dims |= {"s": list(cones.semidefinite), "ep": cones.exponential}
    dims |= {"p": [exponents[0] for exponents in cones.power]}
    data = {"P": P, "A": A[order].sorted_indices(), "b": program.b[order], "c": program.q}
    is_fallback = max(cones.semidefinite) <= MAX_CLARABEL_PSD_SIDE
    options = _SCS_OPTIONS | {
        "max_iters": FALLBACK_SCS_ITERATIONS if is_fallback else SCS_ITERATIONS
    }
    result = solvers.call_scs(data, dims, options)
    inverse_order = np.argsort(order)
    return ConicSolution(result["x"], result["s"][inverse_order], result["y"][inverse_order])
