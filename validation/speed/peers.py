"""The table of peers, and the arrangement of a job's data in the layout that each prefers.

Nothing here imports cvxfqi, because adelie needs an environment of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from validation.speed import library_calls as calls
from validation.speed import scripts
from validation.speed.job import make_overlapping_groups
from validation.speed.library_calls import to_column_major, to_dense

TOLERANCES = [10.0 ** (-k / 2) for k in range(2, 33)]
ITERATION_COUNTS = [round(10 * 1.5**k) for k in range(22)]
EXACT = [None]
INTERIOR_POINT_TOLERANCES = [1e-6, 1e-7, 1e-8, 1e-10]
SCS_TOLERANCES = [1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9]

L1_PENALTIES = ("lasso", "elastic net", "non-negative lasso")
GROUP_PENALTIES = ("group lasso", "overlapping groups")
GLM_LOSSES = ("squared", "logistic", "poisson")
MAX_DENSE_SIZE = 10**7  # entries of a dense copy of X, or of its Gram matrix
MAX_QP_FEATURE_COUNT = 1500  # for peers that factorize a d x d matrix


@dataclass(frozen=True)
class Peer:
    module: str  # imported before timing; peers of one package share a process
    run: Callable
    settings: Sequence  # from loose to tight
    supports: Callable  # of a job
    layout: Callable | None = None  # converts one design; None if `run` takes the whole job

    def prepare(self, job):
        """Return solve(setting), which is timed and returns the coefficients of each step."""
        if job.mode == "cross-validation":
            return partial(self._cross_validate, job)
        if self.layout is None:
            return partial(self.run, job)
        job, parts, assemble = split_job(job)
        parts = [(self.layout(X), ys) for X, ys in parts]

        def solve(setting):
            answers = [self.run(job, X, ys, setting) for X, ys in parts]
            return [assemble(step) for step in zip(*answers, strict=True)]

        return solve

    def _cross_validate(self, job, setting):
        """What LassoCV does: a path for each fold, its held-out errors, and a final fit."""
        coefs, errors = [], np.zeros(len(job.lams))
        for fold in np.unique(job.folds):
            path = self.prepare(job.select_training_rows(fold))(setting)
            W, rows = np.reshape(path, (len(path), *job.shape)), np.flatnonzero(job.folds == fold)
            for t, (X, y) in enumerate(zip(job.designs, job.targets[0], strict=True)):
                p, y = X[rows] @ W[:, :, t].T, y[rows, None]
                losses = np.logaddexp(0, p) - y * p if job.loss == "logistic" else (p - y) ** 2
                errors += losses.sum(axis=0)
            coefs += path
        best_lams = job.lams[[errors.argmin()]]
        self.prepare(replace(job, mode="solve", targets=job.targets[:1], lams=best_lams))(setting)
        return coefs


def split_job(job):
    """Return the job in terms of single designs, each (X, ys), and a function to assemble W."""
    d, task_count = job.shape
    targets = [[np.array(y[t]) for y in job.targets] for t in range(task_count)]
    if job.penalty == "overlapping groups":  # a group lasso on repeated columns
        columns = make_overlapping_groups(d).ravel()
        parts = [(job.designs[0][:, columns], targets[0])]
        return job, parts, lambda coefs: np.bincount(columns, coefs[0].ravel(), d)
    if task_count == 1 or job.penalty in L1_PENALTIES:
        return job, list(zip(job.designs, targets, strict=True)), np.column_stack
    if job.is_shared:
        ys = [np.asfortranarray(np.column_stack(y)) for y in job.targets]
        return job, [(job.designs[0], ys)], np.column_stack
    # A sparse block design, in which each feature's columns in all the tasks form a group.
    blocks = sp.block_diag([sp.csc_matrix(X) for X in job.designs], format="csc")
    X = blocks[:, np.arange(d * task_count).reshape(task_count, d).T.ravel()]
    ys = [np.concatenate(y) for y in job.targets]
    return replace(job, group_size=task_count), [(X, ys)], np.column_stack


def select_jobs(penalties, losses=("squared",), condition=lambda job: True):
    """A test for the jobs that a library's solver takes."""

    def supports(job):
        is_for_libraries = job.mode not in ("estimator", "cli") and not is_for_cvxpy(job)
        return (
            is_for_libraries and job.penalty in penalties and job.loss in losses and condition(job)
        )

    return supports


def is_for_cvxpy(job):
    return job.is_expression or job.backend != "auto"


def is_dense(job):
    return not sp.issparse(job.designs[0])


def fits_densely(job):
    return np.prod(job.designs[0].shape) <= MAX_DENSE_SIZE


def is_tall(job):
    n, d = job.designs[0].shape
    return d <= n and d * d <= MAX_DENSE_SIZE


def has_few_features(job):
    return fits_densely(job) and job.shape[0] <= MAX_QP_FEATURE_COUNT


def is_block_sequence(job):
    """On block designs, celer and skglm are many times slower than adelie, and would time out."""
    has_block_design = job.penalty == "group lasso" and job.shape[1] > 1 and not job.is_shared
    return has_block_design and len(job.lams) > 1


def make_cvxpy_peer(solver, settings):
    def supports(job):
        return solver != "ECOS" if job.is_expression else job.backend == solver.lower()

    return Peer("cvxpy", partial(scripts.run_cvxpy, solver), settings, supports)


