"""adelie as an external solver: python adelie_command.py tight|default PROBLEM ANSWER

adelie needs NumPy < 2, so this runs in an environment of its own and does not import cvxfqi.
It minimises ||y - X w||^2 / (2 N) + lam * sum_g penalty_g ||w_g||, over all N rows.
"""

import sys

import adelie
import numpy as np


def read_problem(path):
    with open(path) as file:
        tokens = iter(file.read().split()[2:])
    blocks = {}
    for name in tokens:
        rows, columns = int(next(tokens)), int(next(tokens))
        values = [float(next(tokens)) for _ in range(rows * columns)]
        blocks.setdefault(name, []).append(np.reshape(values, (rows, columns)))
    return blocks


def main(settings, problem, answer):
    blocks = read_problem(problem)
    designs, y = blocks["X"], np.concatenate(blocks["y"])[:, 0]
    d, T = designs[0].shape[1], len(designs)
    # One stacked task, in which the T copies of each feature are adjacent and form a group.
    X = np.vstack([np.kron(design, np.eye(T)[t]) for t, design in enumerate(designs)])
    tight = {"tol": 1e-16, "newton_tol": 1e-14, "max_iters": 10**7} if settings == "tight" else {}
    state = adelie.grpnet(
        np.asfortranarray(X),
        adelie.glm.gaussian(y),
        groups=np.arange(0, d * T, T),
        penalty=np.ones(d),
        lmda_path=blocks["lam"][0][0] / (2 * len(y)),
        intercept=False,
        early_exit=False,
        progress_bar=False,
        **tight,
    )
    np.savetxt(answer, state.betas[-1].toarray().reshape(d, T), fmt="%.17g")


if __name__ == "__main__":
    main(*sys.argv[1:])
