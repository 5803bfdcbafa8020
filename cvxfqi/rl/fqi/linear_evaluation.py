"""Least-squares fitted Q-evaluation of one policy on one task's transitions.

A choice is a state together with the policy's action there. Row i of X has the features of
transition i in the block of its action, and row i of N those of the choice that follows it. The
iteration w <- (X'X)^+ X'(r + gamma N w) is linear in r, so the value of the start states is
`visits . r`, where the adjoint iteration gives `visits`. With indicator features, `visits[i]` is
the policy's expected discounted number of visits to the pair of transition i, over its samples.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cvxfqi.arrays import Array
from cvxfqi.rl.fqi.transitions import Matrix

MAX_ITERATIONS = 50_000  # enough for a horizon of about 1,500 steps
RELATIVE_TOLERANCE = 1e-13
DIVERGENCE_FACTOR = 1e10  # a change this many times the first one is a divergence
RANK_THRESHOLD = 1e-10  # a relative eigenvalue of X'X below this counts as 0
ROUNDING_SLACK = 1e-6  # in comparisons of a leverage or a probability with 1
RESIDUAL_THRESHOLD = 1e-9  # a Bellman residual below this, relative to the targets, is rounding
LEVERAGE_BATCH_SIZE = 10_000  # rows, to bound the memory


class DivergenceError(ArithmeticError):
    """The iteration of fitted Q-evaluation has no limit on this data."""


@dataclass(frozen=True)
class TaskEvaluation:
    """The value of a policy is `value + sum(errors)`, for independent errors of mean 0.

    `error_terms` holds an estimate of each error, or is None if the data cannot estimate them.
    """

    value: float
    error_terms: Array | None
    uncovered_probability: float  # discounted, of reaching an uncovered choice
    choice_count: float  # discounted and expected, up to and including the first uncovered choice


def evaluate_task(
    features: Matrix,
    actions: Array,
    rewards: Array,
    nonterminal: Array,
    gamma: float,
    rng: np.random.Generator,
) -> TaskEvaluation:
    """Evaluate a policy from n transitions.

    The rows of `features`, and the action indices `actions`, are those of the n transitions, then
    of the choices after the `nonterminal` transitions, then of the choices at the start states.
    A choice is covered if its leverage is at most 1: its fitted value is then at least as precise
    as one sample. An uncovered choice is given the value of the start states.
    """
    n, next_count = len(rewards), np.count_nonzero(nonterminal)
    rows = _expand_by_action(_normalise_features(features), actions)
    X, choices = rows[:n], rows[n:]
    gram_inverse, leverages = _invert_gram(X, rows)
    covered = leverages[n:] <= 1 + ROUNDING_SLACK
    # Row i selects the choice that follows transition i, or nothing after a terminal step.
    successors = sparse.eye_array(n, format="csc")[:, nonterminal].tocsr()

    def build_next_rows() -> sparse.csr_array:
        return gamma * successors @ (choices[:next_count] * covered[:next_count, None]).tocsr()

    if gamma == 1:
        # Where the logged transitions form a closed cycle, they do not show how an episode ends.
        propagate = X.T @ build_next_rows()
        survival = _iterate(lambda w: gram_inverse @ (propagate @ w), gram_inverse @ X.sum(axis=0))
        covered &= choices @ survival < 1 - ROUNDING_SLACK
    N = build_next_rows()
    propagate, start_covered = X.T @ N, covered[next_count:]
    start = start_covered @ choices[next_count:] / len(start_covered)
    adjoint = propagate.T.tocsr()
    visits = X @ _iterate(lambda u: gram_inverse @ (start + adjoint @ u), np.zeros(len(start)))
    reaches_uncovered = gamma * (successors @ ~covered[:next_count])
    probability = float(np.clip(1 - start_covered.mean() + visits @ reaches_uncovered, 0, 1))
    choice_count = max(visits.sum() + probability, 1.0)
    if probability > 1 - ROUNDING_SLACK:
        return TaskEvaluation(np.nan, None, 1.0, choice_count)

    # This solves value = visits . rewards + probability * value.
    visits /= 1 - probability
    value = float(visits @ rewards)
    constant_targets = rewards + value * reaches_uncovered
    moment = X.T @ constant_targets
    w = _iterate(lambda w: gram_inverse @ (moment + propagate @ w), np.zeros(len(start)))
    targets = constant_targets + N @ w
    residuals = targets - X @ w
    residuals[np.abs(residuals) <= RESIDUAL_THRESHOLD * np.abs(targets).max()] = 0
    error_terms = _estimate_error_terms(visits, residuals, leverages[:n], rng)
    return TaskEvaluation(value, error_terms, probability, choice_count)


def _estimate_error_terms(
    visits: Array, residuals: Array, leverages: Array, rng: np.random.Generator
) -> Array | None:
    """visits * noise for each transition, where noise = residual / sqrt(1 - leverage).

    A transition of leverage 1 is fitted exactly, so its noise is drawn from that of the others.
    """
    is_exact_fit = leverages > 1 - ROUNDING_SLACK
    if is_exact_fit.all():
        return None
    noise = residuals / np.sqrt(np.where(is_exact_fit, 1, 1 - leverages))
    noise[is_exact_fit] = rng.choice(noise[~is_exact_fit], np.count_nonzero(is_exact_fit))
    terms = visits * noise
    return terms[terms != 0]


def _iterate(update: Callable[[Array], Array], w: Array) -> Array:
    """The limit of w <- update(w), or DivergenceError."""
    first_change, scale = None, np.abs(w).max()
    for _ in range(MAX_ITERATIONS):
        previous, w = w, update(w)
        change, scale = np.abs(w - previous).max(), max(scale, np.abs(w).max())
        if change <= RELATIVE_TOLERANCE * scale:
            return w
        first_change = first_change or change
        if change > DIVERGENCE_FACTOR * first_change:
            break
    raise DivergenceError


def _normalise_features(features: Matrix) -> sparse.csr_array:
    """A basis of the features and the constant, with entries of at most 1 and sparse indicators."""
    if isinstance(features, np.ndarray):
        features = sparse.csr_array(features - features.min(axis=0))
    scales = abs(features).max(axis=0).toarray()
    features = features @ sparse.diags_array(1 / np.where(scales > 0, scales, 1))
    # This column adds the constant to the span, and is 0 if the features are one-hot.
    sums = features.sum(axis=1)
    remainder = 1 - sums / (np.abs(sums).max() or 1)
    remainder[np.abs(remainder) < RANK_THRESHOLD] = 0
    return sparse.hstack([features, sparse.csr_array(remainder[:, None])], format="csr")


def _expand_by_action(features: sparse.csr_array, actions: Array) -> sparse.csr_array:
    """Each row of `features`, moved to the block of columns of its action."""
    m, d = features.shape
    indices = features.indices + d * np.repeat(actions, np.diff(features.indptr))
    shape = m, d * (actions.max() + 1)
    return sparse.csr_array((features.data, indices, features.indptr), shape=shape)


def _invert_gram(X: sparse.csr_array, rows: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """(X'X)^+, and the leverage x'(X'X)^+ x of each of `rows`: huge outside the row space of X."""
    gram = (X.T @ X).tocsr()
    _, labels = connected_components(gram, directed=False)
    sizes = np.bincount(labels)
    # Indicator features give blocks of size 1, which need no decomposition.
    blocks = [np.flatnonzero(labels == label) for label in np.flatnonzero(sizes > 1)]
    singles = np.flatnonzero(sizes[labels] == 1)
    spectra = [np.linalg.eigh(gram[block][:, block].toarray()) for block in blocks]
    eigenvalues = np.concatenate([gram.diagonal()[singles], *(s.eigenvalues for s in spectra)])
    vectors = [sparse.eye_array(len(singles)), *(s.eigenvectors for s in spectra)]
    basis = sparse.block_diag(vectors, format="csr")[np.argsort(np.concatenate([singles, *blocks]))]
    threshold = RANK_THRESHOLD * eigenvalues.max()
    reciprocals = 1 / np.maximum(eigenvalues, threshold)
    leverages = [
        (rows[start : start + LEVERAGE_BATCH_SIZE] @ basis).power(2) @ reciprocals
        for start in range(0, rows.shape[0], LEVERAGE_BATCH_SIZE)
    ]
    inverse = basis @ sparse.diags_array(reciprocals * (eigenvalues > threshold)) @ basis.T
    return inverse.tocsr(), np.concatenate(leverages)
