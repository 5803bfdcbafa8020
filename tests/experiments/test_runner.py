import time

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cvxfqi.errors import InputError
from cvxfqi.experiments.runner import run_jobs

JOBS = [{"seed": seed} for seed in range(5)]
EXPECTED = [np.random.default_rng(seed).normal(size=3).tolist() for seed in range(5)]


def make_draw_function(calls, stop_at=None):
    def draw(seed):
        if seed == stop_at:
            raise KeyboardInterrupt
        calls.append(seed)
        return np.random.default_rng(seed).normal(size=3)

    return draw


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_results_keep_the_order_of_the_jobs(n_jobs):
    assert run_jobs(make_draw_function([]), JOBS, n_jobs=n_jobs) == EXPECTED


def test_interrupted_run_resumes(tmp_path):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        run_jobs(make_draw_function(calls, stop_at=3), JOBS, tmp_path)
    assert run_jobs(make_draw_function(calls), JOBS, tmp_path) == EXPECTED
    assert calls == [0, 1, 2, 3, 4]


def test_checkpoint_is_specific_to_its_function(tmp_path):
    run_jobs(make_draw_function([]), JOBS, tmp_path)
    assert run_jobs(lambda seed: seed, JOBS, tmp_path) == [0, 1, 2, 3, 4]


def test_corrupt_checkpoint_error_names_the_file(tmp_path):
    run_jobs(make_draw_function([]), JOBS[:1], tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_text("{")
    with pytest.raises(InputError, match=file.name):
        run_jobs(make_draw_function([]), JOBS, tmp_path)


def test_jobs_run_on_dask_workers(tmp_path):
    distributed = pytest.importorskip("distributed")

    def draw_on_a_worker(seed):
        distributed.get_worker()  # raises anywhere else
        return np.random.default_rng(seed).normal(size=3)

    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**cluster), joblib.parallel_config(backend="dask"):
        assert run_jobs(draw_on_a_worker, JOBS, tmp_path) == EXPECTED


def test_jobs_in_threads_restore_the_thread_limits():
    def sleep(seed):
        time.sleep(0.02 * (seed + 1))  # the job that starts first ends first

    with threadpool_limits(2), joblib.parallel_config(backend="threading"):
        expected = threadpool_info()
        run_jobs(sleep, JOBS[:2], n_jobs=2)
        assert threadpool_info() == expected
