"""Running an experiment's independent jobs: in parallel, with progress, and resumable."""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from cvxfqi.arrays import validate_n_jobs
from cvxfqi.backends.native.compiled import disable_interpreter
from cvxfqi.errors import InputError
from cvxfqi.files import write_atomically
from cvxfqi.progress import show_progress

CHECKPOINT_VERSION = 1
# A job changes settings of its whole process, so jobs in threads of one process run one at a time.
_job_lock = threading.RLock()


def run_jobs(
    function: Callable[..., object],
    jobs: Sequence[Mapping[str, object]],
    checkpoint: str | Path | None = None,
    *,
    n_jobs: int | None = None,
    progress: bool = True,
) -> list[Any]:
    """`[function(**job) for job in jobs]`, through whichever joblib backend is active.

    Jobs and results are JSON values; NumPy arrays come back as lists. A job must carry its seed
    and everything else that its result depends on. Each finished job is stored in the
    directory `checkpoint` and is not run again by this version of the package.
    """
    validate_n_jobs(n_jobs)
    name = f"{function.__module__}.{function.__qualname__}"
    header = {"version": CHECKPOINT_VERSION, "cvxfqi": version("cvxfqi"), "function": name}
    keys = [_to_json(header | {"job": dict(job)}) for job in jobs]
    results = {}
    if checkpoint is not None:
        Path(checkpoint).mkdir(parents=True, exist_ok=True)
        files = {key: _get_checkpoint_path(checkpoint, key) for key in keys}
        results = {key: _read_checkpoint(file) for key, file in files.items() if file.exists()}
    pending = {key: job for key, job in zip(keys, jobs, strict=True) if key not in results}
    finished = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)(
        delayed(_run_job)(function, key, job) for key, job in pending.items()
    )
    description = function.__name__.strip("_").replace("_", " ")
    for key, text in show_progress(finished, description, len(pending)) if progress else finished:
        results[key] = json.loads(text)
        if checkpoint is not None:
            with write_atomically(files[key]) as temporary:
                temporary.write_text(_to_json(json.loads(key) | {"result": results[key]}))
    return [results[key] for key in keys]


def _run_job(
    function: Callable[..., object], key: str, job: Mapping[str, object]
) -> tuple[str, str]:
    # The number of BLAS threads changes the rounding, and joblib picks it from n_jobs.
    with _job_lock, threadpool_limits(1), disable_interpreter():
        return key, _to_json(function(**job))


def _to_json(value: object) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def _get_checkpoint_path(checkpoint: str | Path, key: str) -> Path:
    return Path(checkpoint, hashlib.sha256(key.encode()).hexdigest()[:20] + ".json")


def _read_checkpoint(file: Path) -> Any:
    try:
        return json.loads(file.read_text())["result"]
    except ValueError, KeyError, TypeError:
        raise InputError(f"{file} is not a finished job; delete it to run the job again") from None
