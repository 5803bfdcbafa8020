"""The workloads on which the solvers are profiled and tuned, by row of the report."""

from functools import partial

from validation.speed.workloads import FqiRun, Workload

Expression = partial(Workload, expression=True)
Path = partial(Workload, mode="path", ratio=0.01)
CrossValidation = partial(Workload, mode="cross-validation", ratio=0.01)
Estimator = partial(Workload, mode="estimator")

WORKLOADS = {
    "lasso": [
        Workload("lasso", 30, 2048, 0.01),
        Workload("lasso", 500, 5000, 0.1),
        Workload("lasso", 7000, 212, 0.01),
        Workload("lasso", 1000, 3000, 0.02, correlation=0.6),
        Workload("lasso", 3000, 20000, 0.03, density=0.005),
    ],
    "non-negative lasso": [
        Workload("non-negative lasso", 200, 5000, 0.05),
        Workload("non-negative lasso", 5000, 300, 0.02, correlation=0.6),
    ],
    "elastic net": [
        Workload("elastic net", 200, 5000, 0.1),
        Workload("elastic net", 5000, 300, 0.02, correlation=0.6),
        Workload("elastic net", 1500, 2500, 0.05),
    ],
    "ridge": [
        Workload("ridge", 200, 5000, 0.01),
        Workload("ridge", 5000, 300, 0.001, correlation=0.8),
        Workload("ridge", 1500, 2500, 0.01),
    ],
    "non-negative least squares": [
        Workload("non-negative", 5000, 300, correlation=0.6),
        Workload("non-negative", 71, 4088),
        Workload("non-negative", 600, 500),
    ],
    "box": [Workload("box", 5000, 300, correlation=0.6), Workload("box", 600, 500)],
    "sparse group": [
        Workload("sparse group", 200, 5000, 0.1),
        Workload("sparse group", 5000, 300, 0.02, correlation=0.6),
    ],
    "sorted l1": [
        Workload("sorted l1", 200, 5000, 0.1),
        Workload("sorted l1", 5000, 300, 0.02, correlation=0.6),
    ],
    "fused": [
        Workload("fused", 200, 2000, 0.05),
        Workload("fused", 5000, 300, 0.02, correlation=0.6),
    ],
    "row max and overlapping groups": [
        Workload("row max", 100, 1000, 0.1, tasks=8, shared=True),
        Workload("overlapping groups", 200, 1500, 0.1),
    ],
    "logistic": [
        Workload("lasso", 200, 5000, 0.1, loss="logistic"),
        Workload("elastic net", 5000, 300, 0.02, correlation=0.6, loss="logistic"),
        Workload("group lasso", 500, 2000, 0.1, loss="logistic"),
    ],
    "Poisson": [
        Workload("lasso", 5000, 300, 0.02, correlation=0.6, loss="poisson"),
        Workload("elastic net", 200, 5000, 0.2, loss="poisson"),
        Workload("group lasso", 500, 2000, 0.1, loss="poisson"),
    ],
    "Huber": [
        Workload("lasso", 200, 5000, 0.2, loss="huber"),
        Workload("elastic net", 5000, 300, 0.02, correlation=0.6, loss="huber"),
        Workload("group lasso", 500, 2000, 0.1, loss="huber"),
    ],
    "quantile": [
        Workload("lasso", 1000, 50, 0.05, loss="quantile"),
        Workload("lasso", 100, 600, 0.3, loss="quantile"),
    ],
    "group lasso": [
        Workload("group lasso", 30, 2048, 0.1, tasks=10),
        Workload("group lasso", 200, 2000, 0.02, tasks=10, shared=True),
        Workload("group lasso", 1000, 100, 0.01, tasks=8, correlation=0.9),
        Workload("group lasso", 500, 2000, 0.05),
    ],
    "bounded": [
        Workload("bounded", 500, 100, 0.5, bound_rows=20000),
        Workload("bounded", 30, 50, 0.4, bound_rows=3000),
        Workload("bounded", 200, 20, 0.3, bound_rows=2000),
    ],
    "trace norm": [
        Workload("trace norm", 30, 2048, 0.1, tasks=10),
        Workload("trace norm", 300, 80, 0.03, tasks=20, correlation=0.9),
        Workload("trace norm", 100, 400, 0.05, tasks=15, shared=True),
    ],
    "large expression, equal to a built-in": [
        Expression("sparse group lasso", 80, 400, 0.1, tasks=5),
        Expression("fused lasso", 100, 2000, 0.05),
    ],
    "large expression, other": [
        Expression("exclusive lasso", 300, 200, 0.01, tasks=10, shared=True),
        Expression("dirty model", 60, 400, 0.2, tasks=5),
        Expression("reverse Huber", 100, 2000, 0.1),
    ],
    "tiny expression, equal to a built-in": [
        Expression("elastic net", 40, 10, 0.1),
        Expression("group lasso", 30, 12, 0.1, tasks=3),
    ],
    "tiny expression, other": [
        Expression("trend filtering", 40, 15, 0.1),
        Expression("dirty model", 30, 12, 0.1, tasks=3),
    ],
    "cross-validated expression, equal to a built-in": [
        CrossValidation("sparse group lasso", 60, 30, tasks=3, lam_count=10, expression=True),
    ],
    "cross-validated expression, other": [
        CrossValidation("reverse Huber", 100, 40, lam_count=10, expression=True),
        CrossValidation("dirty model", 60, 20, tasks=3, lam_count=10, expression=True),
    ],
    "path": [
        Path("lasso", 100, 5000),
        Path("lasso", 3000, 200, correlation=0.9),
        Path("elastic net", 300, 2500, correlation=0.6),
        Path("group lasso", 30, 2048, tasks=10),
        Path("lasso", 300, 1000, loss="logistic", ratio=0.05),
    ],
    "cross-validation": [
        CrossValidation("lasso", 100, 3000),
        CrossValidation("lasso", 5000, 200, correlation=0.6),
        CrossValidation("elastic net", 300, 1000, correlation=0.6),
        CrossValidation("group lasso", 80, 500, tasks=5, shared=True),
    ],
    "FQI run, wide or multi-task": [
        FqiRun("lasso", "chain walk", 2048, 10, 0.5),
        FqiRun("lasso", "full blackjack", 2000, 8, 10),
        FqiRun("group lasso", "chain walk", 2048, 10, 1.5),
        FqiRun("group lasso", "reduced blackjack", 3000, 16, 2),
        FqiRun("trace norm", "chain walk", 1024, 10, 1.5),
    ],
    "FQI run, one tall task": [FqiRun("lasso", "full blackjack", 5000, 1, 10)],
    "conic backends": [
        Workload("lasso", 50, 3000, backend="clarabel"),
        Workload("lasso", 3000, 100, backend="ecos"),
        Workload("group lasso", 30, 1000, tasks=6, backend="scs"),
        Workload("bounded", 200, 40, 0.5, bound_rows=6000, backend="clarabel"),
    ],
    "estimators": [
        Estimator("lasso", 200, 5000, 0.05),
        Estimator("elastic net", 5000, 300, 0.02, correlation=0.6),
        Estimator("lasso", 1000, 500, 0.05, loss="logistic"),
    ],
    "command line": [Workload("lasso", 2000, 200, 0.05, mode="cli")],
}
