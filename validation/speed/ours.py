"""A job as calls of cvxfqi, and the check of a peer's answers against our certified bounds."""

import json
import subprocess
import sys

import numpy as np

import cvxfqi as fq
from validation.speed.job import (
    BOX_LIMIT,
    HUBER_DELTA,
    L1_RATIO,
    QUANTILE,
    make_overlapping_groups,
    make_sorted_l1_weights,
)

TOL = 1e-6
REFERENCE_TOL = 1e-8  # of the bounds that peers are checked against
EXACT_FIT_TOL = 1e-12  # of the loss at 0; an optimum of 0 allows no relative gap


def make_group_labels(job):
    return None if job.group_size == 1 else np.arange(job.shape[0]) // job.group_size


PENALTIES = {
    "lasso": lambda job: fq.L1Norm(),
    "non-negative lasso": lambda job: fq.L1Norm() + fq.NonNegative(),
    "elastic net": lambda job: fq.ElasticNet(L1_RATIO),
    "ridge": lambda job: fq.Ridge(),
    "non-negative": lambda job: fq.NonNegative(),
    "box": lambda job: fq.Box(-BOX_LIMIT, BOX_LIMIT),
    "group lasso": lambda job: fq.GroupNorm(make_group_labels(job)),
    "sparse group": lambda job: fq.SparseGroupNorm(L1_RATIO, make_group_labels(job)),
    "overlapping groups": lambda job: fq.OverlappingGroupNorm(
        make_overlapping_groups(job.shape[0]).tolist()
    ),
    "row max": lambda job: fq.RowMaxNorm(),
    "sorted l1": lambda job: fq.SortedL1Norm(make_sorted_l1_weights(job.shape[0])),
    "fused": lambda job: fq.FusedLasso() + fq.L1Norm(),
    "trace norm": lambda job: fq.TraceNorm(),
    "bounded": lambda job: fq.FunctionalBound(**job.options),
}
LOSSES = {
    "squared": lambda: None,
    "logistic": lambda: fq.LogisticLoss(),
    "poisson": lambda: fq.PoissonLoss(),
    "huber": lambda: fq.HuberLoss(HUBER_DELTA),
    "quantile": lambda: fq.QuantileLoss(QUANTILE),
}


def make_penalty(job):
    if not job.is_expression:
        return PENALTIES[job.penalty](job)
    from tests import literature_penalties

    return fq.Penalty.from_cvxpy(literature_penalties.PENALTIES[job.penalty])


def get_targets(job, step):
    y = job.targets[step]
    return y[0] if len(y) == 1 else np.column_stack(y) if job.is_shared else y


def make_problem(job):
    X = job.designs[0] if job.is_shared or len(job.designs) == 1 else job.designs
    options = {"intercept": job.mode == "estimator", "loss": LOSSES[job.loss]()}
    return fq.Regression(X, get_targets(job, 0), make_penalty(job), job.lams[0], **options)


def run_solve(job, tol):
    return [fq.solve(make_problem(job), job.backend, tol)]


def run_path(job, tol):
    return fq.path(make_problem(job), job.lams, backend=job.backend, tol=tol).solutions


def run_fqi_steps(job, tol):
    prepared = fq.prepare(make_problem(job), job.backend, tol)
    return [prepared.solve(y=get_targets(job, step)) for step in range(len(job.lams))]


def run_cross_validation(job, tol):
    has_one_design = job.is_shared or len(job.designs) == 1
    folds = job.folds if has_one_design else [job.folds] * len(job.designs)
    return fq.cross_validate(make_problem(job), job.lams, folds=folds, backend=job.backend, tol=tol)


def run_estimator(job, tol):
    X = job.designs[0]
    estimator_type = fq.Classifier if job.loss == "logistic" else fq.Regressor
    model = estimator_type(make_penalty(job), job.compute_alphas(X.shape[0])[0], tol=tol)
    return model.fit(X, get_targets(job, 0))


def run_cli(job, tol):
    options = ["--target", "y", "--penalty", "lasso", "--lam", str(job.lams[0]), "--tol", str(tol)]
    command = [sys.executable, "-m", "cvxfqi", "solve", job.csv_path, *options, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


# Each starts from the raw arrays, so validating the input and certifying the answers are timed.
RUNNERS = {
    "solve": run_solve,
    "path": run_path,
    "fqi": run_fqi_steps,
    "cross-validation": run_cross_validation,
    "estimator": run_estimator,
    "cli": run_cli,
}


def run_job(job):
    RUNNERS[job.mode](job, TOL)


def compute_references(job):
    """A (solution, lower bound on the optimum) for each answer that a peer returns."""
    if job.mode == "cross-validation":
        folds = map(job.select_training_rows, np.unique(job.folds))
        return [reference for fold in folds for reference in compute_references(fold)]
    run = RUNNERS[job.mode] if job.mode in ("path", "fqi") else run_solve
    try:
        return [(solution, solution.lower_bound) for solution in run(job, REFERENCE_TOL)]
    except fq.NotCertifiedError:  # a loose bound of ours must not count against a peer
        return [(solution, solution.objective) for solution in run(job, TOL)]


def are_accurate(coefs, references):
    """Whether each answer is feasible, with an objective within TOL of its reference's bound."""
    if len(coefs) != len(references) or not all(np.isfinite(W).all() for W in coefs):
        return False
    # The smallest lam comes last, and is the likeliest to fail.
    for W, (solution, bound) in reversed(list(zip(coefs, references, strict=True))):
        problem, W = solution.problem, W.reshape(solution.problem.shape)
        tolerance = max(TOL * abs(bound), EXACT_FIT_TOL * problem.estimate_loss_scale())
        if not problem.objective(W) <= bound + tolerance:
            return False
        has_constraints = any(penalty.has_constraints for _, penalty in problem.terms)
        if has_constraints and not fq.certify(problem, W, dual=solution.dual).feasible(TOL):
            return False
    return True
