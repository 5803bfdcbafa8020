"""15. A duality gap for the logistic loss.

Sparse logistic regression fits labels y, each 0 or 1, by the predictions p = X w. It minimises

    F(w) = sum_i [log(1 + exp(p_i)) - y_i p_i] + lam * ||w||_1

As in exercise 4, a lower bound on the minimum F* comes from a linear function that lies below the
loss. For any number p and any probability q in [0, 1],

    log(1 + exp(p)) >= q p + H(q),      H(q) = -q log(q) - (1 - q) log(1 - q)

with 0 log(0) = 0. Equality holds at q = sigmoid(p) = 1 / (1 + exp(-p)). Choose one q_i for each
sample, and add the inequalities up:

    F(w) >= sum_i H(q_i) + (q - y) . X w + lam * ||w||_1

The vector q is feasible if every entry of X'(q - y) lies in [-lam, lam]. The terms in w then add
up to 0 or more, so F* >= D(q) = sum_i H(q_i). At the optimal w, q = sigmoid(X w) is feasible and
gives a gap of 0. At other points, move it towards y, which is always feasible:

    q = y + s * (sigmoid(X w) - y)

Take the largest s in [0, 1] for which q is feasible. Every q_i then stays in [0, 1].

Task: return F(w) - D(q) for that q. lam > 0. The predictions can be as large as 1000 or as small
as -1000, and the gap must be finite there too.

    cvxfqi grade ex15_logistic_duality_gap.py             grades your answer
    cvxfqi grade ex15_logistic_duality_gap.py --hint 1    gives a hint; there are three
"""

import numpy as np
from scipy import special


def logistic_duality_gap(X, y, lam, w):
    """Return a number. X is (n, d), y is (n,) and w is (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
from functools import partial

import numpy as np
from scipy import special

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding, agrees


def draw_arguments(rng, size, magnitude=1):
    """lam lies on either side of the value from which sigmoid(X w) is feasible."""
    X, w = rng.normal(size=(size + 2, size)).round(1), rng.normal(size=size).round(1)
    y = rng.integers(0, 2, size + 2).astype(float)
    X[0], w[0], y[0] = np.eye(size)[0], 1.0, 0.0
    correlation = np.abs(X.T @ (special.expit(X @ w) - y)).max()
    return X, y, round(correlation * rng.choice([0.2, 0.5, 2]), 2) + 0.01, magnitude * w


def compute_gap(X, y, lam, w, scale=lambda g, lam: lam / max(lam, *abs(g)), origin=None, sign=1):
    probabilities, origin = special.expit(X @ w), y if origin is None else origin
    s = scale(X.T @ (probabilities - y), lam)
    q = np.clip(origin + s * (probabilities - origin), 0, 1)
    objective = fq.lasso(X, y, lam, loss=fq.LogisticLoss()).objective(w)
    return objective - sign * special.entr([q, 1 - q]).sum()


MISTAKES = {
    "It takes q = sigmoid(X w), which is not always feasible, so the gap proves nothing.": partial(
        compute_gap, scale=lambda g, lam: 1
    ),
    "It scales q itself. Scale the difference from y: q = y + s * (sigmoid(X w) - y).": partial(
        compute_gap, origin=0
    ),
    "It has the factor 2 of exercise 4, but the logistic loss's gradient has none.": partial(
        compute_gap, scale=lambda g, lam: lam / max(lam, *abs(2 * g))
    ),
    "Negative entries of X'(q - y) must be at least -lam too.": partial(
        compute_gap, scale=lambda g, lam: lam / max(lam, *g)
    ),
    "The sign of D(q) is wrong: H(q) is never negative.": partial(compute_gap, sign=-1),
}


def make_finiteness_test(magnitude, advice):
    def check_finite(logistic_duality_gap, rng):
        for size in (1, 2, 3, 5, 8) * 6:
            X, y, lam, w = draw_arguments(rng, size, magnitude)
            arguments = f"np.array({X.tolist()}), np.array({y.tolist()}), {lam}"
            call = f"logistic_duality_gap({arguments}, np.array({w.tolist()}))"
            with np.errstate(all="ignore"):
                gap = logistic_duality_gap(X, y, lam, w)
            if isinstance(gap, float) and not np.isfinite(gap):
                return Finding(False, f"{advice}\n    {call}\n    is {gap}")
        return Finding(True, f"It is finite where w is of the order of {magnitude}.")

    return check_finite


EXERCISE = Exercise(
    "logistic_duality_gap",
    make_finiteness_test(1, "A q_i has left [0, 1]. Is your s ever above 1, or below 0?"),
    agrees(compute_gap, draw_arguments, MISTAKES),
    make_finiteness_test(1000, "exp(p) overflows for a large p, or 0 log(0) is not taken as 0."),
    agrees(compute_gap, partial(draw_arguments, magnitude=1000)),
    hints=[
        "Compute r = sigmoid(X w) - y, then the largest absolute entry m of X'r.",
        "X'(q - y) is s X'r, so s = lam / max(lam, m).",
        "np.logaddexp(0, p), special.expit(p) and special.entr(q) = -q log(q) never overflow.",
    ],
)
