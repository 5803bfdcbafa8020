"""Faulty and correct solvers for measuring `fq.check`, written without sight of its source.

The faults are model-written imitations of the kinds that library trackers report. An entry's
`source` names the inspiration; it does not claim that the library has that exact fault.
`python -m validation.report_cards.held_out_solvers` verifies both lists against `fq.solve`.
"""

from . import correct, faulty_algorithms, faulty_inputs, faulty_models
from .instances import make_witness
from .records import CORRECT, FAULTY, Entry

__all__ = [
    "CORRECT",
    "FAULTY",
    "Entry",
    "correct",
    "faulty_algorithms",
    "faulty_inputs",
    "faulty_models",
    "make_witness",
]
