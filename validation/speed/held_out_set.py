"""The workloads that are reported. Do not profile or tune on them: that would bias the report."""

from validation.speed.tuning_set import CrossValidation, Estimator, Expression, Path
from validation.speed.workloads import FqiRun, Workload

WORKLOADS = {
    "lasso": [
        Workload("lasso", 150, 7000, 0.04, correlation=0.5),
        Workload("lasso", 9000, 250, 0.02, correlation=0.7),
        Workload("lasso", 1200, 2200, 0.07),
        Workload("lasso", 4000, 12000, 0.04, density=0.004),
    ],
    "non-negative lasso": [
        Workload("non-negative lasso", 260, 4200, 0.03, correlation=0.5),
        Workload("non-negative lasso", 6500, 240, 0.04),
        Workload("non-negative lasso", 1300, 2100, 0.06, correlation=0.7),
    ],
    "elastic net": [
        Workload("elastic net", 170, 6000, 0.06, correlation=0.5),
        Workload("elastic net", 4200, 380, 0.03, correlation=0.7),
        Workload("elastic net", 1100, 2800, 0.08),
    ],
    "ridge": [
        Workload("ridge", 280, 4000, 0.02, correlation=0.5),
        Workload("ridge", 6500, 240, 0.003, correlation=0.7),
        Workload("ridge", 1200, 1800, 0.005),
    ],
    "non-negative least squares": [
        Workload("non-negative", 4000, 360, correlation=0.7),
        Workload("non-negative", 95, 3000, correlation=0.5),
        Workload("non-negative", 900, 650),
    ],
    "box": [
        Workload("box", 4000, 360, correlation=0.7),
        Workload("box", 900, 650),
        Workload("box", 1500, 90, correlation=0.5),
    ],
    "sparse group": [
        Workload("sparse group", 260, 4200, 0.07, correlation=0.5),
        Workload("sparse group", 6500, 240, 0.03, correlation=0.7),
        Workload("sparse group", 1100, 1800, 0.08),
    ],
    "sorted l1": [
        Workload("sorted l1", 260, 4200, 0.07, correlation=0.5),
        Workload("sorted l1", 6500, 240, 0.03, correlation=0.7),
        Workload("sorted l1", 1100, 1800, 0.08),
    ],
    "fused": [
        Workload("fused", 160, 2600, 0.07, correlation=0.5),
        Workload("fused", 6500, 240, 0.03, correlation=0.7),
        Workload("fused", 800, 1200, 0.04),
    ],
    "row max and overlapping groups": [
        Workload("row max", 140, 800, 0.07, tasks=6, shared=True, correlation=0.5),
        Workload("row max", 1500, 150, 0.03, tasks=12, shared=True),
        Workload("overlapping groups", 160, 1800, 0.15, correlation=0.5),
        Workload("overlapping groups", 2500, 240, 0.04),
    ],
    "logistic": [
        Workload("lasso", 6500, 240, 0.03, correlation=0.7, loss="logistic"),
        Workload("elastic net", 260, 4200, 0.15, correlation=0.5, loss="logistic"),
        Workload("group lasso", 700, 1500, 0.15, correlation=0.5, loss="logistic"),
        Workload("lasso", 1100, 1800, 0.08, loss="logistic"),
    ],
    "Poisson": [
        Workload("lasso", 260, 4200, 0.15, correlation=0.5, loss="poisson"),
        Workload("elastic net", 6500, 240, 0.03, correlation=0.7, loss="poisson"),
        Workload("group lasso", 700, 1500, 0.15, loss="poisson"),
    ],
    "Huber": [
        Workload("lasso", 6500, 240, 0.03, correlation=0.7, loss="huber"),
        Workload("elastic net", 260, 4200, 0.25, correlation=0.5, loss="huber"),
        Workload("group lasso", 700, 1500, 0.15, loss="huber"),
    ],
    "quantile": [
        Workload("lasso", 1400, 35, 0.03, correlation=0.5, loss="quantile"),
        Workload("lasso", 80, 800, 0.4, loss="quantile"),
        Workload("lasso", 350, 150, 0.15, correlation=0.7, loss="quantile"),
    ],
    "group lasso": [
        Workload("group lasso", 45, 1500, 0.06, tasks=14),
        Workload("group lasso", 260, 1600, 0.05, tasks=7, shared=True, correlation=0.5),
        Workload("group lasso", 700, 140, 0.02, tasks=6, correlation=0.7),
        Workload("group lasso", 350, 3000, 0.07, correlation=0.5),
    ],
    "bounded": [
        Workload("bounded", 400, 80, 0.6, bound_rows=30000),
        Workload("bounded", 45, 70, 0.5, bound_rows=4000),
        Workload("bounded", 150, 15, 0.4, bound_rows=1000),
        Workload("bounded", 1500, 160, 0.7, bound_rows=6000),
    ],
    "trace norm": [
        Workload("trace norm", 45, 1500, 0.06, tasks=8, correlation=0.5),
        Workload("trace norm", 220, 65, 0.04, tasks=35, correlation=0.7),
        Workload("trace norm", 130, 320, 0.08, tasks=20, shared=True),
    ],
    "large expression, equal to a built-in": [
        Expression("elastic net", 120, 2200, 0.07, correlation=0.5),
        Expression("l1/l-infinity", 60, 350, 0.3, tasks=6),
        Expression("group lasso", 250, 180, 0.15, tasks=12, shared=True),
    ],
    "large expression, other": [
        Expression("robust feature learning", 50, 340, 0.25, tasks=6),
        Expression("GraphNet", 240, 170, 0.05, tasks=12, shared=True, correlation=0.5),
        Expression("Huber", 110, 2100, 0.1),
        Expression("total variation", 200, 140, 0.05, tasks=15, shared=True),
    ],
    "tiny expression, equal to a built-in": [
        Expression("fused lasso", 50, 14, 0.07),
        Expression("sparse group lasso", 25, 9, 0.15, tasks=4),
        Expression("trace norm", 35, 8, 0.15, tasks=3, shared=True),
    ],
    "tiny expression, other": [
        Expression("reverse Huber", 50, 14, 0.07),
        Expression("exclusive lasso", 25, 9, 0.05, tasks=4),
        Expression("k-support norm", 35, 12, 0.1),
    ],
    "cross-validated expression, equal to a built-in": [
        CrossValidation("elastic net", 120, 50, lam_count=12, expression=True),
        CrossValidation("l1/l-infinity", 50, 24, tasks=4, lam_count=12, expression=True),
    ],
    "cross-validated expression, other": [
        CrossValidation("GraphNet", 120, 50, lam_count=12, expression=True),
        CrossValidation("robust feature learning", 50, 16, tasks=4, lam_count=12, expression=True),
    ],
    "path": [
        Path("lasso", 180, 3500, correlation=0.5),
        Path("elastic net", 4500, 260, correlation=0.7),
        Path("group lasso", 45, 1200, tasks=7),
        Path("lasso", 450, 700, loss="logistic", ratio=0.04, correlation=0.5),
    ],
    "cross-validation": [
        CrossValidation("lasso", 140, 2200, correlation=0.5),
        CrossValidation("elastic net", 4000, 260, correlation=0.7),
        CrossValidation("lasso", 450, 600),
        CrossValidation("group lasso", 110, 400, tasks=4, shared=True, correlation=0.5),
    ],
    "FQI run, wide or multi-task": [
        FqiRun("lasso", "chain walk", 1536, 7, 1.0),
        FqiRun("group lasso", "chain walk", 1536, 7, 1.0),
        FqiRun("group lasso", "full blackjack", 2500, 6, 30),
        FqiRun("trace norm", "chain walk", 768, 7, 1.0),
    ],
    "FQI run, one tall task": [FqiRun("lasso", "full blackjack", 8000, 1, 7)],
    "conic backends": [
        Workload("lasso", 70, 2400, correlation=0.5, backend="scs"),
        Workload("lasso", 2400, 120, 0.05, backend="clarabel"),
        Workload("group lasso", 40, 700, tasks=5, backend="clarabel"),
        Workload("bounded", 150, 30, 0.6, bound_rows=8000, backend="ecos"),
    ],
    "estimators": [
        Estimator("elastic net", 260, 4200, 0.07, correlation=0.5),
        Estimator("lasso", 6500, 240, 0.03, correlation=0.7),
        Estimator("group lasso", 200, 1200, 0.07, tasks=6, shared=True),
        Estimator("lasso", 1400, 350, 0.04, loss="logistic"),
    ],
    "command line": [
        Workload("lasso", 300, 15, 0.05, mode="cli"),
        Workload("lasso", 5000, 120, 0.03, mode="cli"),
    ],
}
