import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cvxfqi as fq

rng = np.random.default_rng(3)
X = pd.DataFrame(rng.normal(size=(30, 4)), columns=["$\\oops{$", "_b", "c", "d"])
Y = X.to_numpy()[:, :2] @ np.outer([3, 2], [1, -1, 2]) + 0.1 * rng.normal(size=(30, 3))


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_path_labels_the_largest_curves(ax):
    path = fq.path(fq.group_lasso(X, Y, 1.0), [300.0, 100.0, 0.0])
    fq.plots.path(path, ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.linalg.norm(path.coefs[:, 0], axis=1))
    assert [text.get_text() for text in ax.get_legend().texts][:2] == [r"\$\oops{\$", "_b"]


def test_cross_validation_plot_marks_the_best_lam(ax):
    result = fq.cross_validate(fq.lasso(X, Y[:, 0], 1.0), n_lams=6)
    curve, best, _ = fq.plots.cross_validation(result, ax).lines
    assert best.get_xdata()[0] == curve.get_xdata()[np.argmin(curve.get_ydata())]


def test_zeros_are_masked(ax):
    image = fq.plots.sparsity(fq.solve(fq.group_lasso(X, Y, 30.0)), ax).images[0]
    assert image.get_array().mask.all(axis=1).tolist() == [False, False, True, True]


def test_spectrum_title_has_the_rank(ax):
    assert fq.plots.spectrum(fq.solve(fq.trace_norm(X, Y, 30.0)), ax).get_title() == "Rank 1"


def test_one_task_is_drawn_as_labelled_bars(ax):
    solution = fq.solve(fq.lasso(np.eye(3), [3.0, 0.5, -1.002], lam=2.0))
    fq.plots.sparsity(solution, ax)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [2, 0, -0.002])
    assert [text.get_text() for text in ax.texts] == ["2", "0", "-0.002"]


def test_cross_validation_plot_names_a_custom_loss_after_its_function(ax):
    def absolute_loss(prediction, target):
        return cp.abs(prediction - target)

    problem = fq.lasso(X, Y[:, 0], 1.0, loss=fq.Loss.from_cvxpy(absolute_loss))
    result = fq.cross_validate(problem, [1.0], folds=2)
    assert fq.plots.cross_validation(result, ax).get_ylabel() == "held-out mean absolute loss"
