"""The objects that answer requests in the worker processes."""

import contextlib
import importlib
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from validation.speed.peers import PEERS
from validation.speed.worker import get_cpu_time, measure_cpu_time, measure_min_time

MAX_REPEATED_SECONDS = 3.0  # a longer run is not repeated without tracemalloc's overhead


class PeerService:
    def __init__(self):
        self.solvers, self.compiled_signatures = {}, set()

    def load_job(self, name, job):
        """Import, convert the data and compile, none of which is timed."""
        peer = PEERS[name]
        importlib.import_module(peer.module)
        self.solvers[name] = peer.prepare(job)
        kinds = job.penalty, job.loss, job.is_shared, job.shape[1] > 1, type(job.designs[0])
        if peer.module == "skglm" and (name, kinds) not in self.compiled_signatures:
            self.solvers[name](peer.settings[0])
            self.compiled_signatures.add((name, kinds))

    def solve_job(self, name, setting):
        """Return the seconds and the coefficients of one run."""
        start_time = get_cpu_time()
        coefs = self.solvers[name](setting)
        return get_cpu_time() - start_time, coefs

    def time_job(self, name, setting, budget_seconds):
        return measure_min_time(partial(self.solvers[name], setting), budget_seconds)


class OurService:
    def __init__(self):
        from cvxfqi.backends.native.compiled import disable_interpreter
        from validation.speed import ours

        self.ours, self.context = ours, contextlib.ExitStack()
        self.context.enter_context(disable_interpreter())

    def load_workload(self, workload, directory):
        self.job, self.references = workload.make_job(), None
        if self.job.mode == "cli":
            self.job = replace(self.job, csv_path=str(Path(directory) / "data.csv"))
            header = ",".join([*(f"x{j}" for j in range(self.job.shape[0])), "y"])
            table = np.column_stack([self.job.designs[0], self.job.targets[0][0]])
            np.savetxt(self.job.csv_path, table, "%.17g", ",", header=header, comments="")
        return self.job

    def compute_references(self):
        self.references = self.ours.compute_references(self.job)

    def check_accuracy(self, coefs):
        return self.ours.are_accurate(coefs, self.references)

    def time_job(self, budget_seconds):
        return measure_min_time(partial(self.ours.run_job, self.job), budget_seconds)

    def load_limit(self, name):
        from validation.speed.limits import LIMITS

        self.job = self.references = self.case = None  # frees the previous case's arrays
        self.case = LIMITS[name]()

    def measure_limit(self):
        tracemalloc.start()
        try:
            seconds = measure_cpu_time(self.case.run)
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        if seconds < MAX_REPEATED_SECONDS:
            seconds = measure_cpu_time(self.case.run)
        sizes = {"input_bytes": self.case.input_bytes, "gram_bytes": self.case.gram_bytes}
        return {"seconds": seconds, "peak_bytes": peak_bytes, **sizes}
