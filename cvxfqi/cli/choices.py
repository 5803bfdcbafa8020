"""The names that --penalty and --loss take. --help shows them without loading the solvers."""

PENALTY_CHOICES = (
    "lasso, group-lasso, trace-norm, ridge, elastic-net[:L1_RATIO], sparse-group-lasso[:L1_RATIO], "
    "overlapping-group-lasso, row-max, fused-lasso, sorted-l1:FIRST,LAST, non-negative, "
    "box:LOWER,UPPER or your own MODULE:NAME"
)
LOSS_CHOICES = (
    "squared, logistic, poisson, huber[:DELTA], quantile[:QUANTILE] or your own MODULE:NAME"
)
