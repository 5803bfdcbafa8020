"""Algorithm 2 of Calandriello, Lazaric and Restelli (MTFL-GL), for the trace norm.

It minimises ||z - Z W||^2 + lam sqrt(trace(D^-1 (W W' + eps I))) in D and in W alternately, while
eps falls to 0. Here D = M / trace(M), with M = (W W' + eps I)^(1/2) and delta = sqrt(eps).
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.backends.polish import polish_candidate
from cvxfqi.backends.polish.least_squares import solve_least_squares
from cvxfqi.backends.reductions.standard_form import StandardForm, from_batches, to_batches
from cvxfqi.data.linear_algebra import compute_svd
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression

DELTA_FACTOR = 0.3  # of delta from one round to the next; the paper's alpha is its square
ROUND_COUNT, STEPS_PER_ROUND = 30, 1000
MAX_DENSE_ENTRIES = 100_000_000  # 800 MB
# delta relative to W: at a warm start, and below which the rank is clear enough for a polish.
WARM_DELTA, POLISH_DELTA = 0.03, 1e-3
RANK_THRESHOLD = 10  # singular values below this multiple of delta are due to the smoothing


class Mtfl(Backend):
    """The paper's alternation. Unless plain, it has momentum, and a polish once eps is small."""

    name = "mtfl"
    allows_refinement = True
    penalties = (TraceNorm,)

    def refusal(self, problem: Regression) -> str | None:
        d, T = problem.shape
        if (1 if problem.loss.is_shared else T) * min(
            max(problem.loss.sample_counts), d
        ) * d > MAX_DENSE_ENTRIES:
            return f"its dense designs would have more than {MAX_DENSE_ENTRIES:,} entries"
        return None

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        if not problem.terms:  # at lam = 0, D drops out of the W-step
            yield Attempt(solve_least_squares(problem, self.workspace, problem.loss.target))
            return
        lam, form = problem.terms[0].weight, StandardForm(problem, self.workspace)
        W = np.zeros((len(form.rows), problem.shape[1]))
        correlations = from_batches(form.Z.mT @ form.z)
        if not correlations.size or 2 * np.linalg.norm(correlations, 2) <= lam:
            yield form.lift_solution((W, form.z))
            return
        alternation = _Alternation(form.Z, form.z, lam)
        delta = float(np.linalg.norm(form.z) / np.linalg.norm(form.Z))
        if start is not None and form.reduce_coefficients(start).any():
            W = form.reduce_coefficients(start)
            delta = WARM_DELTA * float(np.linalg.norm(W))
        for _ in range(ROUND_COUNT):
            W = alternation.run_until_converged(W, delta, accelerate=not self.plain)
            # Singular values of the order of delta are set to 0, but the residuals from before
            # that truncation are the better dual point.
            _, s, Vt = compute_svd(W)
            kept = Vt[s > RANK_THRESHOLD * delta]
            attempt = form.lift_solution((W @ kept.T @ kept, alternation.compute_residuals(W)))
            if not self.plain:
                attempt = attempt._replace(wrappers=("momentum",))
                if delta < POLISH_DELTA * s[0]:
                    yield from polish_candidate(problem, self.workspace, attempt, tol)
            yield attempt
            delta *= DELTA_FACTOR


class _Alternation:
    """The inner loop, on designs Z and targets z shaped as in `StandardForm`."""

    def __init__(self, Z: Array, z: Array, lam: float) -> None:
        self.Z, self.z, self.lam, self.kernels = Z, z, lam, Z @ Z.mT

    def compute_residuals(self, W: Array) -> Array:
        return self.z - self.Z @ to_batches(W, len(self.Z))

    def run_until_converged(self, W: Array, delta: float, accelerate: bool) -> Array:
        """Alternate until a step is as small as the error that this eps leaves."""
        extrapolated, momentum, value = W, RestartedMomentum(), np.inf
        for _ in range(STEPS_PER_ROUND):
            previous, W = W, self.take_step(extrapolated, delta)
            if np.linalg.norm(W - extrapolated) <= delta**2 / np.hypot(np.linalg.norm(W), delta):
                break
            smoothed = np.hypot(np.linalg.svd(W, compute_uv=False), delta).sum()
            previous_value, value = (
                value,
                np.sum(self.compute_residuals(W) ** 2) + self.lam * smoothed,
            )
            momentum.advance(restart=not (accelerate and value < previous_value < np.inf))
            extrapolated = momentum.extrapolate(W, previous)
        return W

    def take_step(self, W: Array, delta: float) -> Array:
        """The D-step (Eq. 27) from W, then the W-step (Eq. 28): w_t = M Z'(Z M Z' + mu I)^-1 z."""
        U, s, _ = compute_svd(W)
        roots = np.hypot(s, delta)
        extra = s**2 / (roots + delta)  # M = delta I + U diag(extra) U'
        trace = len(W) * delta + extra.sum()
        smoothing = (len(W) - len(s)) * delta + np.sum(delta**2 / roots)  # eps trace(M^-1)
        ZU = self.Z @ U
        spectrum, V = np.linalg.eigh(delta * self.kernels + (ZU * extra) @ ZU.mT)
        spectrum, target = spectrum.clip(0)[..., None], V.mT @ self.z

        def compute_mismatch(mu: float) -> float:
            """0 where mu is the ridge weight that Eq. 28 implies."""
            size = np.sum(spectrum * (target / (spectrum + mu)) ** 2)
            return mu * np.sqrt((size + smoothing) / trace) - self.lam / 2

        mu = brentq(
            compute_mismatch,
            1e-30 * self.lam,
            self.lam * np.sqrt(trace / smoothing),
            xtol=1e-300,
            disp=False,
        )
        G = from_batches(self.Z.mT @ (V @ (target / (spectrum + mu))))
        return delta * G + (U * extra) @ (U.T @ G)
