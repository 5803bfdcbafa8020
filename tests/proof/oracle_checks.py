"""Compare the package's claims on one extreme problem with the exact oracle."""

import math
import re

import numpy as np
from flint import fmpq

import cvxfqi as fq
from tests.proof.oracle import to_exact, to_rational

TOL = 1e-8
EQUALITY_TOLERANCE = fmpq(129, 2**53)  # as documented, for a bound that is 0 to 14 digits
REFUSAL_CAUSES = {
    "clearly better fit": "near dependence with a clearly better point",
    "rounding its coefficients": "rounding of the coefficients",
    "exceeds a constraint|found no point": "no feasible point found",
    "far smaller than the others": "a small coupled task",
    "": "no sufficient point or dual point found",
}


def flatten_point(problem, coef, intercept):
    W = np.reshape(coef, problem.shape)
    return to_exact(np.c_[W.T, np.broadcast_to(intercept, problem.shape[1])].ravel())


def assert_certificate_is_true(case, certificate, coef, intercept):
    """A proved bound is at most the optimum, and a point that is accepted is within TOL of it."""
    if certificate.proved and case.optimum is not None:
        assert to_rational(certificate.lower_bound) <= case.optimum
    if not math.isfinite(certificate.value):
        return
    x, tol = flatten_point(case.problem, coef, intercept), to_rational(TOL)
    objective = case.evaluate(x)
    assert objective <= to_rational(certificate.value) + to_rational(certificate.rounding)
    if certificate.feasible(TOL):
        for a, lower, upper in case.rows:
            assert_row_holds(a, lower, upper, x, case.kind == "bound")
    if certificate.proved and certificate.within(TOL) and case.optimum is not None:
        assert objective - case.optimum <= tol * (1 + tol) * objective + case.loss.compute_floor(x)


def assert_row_holds(a, lower, upper, x, is_functional_bound):
    tol = to_rational(TOL)
    if is_functional_bound:
        bound, offset = (upper - lower) / 2, -(upper + lower) / 2
        size = np.abs(a) @ np.abs(x) + abs(offset)
        equality = EQUALITY_TOLERANCE * size + to_rational(1e-300)
        assert abs(a @ x + offset) <= max(bound, equality) + tol * bound
    else:
        assert lower is None or a @ x >= lower - tol * abs(lower)
        assert upper is None or a @ x <= upper + tol * abs(upper)


def check_case(case, rng, backend="auto"):
    """Check `solve`, and `certify` at other points and dual points. Return how `solve` ended."""
    try:
        solution = fq.solve(case.problem, backend, TOL)
        outcome = "proved" if solution.proved else "not proved: dependent to rounding"
        assert solution.proved or "dependent to rounding" in solution.reason
    except fq.InfeasibleError as error:
        assert case.optimum is None or "the rounding errors in F decide" in str(error)
        return "infeasible" if case.optimum is None else "infeasible but for rounding errors in F"
    except fq.NotCertifiedError as error:
        cause = next(cause for text, cause in REFUSAL_CAUSES.items() if re.search(text, str(error)))
        solution, outcome = (
            error.best,
            f"refused: {'infeasible' if case.optimum is None else cause}",
        )
    if solution is None:
        return outcome
    assert_certificate_is_true(case, solution.certificate, solution.coef, solution.intercept)
    noise = 10.0 ** rng.uniform(-16, 0) * rng.normal(size=solution.coef.shape)
    coef, dual = solution.coef * (1 + noise) * rng.choice([1, 1, 1, 0]), solution.dual
    if dual is not None:
        noise = 10.0 ** rng.uniform(-16, 0) * rng.normal(size=dual.theta.shape)
        dual = dual._replace(theta=dual.theta * (1 + noise))
    certificate = fq.certify(case.problem, coef, solution.intercept, dual, TOL)
    assert_certificate_is_true(case, certificate, coef, solution.intercept)
    return outcome
