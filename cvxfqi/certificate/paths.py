"""Certificates for many points of a path from one product with X and one with X'.

The points become the tasks of one problem that repeats the designs. Only the cheapest dual point is
tried, so a wide gap here says nothing about a point.
"""

import math
from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate.assessment import collect_parts, is_listed
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.proposal import compute_dual_vector, make_proposal
from cvxfqi.certificate.result import Certificate, Parts
from cvxfqi.certificate.small_tasks import check_small_tasks
from cvxfqi.certificate.subgradients import sweep_gradient
from cvxfqi.certificate.translation import (
    TRANSLATORS,
    translate_loss,
    translate_samples,
)
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.problem.regression import Regression
from cvxfqi.proof import losses, verifier
from cvxfqi.proof.batch import BatchTerm
from cvxfqi.proof.constraints import Box
from cvxfqi.proof.norms import Term
from cvxfqi.proof.samples import Precision

MAX_BATCH_SIZE = 32  # a matrix product gains little from more columns
MAX_BATCH_ENTRIES = 2**16  # per temporary array, so that it stays in the cache
MAX_MEMORY_FRACTION = 1 / 16  # of the designs, which a temporary array may have in any case


def choose_batch_size(problem: Regression) -> int:
    """Return how many points of this problem's path to certify at once; 1 if it cannot be done."""
    if not (problem.terms and is_listed(problem)) or type(problem.loss_function) is QuantileLoss:
        return 1
    if any(isinstance(penalty, FunctionalBound | FusedLasso) for _, penalty in problem.terms):
        return 1  # their dual points need equalities
    input_size = sum(design.X.size for design in problem.loss.distinct_designs)
    entry_count = max(MAX_BATCH_ENTRIES, int(input_size * MAX_MEMORY_FRACTION))
    point_size = max(len(problem.loss.target), math.prod(problem.shape))
    return max(1, min(MAX_BATCH_SIZE, entry_count // point_size))


@np.errstate(all="ignore")
def certify_batch(
    problems: Sequence[Regression],
    workspace: Workspace,
    points: Sequence[Array],
    intercepts: Sequence[Array],
    tol: float,
) -> list[Certificate]:
    """Certify points[k] for problems[k]. The problems differ only in lam, which is positive."""
    first, count = problems[0], len(problems)
    pairs = zip(problems, points, strict=True)
    translated = [[TRANSLATORS[type(p)](lam, p, W) for lam, p in each.terms] for each, W in pairs]
    terms = [_join_terms(each, first.shape) for each in zip(*translated, strict=True)]
    samples, y = translate_samples(first, workspace, count), np.concatenate(first.tasks.y * count)
    statement = verifier.Problem(samples, translate_loss(first, y), terms)
    W, b = np.concatenate([point.T for point in points]).T, np.concatenate(intercepts)
    evaluation = verifier.evaluate_point(statement, W, b, Precision.COARSE)
    vector = compute_dual_vector(first.loss_function, y, statement, evaluation)
    proposal = make_proposal(samples, Precision.COARSE, vector)
    if isinstance(statement.loss, losses.ElementwiseLoss):
        proposal = proposal.enter_domain(statement.loss, {}, tol)
    multipliers, owner = _split_gradients(problems, points, proposal.gradient.interval.center)
    dual = verifier.DualPoint(proposal.gradient, multipliers, owner, {})
    bounds = verifier.bound_optimum(statement, evaluation, dual).values
    numbers = np.array([*collect_parts(first, evaluation, None)[:4], bounds]).reshape(5, count, -1)
    certificates = []
    for k, theta in enumerate(proposal.to_dual().theta.reshape(count, -1)):
        parts = Parts._make([*numbers[:, k], first.loss.sample_counts])
        certificate = Certificate.from_parts(parts, tol, Dual(theta))
        if certificate.within(tol):
            certificate = check_small_tasks(problems[k], points[k], theta, certificate)
        certificates.append(certificate)
    return certificates


def _join_terms(terms: Sequence[Term], shape: tuple[int, int]) -> Term:
    """Return one term for all points, given its version for each point's lam."""
    if isinstance(box := terms[0], Box):  # lam does not change it
        sides = (np.broadcast_to(side, shape) for side in (box.lower, box.upper))
        return Box(*(np.tile(side.T, (len(terms), 1)).T for side in sides))
    return BatchTerm(terms)


def _split_gradients(
    problems: Sequence[Regression], points: Sequence[Array], G: Array
) -> tuple[list[Array | None], int]:
    """Return each term's slope at all points, and the index of the term that takes the rest."""
    if len(problems[0].terms) == 1:
        return [None], 0
    splits = list(map(sweep_gradient, problems, points, np.hsplit(G, len(points)), strict=True))
    by_term = zip(*(duals for duals, _ in splits), strict=True)
    return [np.vstack([dual.gradient.T for dual in duals]).T for duals in by_term], splits[0][1]
