"""A workload's data as plain arrays, which every solver's process can read."""

from dataclasses import dataclass, field, replace

import numpy as np

L1_RATIO = 0.5  # of the elastic net and of the sparse group lasso
HUBER_DELTA = 1.0
QUANTILE = 0.7
GROUP_SIZE = 5  # of the groups of features within one task
GROUP_STRIDE = 3  # between the first features of overlapping groups
BOX_LIMIT = 0.3


@dataclass(frozen=True)
class Job:
    """minimise the summed loss + lam * penalty, once for each step of `targets` and `lams`."""

    mode: str  # "solve", "path", "fqi", "cross-validation", "estimator" or "cli"
    penalty: str  # a key of ours.PENALTIES, or of the literature's if `is_expression`
    loss: str
    designs: list  # one per task
    targets: list  # targets[step][task]
    lams: np.ndarray
    is_shared: bool = False  # whether all tasks have the same design
    is_expression: bool = False
    backend: str = "auto"
    group_size: int = 1
    folds: np.ndarray | None = None  # each row's fold number
    options: dict = field(default_factory=dict)  # arguments of the penalty
    csv_path: str = ""

    @property
    def shape(self):
        """The shape of W."""
        return self.designs[0].shape[1], len(self.designs)

    @property
    def is_path(self):
        return self.lams[0] != self.lams[-1]

    @property
    def l1_ratio(self):
        return {"elastic net": L1_RATIO, "ridge": 0.0}.get(self.penalty, 1.0)

    @property
    def is_nonnegative(self):
        return self.penalty.startswith("non-negative")

    def compute_alphas(self, row_count):
        """The lams for the mean loss, which is halved for the squared and Huber losses."""
        return self.lams / (row_count * (2 if self.loss in ("squared", "huber") else 1))

    def select_training_rows(self, fold):
        """The path without the rows of `fold`. A summed loss shrinks with them, and so does lam."""
        rows = np.flatnonzero(self.folds != fold)
        if self.is_shared:
            designs = [self.designs[0][rows]] * len(self.designs)
        else:
            designs = [X[rows] for X in self.designs]
        targets = [[y[rows] for y in self.targets[0]]] * len(self.lams)
        lams = self.lams * len(rows) / len(self.folds)
        return replace(self, mode="path", designs=designs, targets=targets, lams=lams, folds=None)


def make_overlapping_groups(feature_count):
    """Windows of GROUP_SIZE features, one per row, which wrap around at the last feature."""
    starts = np.arange(0, feature_count, GROUP_STRIDE)
    return (starts[:, None] + np.arange(GROUP_SIZE)) % feature_count


def make_sorted_l1_weights(feature_count):
    """The Benjamini-Hochberg sequence at a false discovery rate of 0.1, starting at 1."""
    from scipy.special import ndtri

    weights = ndtri(1 - 0.05 * np.arange(1, feature_count + 1) / feature_count)
    return weights / weights[0]
