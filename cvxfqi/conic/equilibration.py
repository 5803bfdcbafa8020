"""A change of units for a cone program, after which its entries and its solution are near 1."""

from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import ConeProgram

# Auxiliary variables are rarely more than a few constraints away from one of known scale.
MAX_PROPAGATION_STEPS = 20


class Scales(NamedTuple):
    """Typical magnitudes of each entry of x, of each entry of b - A x, and of the objective."""

    variables: Array
    rows: Array
    objective: float

    def scale_program(self, program: ConeProgram) -> ConeProgram:
        """The program in these units. It is for solvers only, so rounding errors are ignored."""
        A = program.A.copy()
        A.data = A.data / self.rows.repeat(np.diff(A.indptr)) * self.variables[A.indices]
        return ConeProgram.from_exact_data(
            program.curvature * self.variables**2 / self.objective,
            program.q * self.variables / self.objective,
            program.offset / self.objective,
            A,
            program.b / self.rows,
            program.cones,
        )


def label_cones(cones: Cones) -> Array:
    """For each row, the index of its cone; each zero or nonnegative row is a cone of its own."""
    blocks = cones.get_blocks()
    sizes = [1] * blocks.nonnegative.stop + list(cones.second_order)
    sizes += [
        block.stop - block.start
        for block in (*blocks.semidefinite, *blocks.exponential, *blocks.power)
    ]
    return np.repeat(np.arange(len(sizes)), sizes)


def compute_cone_maxima(values: Array, labels: Array) -> Array:
    """For each row, the largest of the nonnegative `values` in its cone."""
    maxima = np.zeros(len(labels))
    np.maximum.at(maxima, labels, values)
    return maxima[labels]


def propagate_scales(program: ConeProgram, known_scales: Array, objective_scale: float) -> Scales:
    """Scales for all variables and rows, from the variables with a positive `known_scales`.

    A row is as large as its largest term, and all rows of a cone are alike. A variable of unknown
    scale can balance any row that it occurs in, but cannot cost more than the whole objective.
    """
    A, labels = program.A, label_cones(program.cones)
    magnitudes, row_indices = np.abs(A.data), np.arange(len(labels)).repeat(np.diff(A.indptr))
    with np.errstate(divide="ignore"):
        limits = np.minimum(
            objective_scale / np.abs(program.q), np.sqrt(objective_scale / program.curvature)
        )

    def compute_row_scales(variable_scales: Array) -> Array:
        rows = np.abs(program.b)
        np.maximum.at(rows, row_indices, magnitudes * variable_scales[A.indices])
        return compute_cone_maxima(rows, labels)

    scales = known_scales.copy()
    for _ in range(MAX_PROPAGATION_STEPS):
        balancing = np.zeros(len(scales))
        np.maximum.at(balancing, A.indices, compute_row_scales(scales)[row_indices] / magnitudes)
        is_new = (scales == 0) & (balancing > 0)
        if not is_new.any():
            break
        scales[is_new] = np.minimum(balancing, limits)[is_new]
    scales = np.where(scales > 0, scales, np.where(np.isfinite(limits), limits, 1.0))
    rows = compute_row_scales(scales)
    return Scales(scales, np.where(rows > 0, rows, 1.0), objective_scale)
