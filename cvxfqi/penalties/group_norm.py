"""The group lasso's penalty: sum over groups g of weights_g * ||W[g, :]||_F."""

import numbers
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, check_label_order, validate_finite_array
from cvxfqi.data.immutable import copy_with, immutable, set_attributes
from cvxfqi.data.labels import get_labels
from cvxfqi.errors import InputError
from cvxfqi.penalties.protocols import Shape, Step
from cvxfqi.penalties.weighted import RowSeparableNorm

if TYPE_CHECKING:
    import cvxpy as cp

type Groups = Collection[Iterable[int]] | Collection[float | str]


@immutable
class GroupNorm(RowSeparableNorm):
    """sum over groups g of weights_g * ||W[g, :]||_F; each row is a group unless `groups` is given.

    `groups` is a list of lists of row indices that holds every row once, or a label per row.
    `weights` has one entry per group: in the order of the lists, or of the sorted labels.
    """

    formula = "||W||_2,1"
    latex = r"\lVert W \rVert_{2,1}"
    family = "group_lasso"
    cone = "second-order"

    labels: Array | None  # each row's group, numbered from 0

    def __init__(self, groups: Groups | None = None, weights: ArrayLike | None = None) -> None:
        super().__init__(weights)
        if groups is None:
            set_attributes(self, labels=None)
            return
        labels, group_names = _number_groups(groups)
        check_label_order(self.feature_labels, "weights", group_names, "the sorted list of groups")
        set_attributes(self, labels=labels, feature_labels=get_labels(groups, 0))

    @property
    def groups(self) -> list[Array] | None:
        """The rows of each group."""
        if self.labels is None:
            return None
        ends = np.cumsum(np.bincount(self.labels))
        return np.split(np.argsort(self.labels, kind="stable"), ends[:-1])

    def check_shape(self, shape: Shape) -> None:
        if self.labels is None:
            return super().check_shape(shape)
        if len(self.labels) != shape[0]:
            raise InputError(f"groups covers {len(self.labels)} features but X has {shape[0]}")
        count = self.labels.max() + 1
        if self.weights is not None and len(self.weights) != count:
            raise InputError(f"weights has {len(self.weights)} entries for {count} groups")

    def get_solver_options(self) -> dict[str, object]:
        options = super().get_solver_options()
        if self.groups is not None:
            options["groups"] = [rows.tolist() for rows in self.groups]
        return options

    def expression(self, W: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        if self.groups is None:
            return cp.sum(cp.norm(self.build_weighted_expression(W), 2, axis=1))
        # Groups of one size go into one atom, a group per row: CVXPY is slow on many atoms.
        weighted = cp.multiply(self.get_row_weights(W.shape[0])[:, None], W)
        by_size: dict[int, list[Array]] = {}
        for rows in self.groups:
            by_size.setdefault(len(rows), []).append(rows)
        stacks = [
            cp.reshape(weighted[np.concatenate(members)], (len(members), -1), order="C")
            for members in by_size.values()
        ]
        return sum(cp.sum(cp.norm(stack, 2, axis=1)) for stack in stacks)

    def compute_group_norms(self, W: Array) -> Array:
        """||W[g, :]||_F for each group."""
        squares = np.einsum("jt,jt->j", W, W)
        return np.sqrt(squares if self.labels is None else np.bincount(self.labels, squares))

    def value(self, W: Array) -> float:
        return float(self.apply_weights(self.compute_group_norms(W)).sum())

    def prox(self, V: Array, step: Step) -> Array:
        """Each group moves step * weight toward 0 along its own direction, and stops there."""
        norms = self._expand_to_rows(self.compute_group_norms(V))[:, None]
        shrunk = np.maximum(norms - step * self.get_row_weights(len(V))[:, None], 0)
        return V * (shrunk / np.where(norms > 0, norms, 1)) + 0.0

    def dual_norm(self, G: Array) -> float:
        """max over g of ||G[g, :]||_F / weights_g."""
        return float(self.divide_by_weights(self.compute_group_norms(G)).max())

    def _expand_to_rows(self, per_group: Array) -> Array:
        return per_group if self.labels is None else per_group[self.labels]

    def get_row_weights(self, d: int) -> Array:
        return np.ones(d) if self.weights is None else self._expand_to_rows(self.weights)

    def row_steps(self, steps: Array) -> Array:
        labels = self.get_row_blocks(len(steps))
        least = np.full(labels.max() + 1, np.inf)
        np.minimum.at(least, labels, steps)
        return least[labels, None]

    def get_row_blocks(self, d: int) -> Array:
        return np.arange(d) if self.labels is None else self.labels

    def restrict_rows(self, rows: Array) -> Self:
        if self.labels is None:
            return super().restrict_rows(rows)
        kept, labels = np.unique(self.labels[rows], return_inverse=True)
        weights = self.select_weights(kept)
        return copy_with(self, labels=labels, weights=weights, feature_labels=None)


def _number_groups(groups: Groups) -> tuple[Array, Array | None]:
    """Each row's group, numbered from 0, and the sorted labels if `groups` is a label per row."""
    if isinstance(groups, str | dict | set) or not hasattr(groups, "__len__") or not len(groups):
        raise InputError("groups must be a list of lists of row indices, or a label per row")
    item_types = set(map(type, groups))
    is_discrete = all(issubclass(each, numbers.Integral | str) for each in item_types)
    if is_discrete or all(issubclass(each, numbers.Real) for each in item_types):
        values = np.asarray(groups) if is_discrete else validate_finite_array(groups, "groups")
        names, labels = np.unique(values, return_inverse=True)
        return labels, names
    members = [validate_indices(rows, f"groups[{g}]") for g, rows in enumerate(groups)]
    rows = np.concatenate(members)
    present, counts = np.unique(rows, return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f"groups holds feature {present[counts.argmax()]} more than once; "
            "for groups that overlap use OverlappingGroupNorm"
        )
    if present[-1] >= len(rows):
        missing = np.argmax(present != np.arange(len(rows)))
        raise InputError(f"groups leaves out feature {missing}; every feature needs a group")
    labels = np.empty(len(rows), dtype=np.intp)
    labels[rows] = np.repeat(np.arange(len(members)), [len(each) for each in members])
    return labels, None


def validate_indices(rows: object, name: str) -> Array:
    """A non-empty vector of row indices."""
    items = list(rows) if isinstance(rows, Iterable) else []
    are_integers = all(isinstance(j, numbers.Integral) and not isinstance(j, bool) for j in items)
    if not items or not are_integers or min(items) < 0:
        raise InputError(f"{name} is {rows!r:.60}; it must list row indices, from 0 up")
    return np.array(items, dtype=np.intp)
