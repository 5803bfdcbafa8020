"""13. One step of fitted Q-iteration.

Q(s, a) is the discounted reward to expect after taking action a in state s. Fitted Q-iteration
models it as phi(s, a) . w, and improves w by one regression after another. From n transitions
(s_i, a_i, r_i, s'_i) and the current w, it builds the targets

    y_i = r_i + gamma * (the largest phi(s'_i, a) . w over all actions a)

except that y_i = r_i where the episode ended, since nothing follows. The next w minimises the lasso
objective ||y - X w||^2 + lam * ||w||_1, in which row i of X is phi(s_i, a_i).

    X              (n, d)
    rewards        (n,)
    next_features  (n, A, d)     next_features[i, a] is phi(s'_i, a), for each of A actions
    terminated     (n,)          True where the episode ended
    w              (d,)          the current weights

Task: return the next w. Solve the lasso by `fq.solve(fq.lasso(X, y, lam)).coef`, or with your own
solver: `from ex07_coordinate_descent import coordinate_descent`.

    cvxfqi grade ex13_fqi_step.py             grades your answer
    cvxfqi grade ex13_fqi_step.py --hint 1    gives a hint; there are three
"""

import numpy as np

import cvxfqi as fq


def fqi_step(X, rewards, next_features, terminated, w, gamma, lam):
    """Return the next w, of shape (d,)."""
    raise NotImplementedError


# ==== Grading. Write your answer above this line. The hints are below it. ====
import numpy as np

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding


def check_regression_targets(fqi_step, rng):
    for n, d in [(2, 1), (4, 2), (8, 3), (30, 6), (60, 10)]:
        X, next_features = rng.normal(size=(n, d)).round(1), rng.normal(size=(n, 3, d)).round(1)
        X[:d] += 3 * np.eye(d)
        rewards, w = rng.integers(1, 5, n).astype(float), rng.choice([-2.0, -1.0, 1.0, 2.0], d)
        next_features[1] = -np.sign(w) * (1 + np.abs(next_features[1]))  # Every Q is negative.
        terminated, gamma, lam = np.arange(n) % 3 == 0, rng.choice([0.5, 0.7, 0.9]), 0.5
        arguments = {"X": X, "rewards": rewards, "next_features": next_features}
        arguments |= {"terminated": terminated, "w": w, "gamma": gamma, "lam": lam}
        answer = fqi_step(
            *(value.copy() if np.ndim(value) else value for value in arguments.values())
        )
        if isinstance(answer, fq.Solution):
            return Finding(False, "It returns a Solution, not an array. The weights are its .coef.")

        Q = np.sort(next_features @ w)
        future = gamma * ~terminated * Q[:, -1]
        verdict = fq.judge(fq.lasso(X, rewards + future, lam), answer, tol=1e-4)
        if verdict.passed:
            continue
        mistakes = {
            "It adds future value where the episode has ended.": gamma * Q[:, -1],
            "It adds future value only where the episode has ended.": gamma * terminated * Q[:, -1],
            "It leaves out gamma.": future / gamma,
            "It averages over the next actions instead of taking the best.": (
                gamma * ~terminated * Q.mean(axis=1)
            ),
            "It takes 0 where every action has a negative value.": np.maximum(future, 0),
            "It fits the rewards alone.": 0,
        }
        lines = [f"That is not the lasso's fit to the targets: {verdict.message}."]
        for text, mistaken_future in mistakes.items():
            if fq.judge(fq.lasso(X, rewards + mistaken_future, lam), answer, tol=1e-8).passed:
                lines.append(f"The answer fits other targets. {text}")
        lines += [f"    {name} = {np.asarray(value).tolist()}" for name, value in arguments.items()]
        return Finding(False, "\n".join([*lines, f"    targets: {(rewards + future).round(6)}"]))
    return Finding(True, "Each step is the lasso's fit to the right targets.")


EXERCISE = Exercise(
    "fqi_step",
    check_regression_targets,
    hints=[
        "next_features @ w has shape (n, A): the value of each action in each next state.",
        "Take the maximum along axis 1, and replace it by 0 where `terminated` is True.",
        "y = rewards + gamma * np.where(terminated, 0, best). Then solve the lasso on X and y.",
    ],
)
