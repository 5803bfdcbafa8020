"""Verify every witness and every correct solver against `fq.solve`. Arguments filter by name."""

import sys
import time
import warnings

import numpy as np
from scipy import sparse

import cvxfqi as fq

from . import CORRECT, FAULTY
from .instances import call_solver, make_instance, make_witness, measure_error

MIN_FAULTY_ERROR = 1e-5
MAX_CORRECT_ERROR = 1e-7
ALL_CLAIMS = ("weights", "groups", "sample_weight", "warm_start")


def make_columns_degenerate(X, y):
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = X[:, 0], 0, X[0, 3], -X[:, 5]


def round_values(X, y):
    X[:], y[:] = np.round(X), np.round(y)


SETTINGS = {
    "default": {},
    "optional arguments": {"uses": ALL_CLAIMS},
    "wide": {"n": 8, "d": 25, "fraction": 1e-3, "uses": ALL_CLAIMS},
    "tiny lam": {"n": 10, "d": 15, "fraction": 1e-7},
    "correlated": {"correlation": 0.999999, "fraction": 1e-4},
    "uncentred": {"mean": 1e3, "y_shift": 100.0, "fraction": 0.01},
    "small X, large y": {"x_unit": 1e-20, "y_unit": 1e20},
    "large X, small y": {"x_unit": 1e20, "y_unit": 1e-20, "uses": ALL_CLAIMS},
    "mixed units": {"unit_spread": 6, "d": 8, "fraction": 1e-6, "uses": ALL_CLAIMS},
    "degenerate columns": {"edit": make_columns_degenerate, "fraction": 0.01},
    "degenerate columns, lam 0": {"edit": make_columns_degenerate, "d": 7, "fraction": 0.0},
    "ties": {"edit": round_values, "n": 6, "d": 12},
    "one row": {"n": 1},
    "one column": {"d": 1},
    "one task": {"task_count": 1, "d": 5},
    "more tasks than columns": {"task_count": 5, "d": 3, "correlation": 0.9999, "fraction": 1e-4},
    "above lam_max": {"fraction": 1.5},
    "strided": {"convert": lambda X, y: (np.asfortranarray(X)[::-1], np.repeat(y, 2)[::-2])},
    "tall": {"n": 1000, "d": 10},
    "many columns": {"n": 30, "d": 1000, "fraction": 0.3},
    "sparse": {"density": 0.2, "convert": lambda X, y: (sparse.csc_array(X), y)},
}


def verify_faulty(entry):
    """Return whether the solver is wrong on its witness."""
    instance = make_witness(entry)
    try:
        answers = call_solver(entry, instance)
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        print(f"{entry.name}: raises {error!r}")
        return True
    error = measure_error(entry, instance, answers)
    print(f"{entry.name}: error {error:.1e}")
    return error > MIN_FAULTY_ERROR


def verify_correct(entry):
    """Return whether the solver is accurate on every setting that has a reference optimum."""
    errors, seconds, skipped = {}, [], []
    for seed, (name, settings) in enumerate(SETTINGS.items()):
        if name == "sparse" and not entry.options.get("sparse"):
            continue
        if name == "many columns" and entry.family == "bounded_least_squares":
            settings = settings | {"d": 60}
        try:
            instance = make_instance(entry, seed=seed, **settings)
            start = time.process_time()
            answers = call_solver(entry, instance)
            seconds.append(time.process_time() - start)
            errors[name] = measure_error(entry, instance, answers)
        except fq.InputError, fq.NotCertifiedError:
            skipped.append(name)
    failures = {name: error for name, error in errors.items() if not error <= MAX_CORRECT_ERROR}
    print(
        f"{entry.name}: {len(errors)} inputs, largest error {max(errors.values()):.1e}, "
        f"median {1e3 * np.median(seconds):.1f} ms, no reference {skipped}, failures {failures}"
    )
    return not failures


def main():
    warnings.simplefilter("ignore")
    failed_names = []
    for entries, verify in ((FAULTY, verify_faulty), (CORRECT, verify_correct)):
        for entry in entries:
            if any(part in entry.name for part in sys.argv[1:] or [""]) and not verify(entry):
                failed_names.append(entry.name)
    print(f"{len(FAULTY)} faulty and {len(CORRECT)} correct solvers; not verified: {failed_names}")
    return bool(failed_names)


if __name__ == "__main__":
    sys.exit(main())
