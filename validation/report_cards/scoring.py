"""Run the checker on solvers whose faults are known, and print one JSON record per check.

python -m validation.report_cards.scoring {faulty,correct,development} [NAME ...]

`summary.py` turns the records into tables.
"""

import argparse
import functools
import json
import time

import cvxfqi as fq
from tests.verify.solvers import correct, faults

from .held_out_solvers import CORRECT, FAULTY

SEED_COUNT = 10


class TimedSolver:
    """A solver that accumulates its own CPU time in `seconds`."""

    def __init__(self, solver):
        functools.update_wrapper(self, solver)
        self.solver, self.seconds = solver, 0.0

    def __call__(self, *args, **keywords):
        start_time = time.process_time()
        try:
            return self.solver(*args, **keywords)
        finally:
            self.seconds += time.process_time() - start_time


def record_check(name, solver, family, **options):
    """Run `fq.check`, print its record, and return its report.

    An estimator is passed as it is, so its time counts as the checker's.
    """
    timed_solver, start_time = TimedSolver(solver), time.process_time()
    report = fq.check(timed_solver if callable(solver) else solver, family, **options)
    record = {
        "name": name,
        "level": options.get("level", "quick"),
        "seed": options.get("rng", 0),
        "loss": type(options.get("loss", fq.SquaredLoss())).__name__,
        "status": report.status,
        "case_count": report.coverage.case_count,
        "skipped_cases": report.coverage.skipped_cases,
        "rejected_cases": [verdict.name for verdict in report.verdicts if not verdict.passed],
        "diagnoses": [
            {"kind": diagnosis.kind, "confirmed": diagnosis.confirmed, "message": diagnosis.message}
            for diagnosis in report.diagnoses
        ],
        "checker_seconds": round(time.process_time() - start_time - timed_solver.seconds, 2),
        "solver_seconds": round(timed_solver.seconds, 2),
        "text": str(report),
    }
    print(json.dumps(record), flush=True)
    return report


def score_faulty(entries):
    """Check each solver at the quick level, and at the thorough level unless that fails it."""
    for entry in entries:
        for level in ("quick", "thorough"):
            options = entry.options | {"level": level}
            if record_check(entry.name, entry.solver, entry.family, **options).failures:
                break


def score_correct(entries):
    """Check each solver at the quick level with each seed, in seed-major order."""
    for seed in range(SEED_COUNT):
        for entry in entries:
            options = entry.options | {"rng": seed, "explain": False}
            record_check(entry.name, entry.solver, entry.family, **options)


def score_development(names):
    """Print each development solver's expected cause, and the causes that the checker confirms."""
    for name, entry in (faults.FAULTY | correct.CORRECT).items():
        if not names or name in names:
            report = fq.check(entry.solver, entry.family, **entry.claims)
            kinds = [diagnosis.kind for diagnosis in report.diagnoses if diagnosis.confirmed]
            record = {"name": name, "status": report.status, "expected": entry.kind, "kinds": kinds}
            print(json.dumps(record), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=["faulty", "correct", "development"])
    parser.add_argument("names", nargs="*", help="the solvers to check; by default, all")
    options = parser.parse_args()
    if options.corpus == "development":
        score_development(options.names)
        return
    score, entries = (
        (score_faulty, FAULTY) if options.corpus == "faulty" else (score_correct, CORRECT)
    )
    score([entry for entry in entries if not options.names or entry.name in options.names])


if __name__ == "__main__":
    main()
