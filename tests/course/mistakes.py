"""Each exercise's most typical mistake: an edit of its solution, and the expected feedback."""

MISTAKES = {
    "ex01": ("cp.sum_squares(y - X @ w)", "cp.sum_squares(y - X @ w) / 2", "[lambda_scale]"),
    "ex02": (
        "np.sign(V) * np.maximum(np.abs(V) - step, 0)",
        "np.maximum(V - step, 0)",
        "one side only",
    ),
    "ex03": ("2 * np.abs", "np.abs", "omits the factor 2"),
    "ex04": ("r * lam / max(lam, 2 * np.abs(X.T @ r).max())", "r", "theta is not feasible"),
    "ex05": ("lam / L", "lam", "step size"),
    "ex06": ("z = w_new +", "w = w_new; z = w_new +", "only the rate 1/k: check the momentum"),
    "ex07": ("lam / (2 * squares[j])", "lam / 2", "[column_norm]"),
    "ex08": ("axis=1", "axis=0", "wrong axis"),
    "ex09": ("np.maximum(s - step, 0)", "s * (s > step)", "is not shrunk"),
    "ex10": (", features(-w.value)", "", "[bound_one_sided]"),
    "ex11": ("y_mean - X_mean @ w", "y_mean", "[intercept_wrong]"),
    "ex12": ("-3 * step, step", "-3, 1", "`step` scales every threshold"),
    "ex13": ("np.where(terminated, 0, best)", "best", "where the episode has ended"),
    "ex14": ("(z - inverse @ (X @ z))", "z", "not in the null space"),
    "ex15": ("y + s * r", "y + r", "not always feasible"),
    "ex16": ("fq.certify_cvxpy(problem).lower_bound", "problem.value", "is no lower bound"),
}