def make_estimator_peer(module, condition):
    def supports(job):
        return job.mode == "estimator" and condition(job)

    return Peer(module, partial(scripts.run_estimator, module), TOLERANCES, supports)


def make_library_peer(module, run, settings, layout, *job_filter):
    return Peer(module, run, settings, select_jobs(*job_filter), layout)


SKLEARN, SQUARED, BOXES = "sklearn.linear_model", ["squared"], ("non-negative", "box")
# fmt: off
# name: module, call, settings, layout; then the penalties, losses and other jobs that it takes
LIBRARY_PEERS = {
    "scikit-learn": (SKLEARN, calls.run_sklearn_descent, TOLERANCES, to_column_major, L1_PENALTIES),
    "scikit-learn Gram": (SKLEARN, calls.run_sklearn_gram, TOLERANCES, to_column_major,
        L1_PENALTIES, SQUARED, is_tall),
    "scikit-learn LARS": (SKLEARN, calls.run_sklearn_lars, EXACT, to_dense,
        ["lasso"], SQUARED, fits_densely),
    "scikit-learn multi-task": (SKLEARN, calls.run_sklearn_multitask, TOLERANCES, to_dense,
        ["group lasso"], SQUARED, lambda job: job.is_shared),
    "scikit-learn Cholesky": (SKLEARN, calls.run_sklearn_ridge, EXACT, to_column_major,
        ["ridge"], SQUARED, is_dense),
    "scikit-learn CG": (SKLEARN, calls.run_sklearn_ridge, TOLERANCES, to_column_major, ["ridge"]),
    "scikit-learn liblinear": (SKLEARN, calls.run_sklearn_liblinear, TOLERANCES, lambda X: X,
        ["lasso"], ["logistic"], lambda job: not job.is_path),
    "scikit-learn HiGHS": (SKLEARN, calls.run_sklearn_quantile, ["highs"], to_column_major,
        ["lasso"], ["quantile"]),
    "scikit-learn HiGHS IPM": (SKLEARN, calls.run_sklearn_quantile, ["highs-ipm"], to_column_major,
        ["lasso"], ["quantile"]),
    "SPAMS LARS": ("spams", calls.run_spams_lars, EXACT, to_dense,
        [*L1_PENALTIES, "non-negative"], SQUARED, fits_densely),
    "SPAMS FISTA": ("spams", calls.run_spams_fista, ITERATION_COUNTS, to_column_major,
        calls.SPAMS_PENALTIES),
    "celer": ("celer", calls.run_celer, TOLERANCES, to_column_major,
        L1_PENALTIES + GROUP_PENALTIES, SQUARED, lambda job: not is_block_sequence(job)),
    "celer logistic": ("celer", calls.run_celer, TOLERANCES, to_column_major,
        ["lasso"], ["logistic"]),
    "skglm": ("skglm", calls.run_skglm, TOLERANCES, to_column_major,
        [*L1_PENALTIES, *GROUP_PENALTIES, "sparse group"], [*GLM_LOSSES, "huber"],
        lambda job: (job.loss != "huber" or job.group_size == 1) and not is_block_sequence(job)),
    "adelie": ("adelie", calls.run_adelie, TOLERANCES, to_column_major,
        ["lasso", "elastic net", *GROUP_PENALTIES], GLM_LOSSES),
    "glum": ("glum", calls.run_glum, TOLERANCES, to_column_major,
        ["lasso", "elastic net"], GLM_LOSSES, lambda job: is_tall(job) and job.mode == "solve"),
    "sortedl1": ("sortedl1", calls.run_sortedl1, TOLERANCES, to_column_major, ["sorted l1"]),
    "SciPy NNLS": ("scipy.optimize", calls.run_scipy_nnls, EXACT, np.ascontiguousarray,
        ["non-negative"], SQUARED, is_dense),
    "SciPy L-BFGS-B": ("scipy.optimize", calls.run_scipy_lbfgsb, TOLERANCES[::2], to_column_major,
        BOXES),
    "DAQP": ("daqp", calls.run_daqp, TOLERANCES[4::2], to_dense,
        [*BOXES, "bounded"], SQUARED, has_few_features),
}
# fmt: on
PEERS = {name: make_library_peer(*row) for name, row in LIBRARY_PEERS.items()} | {
    "FISTA": Peer("numpy", scripts.run_fista, TOLERANCES, select_jobs(["trace norm"])),
    "FISTA Huber": Peer(
        "numpy", scripts.run_fista, TOLERANCES, select_jobs(["group lasso"], ["huber"])
    ),
    "CVXPY Clarabel": make_cvxpy_peer("CLARABEL", INTERIOR_POINT_TOLERANCES),
    "CVXPY ECOS": make_cvxpy_peer("ECOS", INTERIOR_POINT_TOLERANCES),
    "CVXPY SCS": make_cvxpy_peer("SCS", SCS_TOLERANCES),
    "scikit-learn estimator": make_estimator_peer(SKLEARN, lambda job: job.loss == "squared"),
    "celer estimator": make_estimator_peer(  # its MultiTaskLasso fails on scikit-learn 1.10
        "celer", lambda job: job.loss == "squared" and not job.is_shared
    ),
    "skglm estimator": make_estimator_peer("skglm", lambda job: True),
    "scikit-learn script": Peer(
        "numpy", scripts.run_lasso_script, [1e-6, 1e-8], lambda job: job.mode == "cli"
    ),
}
