"""Solvers with one realistic fault each. Importing the modules registers them in FAULTY."""

from tests.verify.solvers.faults import (
    active_set,
    bound,
    convergence,
    data,
    degenerate_input,
    intercept,
    lam_scale,
    libraries,
    options,
    penalty,
    state,
    threshold,
)
from tests.verify.solvers.registry import FAULTY

__all__ = [
    "FAULTY",
    "active_set",
    "bound",
    "convergence",
    "data",
    "degenerate_input",
    "intercept",
    "lam_scale",
    "libraries",
    "options",
    "penalty",
    "state",
    "threshold",
]
