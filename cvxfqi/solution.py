"""An answer together with its certificate."""

import html
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate import Certificate, Dual
from cvxfqi.penalties.builtin import is_builtin
from cvxfqi.problem.regression import Regression


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Coefficients with objective - optimum <= gap.

    `coef` is (d,) for one task and (d, T) otherwise, and `intercept` a number or (T,); 0 if the
    problem has none. `backend` is the requested backend, `solver` the one that ran, and
    `wrappers` the steps around that solver.
    """

    coef: Array
    intercept: Array | float
    certificate: Certificate
    backend: str
    solver: str
    wrappers: tuple[str, ...]
    problem: Regression

    @property
    def objective(self) -> float:
        """The loss plus lam * penalty at `coef` and `intercept`."""
        return self.certificate.objective

    @property
    def lower_bound(self) -> float:
        """No feasible point has a lower objective."""
        return self.certificate.lower_bound

    @property
    def gap(self) -> float:
        """objective - lower_bound, in the objective's units."""
        return self.certificate.gap

    @property
    def proved(self) -> bool:
        """False if the gap is a numerical estimate, in which case `reason` says why."""
        return self.certificate.proved

    @property
    def reason(self) -> str:
        """Why the gap is not proved; empty if it is."""
        return self.certificate.reason

    @property
    def dual(self) -> Dual | None:
        """The dual point behind the lower bound; `certify` takes it to judge other points."""
        return self.certificate.dual

    @cached_property
    def auxiliary(self) -> dict[str, Array]:
        """By `name=`, the values of the penalty's own CVXPY variables at `coef`."""
        from cvxfqi.penalties.numerical import compute_auxiliary_values

        penalties = [term for _, term in self.problem.penalty_terms if not is_builtin(term)]
        return compute_auxiliary_values(penalties, self.coef.reshape(self.problem.shape))

    def _build_summary(self) -> dict[str, str]:
        W = self.coef.reshape(self.problem.shape)
        steps = [self.solver] * (self.solver != self.backend) + list(self.wrappers)
        summary = {
            "objective": f"{self.objective:.12g}",
            "gap": f"{self.gap:.2g} ({'proved' if self.proved else 'an estimate'})",
            "backend": self.backend + (f" ({', '.join(steps)})" if steps else ""),
            "features used": f"{np.count_nonzero(W.any(axis=1))} of {len(W)}",
        }
        if not self.proved:
            summary["not proved"] = self.reason
        if self.problem.family == "trace_norm":
            summary["rank"] = str(np.linalg.matrix_rank(W))
        return summary

    def __repr__(self) -> str:
        return "\n".join(f"{name:<15}{text}" for name, text in self._build_summary().items())

    def _repr_html_(self) -> str:
        cells = ((name, html.escape(text)) for name, text in self._build_summary().items())
        return f"<table>{''.join(f'<tr><th>{a}</th><td>{b}</td></tr>' for a, b in cells)}</table>"
