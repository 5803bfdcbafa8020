"""Plots of a path, a cross-validation and a solution. Each draws on `ax` and returns it."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from cvxfqi.arrays import Array
from cvxfqi.selection import CrossValidation, Path
from cvxfqi.solution import Solution

_MAX_LABELLED_CURVES = 10  # the length of Matplotlib's colour cycle
_MAX_TICK_LABELS = 40  # more would overlap


def path(path: Path, ax: Axes | None = None, features: Sequence[str] | None = None) -> Axes:
    """Each coefficient against lam; with several tasks, the norm of each feature's row of W."""
    ax = _get_or_create_axes(ax)
    is_multi_task = path.coefs.ndim == 3
    curves = np.linalg.norm(path.coefs, axis=2) if is_multi_task else path.coefs
    peaks = np.abs(curves).max(axis=0)
    order = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    labelled, unlabelled = order[:_MAX_LABELLED_CURVES], order[_MAX_LABELLED_CURVES:]
    if len(unlabelled):
        ax.plot(path.lams, curves[:, unlabelled], color="0.8", linewidth=0.7)
    if len(labelled):
        names = _get_feature_names(path.solutions[0], features)
        lines = ax.plot(path.lams, curves[:, labelled])
        labels = [_format_label(names[j]) for j in labelled]
        ax.legend(lines, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    _format_lam_axis(ax, path.lams)
    ax.set(ylabel="norm over tasks" if is_multi_task else "coefficient", title="Path")
    return ax


def cross_validation(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """The held-out error against lam, with one standard error to either side."""
    ax = _get_or_create_axes(ax)
    mean, error = result.mean_error, result.standard_error
    ax.fill_between(result.lams, mean - error, mean + error, alpha=0.25, linewidth=0)
    ax.plot(result.lams, mean, marker=".")
    ax.axvline(result.lam, color="C3", label=f"best: {result.lam:.3g}")
    ax.axvline(result.lam_1se, color="C3", ls=":", label=f"within one s.e.: {result.lam_1se:.3g}")
    ax.legend(fontsize="small")
    _format_lam_axis(ax, result.lams)
    ax.set(ylabel=f"held-out {result.error_name}", title="Cross-validation")
    return ax


def sparsity(
    solution: Solution,
    ax: Axes | None = None,
    features: Sequence[str] | None = None,
    tasks: Sequence[str] | None = None,
) -> Axes:
    """W as an image with exact zeros in white; for one task, a bar and a value per coefficient.

    Of more than 40 features, only the nonzero are drawn.
    """
    ax = _get_or_create_axes(ax)
    W = solution.coef.reshape(solution.problem.shape)
    selected = np.flatnonzero(W.any(axis=1))
    rows = selected if len(W) > _MAX_TICK_LABELS and len(selected) else np.arange(len(W))
    if W.shape[1] == 1:
        _draw_bars(ax, W[rows, 0])
    else:
        _draw_image(ax, W[rows], tasks)
    names = _get_feature_names(solution, features)
    _set_tick_labels(ax.yaxis, [names[j] for j in rows.tolist()])
    ax.set(ylabel="feature", title=f"{len(selected)} of {len(W)} features chosen")
    return ax


def spectrum(solution: Solution, ax: Axes | None = None) -> Axes:
    """The singular values of W."""
    ax = _get_or_create_axes(ax)
    W = solution.coef.reshape(solution.problem.shape)
    values = np.linalg.svd(W, compute_uv=False)
    ax.stem(np.arange(1, len(values) + 1), values, basefmt=" ")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="index", ylabel="singular value", title=f"Rank {np.linalg.matrix_rank(W)}")
    return ax


def _draw_bars(ax: Axes, w: Array) -> None:
    bars = ax.barh(np.arange(len(w)), w)
    if len(w) <= _MAX_TICK_LABELS:  # The labels distinguish a small coefficient from an exact 0.
        ax.bar_label(bars, [f"{value + 0:.3g}" for value in w], padding=3, fontsize="x-small")
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)  # for the labels
    ax.set(xlabel="coefficient", ylim=(len(w) - 0.5, -0.5))


def _draw_image(ax: Axes, W: Array, tasks: Sequence[str] | None) -> None:
    limit = np.abs(W).max() or 1.0
    nonzeros = np.ma.masked_equal(W, 0)
    image = ax.imshow(
        nonzeros, "coolwarm", aspect="auto", interpolation="none", clim=(-limit, limit)
    )
    ax.figure.colorbar(image, ax=ax, label="coefficient (white: exactly 0)")
    _set_tick_labels(ax.xaxis, tasks or range(W.shape[1]), rotation=90 if tasks else 0)
    ax.set_xlabel("task")


def _get_or_create_axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(layout="constrained")[1]


def _format_lam_axis(ax: Axes, lams: Array) -> None:
    if lams.all() or not lams.any():
        ax.set_xscale("log" if lams.all() else "linear")
    else:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min())
    ax.set_xlabel("lam")


def _get_feature_names(solution: Solution, features: Sequence[str] | None) -> Sequence[object]:
    names = solution.problem.tasks.feature_names if features is None else features
    return range(solution.problem.shape[0]) if names is None else names


def _set_tick_labels(axis: Axis, names: Sequence[object], rotation: int = 0) -> None:
    ticks = range(0, len(names), -(-len(names) // _MAX_TICK_LABELS))
    labels = [_format_label(names[i]) for i in ticks]
    axis.set_ticks(ticks, labels, fontsize="x-small", rotation=rotation)


def _format_label(name: object) -> str:
    """Return `name` truncated, and escaped so that Matplotlib does not parse it as TeX."""
    return f"{name!s:.30}".replace("$", r"\$")
