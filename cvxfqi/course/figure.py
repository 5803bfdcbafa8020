"""The convergence plot of a grade."""

import io

import numpy as np
from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A figure that a notebook shows as a cell's value, whether or not pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def plot_convergence(curve: dict[str, list[float]], title: str) -> NotebookFigure:
    """Plot each later entry of `curve` against its first, on logarithmic axes."""
    figure = NotebookFigure(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    (_, steps), *curves = curve.items()
    for index, (label, values) in enumerate(curves):
        ax.loglog(steps, np.ma.masked_invalid(values), "--" if index else "o-", label=label)
    ax.set(xlabel="steps k", ylabel="objective - reference optimum")
    ax.set_title(title, parse_math=False)
    ax.legend()
    return figure
