"""Whether every point of a box lies in the dual of a product of convex cones."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import arb

from cvxfqi.proof.rounding import SAFETY, TINY, Array, bound_least_eigenvalue, gamma

# CVXPY multiplies the off-diagonal entries of a semidefinite block by this float.
OFF_DIAGONAL_FACTOR = math.sqrt(2)


class Blocks(NamedTuple):
    """The entries of each kind of cone; one slice per cone from `semidefinite` on."""

    nonnegative: slice
    second_order: slice
    semidefinite: list[slice]
    exponential: list[slice]
    power: list[slice]


@dataclass(frozen=True)
class Cones:
    """A product of cones, in this order:

    zero           that many entries equal to 0
    nonnegative    that many entries >= 0
    second_order   for each size, (t, u) with t >= ||u||
    semidefinite   for each side, the lower triangle of a positive semidefinite matrix, by rows
    exponential    that many triples (r, s, t) with t >= s exp(r / s)
    power          for each tuple a, (u, t) with prod u_i^a_i >= |t|; a's last entry, 1 minus the
                   sum of the others, is not stored
    """

    zero: int = 0
    nonnegative: int = 0
    second_order: tuple[int, ...] = ()
    semidefinite: tuple[int, ...] = ()
    exponential: int = 0
    power: tuple[tuple[float, ...], ...] = ()

    def get_blocks(self) -> Blocks:
        """The position of each cone in a vector."""
        return self._blocks

    @cached_property
    def _blocks(self) -> Blocks:
        sizes = [self.zero, self.nonnegative, sum(self.second_order)]
        sizes += [side * (side + 1) // 2 for side in self.semidefinite]
        sizes += [3] * self.exponential + [len(exponents) + 2 for exponents in self.power]
        slices = itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes)))
        return Blocks(
            next(slices),
            next(slices),
            list(itertools.islice(slices, len(self.semidefinite))),
            list(itertools.islice(slices, self.exponential)),
            list(slices),
        )


def is_box_in_dual_cone(cones: Cones, z: Array, radius: Array) -> bool:
    """Whether every point within `radius` of z, entry by entry, is in the dual cone.

    The dual of the zero cone is the whole space.
    """
    blocks = cones.get_blocks()
    # Every cone contains 0, which the strict inequalities below would reject.
    is_active = (z != 0) | (radius != 0)
    return (
        bool((z[blocks.nonnegative] >= radius[blocks.nonnegative]).all())
        and _is_in_second_order(
            cones.second_order, z[blocks.second_order], radius[blocks.second_order]
        )
        and all(
            _is_in_semidefinite(side, z[block], radius[block])
            for side, block in zip(cones.semidefinite, blocks.semidefinite, strict=True)
            if is_active[block].any()
        )
        and all(
            _is_in_dual_exponential(*map(arb, z[block], radius[block], strict=True))
            for block in blocks.exponential
            if is_active[block].any()
        )
        and all(
            _is_in_dual_power(exponents, list(map(arb, z[block], radius[block], strict=True)))
            for exponents, block in zip(cones.power, blocks.power, strict=True)
            if is_active[block].any()
        )
    )


def _is_in_second_order(sizes: tuple[int, ...], z: Array, radius: Array) -> bool:
    """The cone is self-dual. The box's worst corner needs t >= radius_t + || |u| + radius ||."""
    if not sizes:
        return True
    counts = np.array(sizes)
    heads = np.cumsum(counts) - counts
    tails = np.abs(z) + radius
    tails[heads] = 0
    # A term of the norm has fewer than `count` roundings in its sum, and at most 8 elsewhere.
    squared_norms = np.add.reduceat(tails * tails, heads) + TINY
    least_heads = (np.sqrt(squared_norms) + radius[heads]) * (1 + gamma(1) * (counts + 8))
    has_tail = np.maximum.reduceat(tails, heads) > 0
    return bool((z[heads] >= np.where(has_tail, least_heads, radius[heads])).all())


def _is_in_semidefinite(side: int, z: Array, radius: Array) -> bool:
    """z's = trace(Z S) if Z has z on its diagonal and z * OFF_DIAGONAL_FACTOR / 2 elsewhere.

    By Weyl's inequality it is enough that the least eigenvalue of Z exceeds the 2-norm of the
    perturbation, which for a symmetric matrix is at most its largest absolute row sum.
    """
    rows, columns = np.tril_indices(side)
    entries = z * np.where(rows == columns, 1.0, OFF_DIAGONAL_FACTOR / 2)
    errors = radius + gamma(1) * np.abs(entries)
    matrix = np.zeros((side, side))
    matrix[rows, columns] = matrix[columns, rows] = entries
    row_sums = np.bincount(rows, errors) + np.bincount(columns, errors * (rows != columns))
    perturbation = row_sums.max() * SAFETY + TINY
    shift = perturbation + 2 * gamma(side + 3) * abs(
        matrix.trace()
    )  # leaves room for Cholesky's error
    return bool(bound_least_eigenvalue(matrix, shift) >= perturbation)


def _is_in_dual_exponential(u: arb, v: arb, w: arb) -> bool:
    """The interior is u < 0 and -u exp(v / u - 1) < w. Ball arithmetic encloses all rounding."""
    return u < 0 and w > 0 and v - u - u * (w / -u).log() > 0


def _is_in_dual_power(exponents: tuple[float, ...], balls: list[arb]) -> bool:
    """The interior is u > 0 and prod (u_i / a_i)^a_i > |w|, evaluated in ball arithmetic."""
    *bases, w = balls
    alphas = [*map(arb, exponents), 1 - sum(map(arb, exponents))]
    if not all(ball > 0 for ball in bases + alphas):
        return False
    mean = math.prod((u / alpha) ** alpha for u, alpha in zip(bases, alphas, strict=True))
    return mean > w and mean > -w
