"""A solution with its names, as JSON, .npz or CSV."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.files import write_atomically
from cvxfqi.tables.archives import write_arrays
from cvxfqi.tables.datasets import Dataset
from cvxfqi.tables.writing import write_csv

if TYPE_CHECKING:
    from cvxfqi.solution import Solution

FORMAT = "cvxfqi-solution"
# Version 1 implies the squared loss, so another loss needs a version that old readers can refuse.
SQUARED_LOSS_VERSION, VERSION = 1, 2


def make_solution_record(solution: Solution, data: Dataset) -> dict[str, ArrayLike]:
    """Return the fields of the stored format, as JSON-serialisable values."""
    problem = solution.problem
    return {
        "format": FORMAT,
        "version": SQUARED_LOSS_VERSION if problem.is_least_squares else VERSION,
        "problem": str(problem),
        "loss": repr(problem.loss_function),
        "scale": problem.scale,
        "lam": problem.lam,
        "objective": float(solution.objective),
        "gap": float(solution.gap),
        "proved": bool(solution.proved),
        "backend": solution.backend,
        "notes": data.notes,
        "features": data.features,
        "tasks": data.tasks or [],
        "coef": solution.coef.tolist(),
        "intercept": np.asarray(solution.intercept).tolist(),
    }


def save_record(path: str, record: dict[str, ArrayLike]) -> None:
    """Write `record` as .npz or .csv if `path` has that suffix, and otherwise as JSON."""
    suffix = Path(path).suffix.lower()
    if suffix == ".npz":
        write_arrays(path, record)
    elif suffix == ".csv":
        names = [*np.ravel(record["features"]).tolist(), "(intercept)"]
        values = np.append(record["coef"], record["intercept"]).reshape(len(names), -1)
        loss = f", {record['loss']!s}" * (record["version"] != SQUARED_LOSS_VERSION)
        header = [
            f"feature ({FORMAT} {record['version']!s}{loss})",
            *(np.ravel(record["tasks"]).tolist() or ["coef"]),
        ]
        write_csv(path, header, ([n, *row] for n, row in zip(names, values.tolist(), strict=True)))
    else:
        with write_atomically(path) as temporary:
            temporary.write_text(json.dumps(record) + "\n", encoding="utf-8")
