"""The penalties of several problems side by side, so that one evaluation covers them all."""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxfqi.proof.constraints import Box, FunctionalBound
from cvxfqi.proof.norms import Coefficients, Minorant, Term, TotalVariation
from cvxfqi.proof.rounding import Interval

# The verifier has checks of its own for these, which it would not apply inside a BatchTerm.
UNSUPPORTED_TERMS = (Box, FunctionalBound, TotalVariation)


class BatchTerm(Term):
    """sum_k terms[k](W_k), where W_k is the k-th of equally wide blocks of the columns of W."""

    is_separable = False

    def __init__(self, terms: Sequence[Term]) -> None:
        if any(isinstance(term, UNSUPPORTED_TERMS) for term in terms):
            raise ValueError("terms must not include a constraint or a total variation")
        self.terms = terms

    def count_parts(self, task_count: int) -> int:
        return task_count if all(term.is_separable for term in self.terms) else len(self.terms)

    def _split_point(self, point: Coefficients) -> Iterator[tuple[Term, slice, Coefficients]]:
        size = point.W.shape[1] // len(self.terms)
        for k, term in enumerate(self.terms):
            block = slice(k * size, (k + 1) * size)
            yield term, block, Coefficients(point.W[:, block], point.support, point.precision)

    def enclose_value(self, point: Coefficients) -> Interval:
        values = [term.enclose_value(part) for term, _, part in self._split_point(point)]
        return Interval(*(np.array(each).ravel() for each in zip(*values, strict=True)))

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        center = slope.center
        radius = slope.radius + np.zeros((1, center.shape[1]))
        limits, values = np.zeros((2, center.shape[1]))
        for term, block, part in self._split_point(point):
            part_slope = Interval(center[:, block], radius[:, block])
            limits[block], values[block] = term.bound_minorant(part_slope, part)
        return Minorant(limits, values)
