"""Grading a first-order method by how fast it converges."""

import numpy as np
from numpy.random import Generator

from cvxfqi.course.exercise import Finding, Function, Test
from cvxfqi.errors import InputError
from cvxfqi.problem.families import lasso
from cvxfqi.solving import solve
from cvxfqi.verify import Case, judge

STEPS = 2 ** np.arange(12)
CHAIN_LENGTH = 100
BOUND_FACTOR = 2  # allows for a smaller step size or a line search
# The objective's excess after k steps from 0, in units of L ||w*||^2 (Beck and Teboulle, 2009).
RATE_BOUNDS = {"1/k": 1 / (2 * STEPS), "1/k^2": 2 / (STEPS + 1) ** 2}


def converges(rate: str) -> Test:
    """`function(X, y, lam, steps)`, a lasso solver started at 0, has the rate "1/k" or "1/k^2".

    The problem is a chain, in which a gradient step reaches one more feature. That makes it slow
    enough to distinguish the rates, and shows when an answer took more steps than it was given.
    """
    if rate not in RATE_BOUNDS:
        raise InputError(f"rate is {rate!r:.60}; use one of {', '.join(RATE_BOUNDS)}")

    def test(function: Function, rng: Generator) -> Finding:
        x_scale, y_scale = rng.uniform(0.5, 2, 2)
        chain = np.eye(CHAIN_LENGTH + 1, CHAIN_LENGTH) - np.eye(CHAIN_LENGTH + 1, CHAIN_LENGTH, -1)
        X = x_scale * rng.permutation(chain, axis=1) * rng.choice([-1, 1], CHAIN_LENGTH)
        y = y_scale * np.eye(CHAIN_LENGTH + 1)[0]
        lam = x_scale * y_scale * rng.uniform(1e-4, 3e-4)
        case = Case("chain", lasso(X, y, lam))
        optimum = solve(case.problem, "reference")
        excess, first_iterate = [], np.zeros(CHAIN_LENGTH)
        for k in STEPS.tolist():
            verdict = judge(case, function(X.copy(), y.copy(), lam, k))
            if np.isnan(verdict.objective):
                return Finding(False, f"With steps={k}, {verdict.message}.")
            if (nonzero_count := np.count_nonzero(verdict.coef)) > k:
                return Finding(
                    False,
                    f"With steps={k}, {nonzero_count} entries of w are not 0, but here each "
                    "gradient step reaches one more. Start at 0 and take exactly `steps` steps.",
                )
            first_iterate = np.asarray(verdict.coef) if k == 1 else first_iterate
            excess.append(verdict.objective - optimum.lower_bound)

        L = 2 * np.linalg.norm(X, 2) ** 2
        bound_scale = BOUND_FACTOR * L * np.sum(optimum.coef**2)
        limits = {name: bound_scale * values for name, values in RATE_BOUNDS.items()}
        curve: dict[str, list[float]] = {"steps": list(map(float, STEPS)), "yours": excess}
        curve |= {f"limit for {name}": values.tolist() for name, values in limits.items()}
        satisfied_rates = [name for name, values in limits.items() if np.all(excess <= values)]
        if rate in satisfied_rates:
            return Finding(True, f"It attains the rate {rate} over {STEPS[-1]} steps.", curve)
        i = np.argmax(excess / limits[rate])
        message = (
            f"Too slow: after {STEPS[i]} steps the objective is {excess[i]:.2g} above the optimum, "
            f"and the rate {rate} allows {limits[rate][i]:.2g}. "
        )
        # Momentum has no effect on the first step, so that step shows the step size alone.
        step_ratio = np.abs(first_iterate).max() / ((np.abs(2 * X.T @ y).max() - lam) / L)
        if 0 < step_ratio < 0.99 / BOUND_FACTOR:
            message += (
                f"The fault is the step size: it is {1 / step_ratio:.3g} times smaller than 1 / L. "
                "L is twice the square of the largest singular value, np.linalg.norm(X, 2). "
                "np.linalg.norm(X) without the 2 is the Frobenius norm, which can be much larger."
            )
        elif satisfied_rates:
            message += f"It attains only the rate {satisfied_rates[0]}: check the momentum."
        else:
            message += "Check the step."
        return Finding(False, message, curve)

    return test
