"""The Euclidean projection onto a product of cones."""

from collections.abc import Callable

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.proof.cones import OFF_DIAGONAL_FACTOR, Cones

MAX_ROOT_STEPS = 60  # enough for bisection alone to reach rounding error
ROOT_TOLERANCE = 1e-8  # after a Newton step this small, the error is about its square
MAX_EXPONENT = 50.0  # beyond it, exp(-|r / s|) is below rounding error

# From points and the indices of their equations, to the values and the derivatives.
type Equations = Callable[[Array, Array], tuple[Array, Array]]


class ConeProjection:
    """For power cones of three entries only. Each call starts from the last one's roots."""

    def __init__(self, cones: Cones) -> None:
        self.cones, self.blocks = cones, cones.get_blocks()
        self.sizes = np.array(cones.second_order, int)
        self.heads = np.cumsum(self.sizes) - self.sizes
        self.triangles = {side: np.tril_indices(side) for side in cones.semidefinite}
        self.exponents = np.ravel(cones.power)
        self.ratios, self.logits = np.zeros(cones.exponential), np.zeros(len(cones.power))

    def project(self, v: Array) -> Array:
        """The nearest point of the cone."""
        cones, blocks, result = self.cones, self.blocks, np.maximum(v, 0)
        result[: cones.zero] = 0
        if cones.second_order:
            result[blocks.second_order] = self._project_second_order(v[blocks.second_order])
        for side, block in zip(cones.semidefinite, blocks.semidefinite, strict=True):
            result[block] = self._project_semidefinite(side, v[block])
        for slices, project in (
            (blocks.exponential, self._project_exponential),
            (blocks.power, self._project_power),
        ):
            if slices:
                rows = slice(slices[0].start, slices[-1].stop)
                with np.errstate(all="ignore"):
                    result[rows] = project(v[rows].reshape(-1, 3).T.copy()).T.ravel()
        return result

    def _project_second_order(self, v: Array) -> Array:
        squares, t = v * v, v[self.heads]
        squares[self.heads] = 0
        norms = np.sqrt(np.add.reduceat(squares, self.heads))
        new_norms = np.clip((t + norms) / 2, 0, norms)
        result = v * (new_norms / np.where(norms > 0, norms, 1)).repeat(self.sizes)
        result[self.heads] = np.maximum(new_norms, t)
        return result

    def _project_semidefinite(self, side: int, v: Array) -> Array:
        rows, columns = self.triangles[side]
        factors, matrix = np.where(rows == columns, 1, OFF_DIAGONAL_FACTOR), np.zeros((side, side))
        matrix[rows, columns] = v / factors
        values, vectors = np.linalg.eigh(matrix)
        root = vectors[:, values > 0] * np.sqrt(values[values > 0])
        return (root @ root.T)[rows, columns] * factors

    def _project_exponential(self, v: Array) -> Array:
        """v = a (p, 1, exp(p)) + b (1, 1 - p, -exp(-p)), in the cone and its polar; solve for p."""
        r, s, t = v
        # a and b are positive between these limits.
        lower = np.maximum(np.where(r > 0, 1 - s / r, -np.inf), np.where(s < 0, r / s, -np.inf))
        upper = np.minimum(np.where(r < 0, 1 - s / r, np.inf), np.where(s > 0, r / s, np.inf))
        is_inside = (s > 0) & (s * np.exp(r / s) <= t)
        is_polar = (r > 0) & (r * np.exp(s / r - 1) <= -t)
        is_on_face = ((r <= 0) & (s <= 0)) | (lower > MAX_EXPONENT) | (upper < -MAX_EXPONENT)

        def evaluate(p: Array, i: Array) -> tuple[Array, Array]:
            growth, ri, si, ti = np.exp(p), r[i], s[i], t[i]
            a, b = (p - 1) * ri + si, ri - p * si
            value = a * growth - b / growth - (p * (p - 1) + 1) * ti
            return value, (a + ri) * growth + (b + si) / growth - (2 * p - 1) * ti

        lower, upper = np.clip([lower, upper], -MAX_EXPONENT, MAX_EXPONENT)
        p = _find_roots(evaluate, self.ratios, lower, upper, ~(is_inside | is_polar | is_on_face))
        a, b = np.array([(p - 1) * r + s, r - p * s]) / (p * (p - 1) + 1)
        decay = np.exp(-np.abs(p))  # only the part with the small exponential is accurate
        result = np.where(p < 0, [a * p, a, a * decay], [r - b, s - b * (1 - p), t + b * decay])
        result = np.where(
            is_on_face, [np.minimum(r, 0), np.maximum(s, 0), np.maximum(t, 0)], result
        )
        return np.where(is_inside, v, np.where(is_polar, 0.0, result))

    def _project_power(self, v: Array) -> Array:
        """The result is (u, f t), for the u(f) of the optimality conditions; solve for logit(f)."""
        bases, t, exponents = v[:2], v[2], np.array([self.exponents, 1 - self.exponents])
        is_inside = (bases**exponents).prod(axis=0) >= np.abs(t)  # NaN for a negative base
        is_polar = ((-bases / exponents) ** exponents).prod(axis=0) >= np.abs(t)

        def compute_bases(logit: Array, i: Array | slice) -> tuple[Array, Array, Array]:
            """u, the derivative of log(u) with respect to log(f (1 - f)), and f."""
            odds, u = np.exp(logit), bases[:, i]
            product = exponents[:, i] * (t[i] ** 2 * odds / (1 + odds) ** 2)
            root = np.sqrt(u * u + 4 * product)
            u = np.where(u >= 0, (u + root) / 2, 2 * product / (root - u))
            return u, product / (u * root), odds / (1 + odds)

        def evaluate(logit: Array, i: Array) -> tuple[Array, Array]:
            (u, slopes, f), a = compute_bases(logit, i), exponents[:, i]
            value = np.log(f * np.abs(t[i])) - (a * np.log(u)).sum(axis=0)
            return value, 1 - f - (1 - 2 * f) * (a * slopes).sum(axis=0)

        limit, is_open = np.full(len(t), MAX_EXPONENT), ~(is_inside | is_polar) & (t != 0)
        logits = _find_roots(evaluate, self.logits, -limit, limit, is_open)
        u, _, f = compute_bases(logits, slice(None))
        return np.where(is_inside, v, np.where(is_polar, 0.0, np.vstack([u, f * t])))


def _find_roots(
    evaluate: Equations, roots: Array, lower: Array, upper: Array, mask: Array
) -> Array:
    """Overwrite `roots[mask]` with where each function turns positive; Newton or bisection."""
    indices = np.flatnonzero(mask)
    x, lower, upper = roots[indices], lower[indices], upper[indices]
    x = np.where((lower < x) & (x < upper), x, (lower + upper) / 2)
    for _ in range(MAX_ROOT_STEPS):
        if not len(indices):
            break
        value, slope = evaluate(x, indices)
        lower, upper = np.where(value < 0, x, lower), np.where(value < 0, upper, x)
        step = value / slope
        is_newton = (lower <= x - step) & (x - step <= upper)
        roots[indices] = x = np.where(is_newton, x - step, (lower + upper) / 2)
        is_open = np.where(is_newton, np.abs(step), (upper - lower) ** 0.5) > ROOT_TOLERANCE
        indices, x, lower, upper = indices[is_open], x[is_open], lower[is_open], upper[is_open]
    return roots
