"""Small multi-task data for each loss."""

import numpy as np

import cvxfqi as fq

LOSSES = {
    "logistic": fq.LogisticLoss(),
    "poisson": fq.PoissonLoss(),
    "huber": fq.HuberLoss(0.5),
    "quantile": fq.QuantileLoss(0.3),
}


def draw_data(loss_name, sample_counts=(40, 31), feature_count=6, seed=0):
    """Gaussian designs, and targets from the loss's model with three relevant features."""
    rng = np.random.default_rng(seed)
    X, y = [rng.normal(size=(count, feature_count)) for count in sample_counts], []
    shared = np.array([0.9, -0.7, 0.5])
    for design in X:
        signal = design[:, :3] @ (shared + 0.2 * rng.normal(size=3)) + 0.3
        if loss_name == "logistic":
            y.append(1.0 * (signal + rng.logistic(size=len(signal)) > 0))
        elif loss_name == "poisson":
            y.append(1.0 * rng.poisson(np.exp(signal)))
        else:
            y.append(signal + rng.standard_t(3, len(signal)))
    return X, y
