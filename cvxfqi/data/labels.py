"""pandas labels. Values are paired by position, so labels in another order are refused."""

from collections.abc import Collection, Hashable, Iterable

from cvxfqi.arrays import check_label_order
from cvxfqi.errors import InputError

type Labels = Collection[Hashable] | None


def get_labels(values: object, axis: int) -> Labels:
    """The index (axis 0) or the columns (axis 1) of a Series or DataFrame; otherwise None."""
    if axis == 1:
        return getattr(values, "columns", None)
    return getattr(values, "index", None) if hasattr(values, "iloc") else None


def merge_labels(named_labels: Iterable[tuple[str, Labels]]) -> Labels:
    """The first of several labellings of one axis, after checking that all share its order."""
    known = [(name, labels) for name, labels in named_labels if labels is not None]
    for name, labels in known[1:]:
        check_label_order(labels, name, known[0][1], known[0][0])
    return known[0][1] if known else None


def check_row_order(labels: Labels, name: str, expected: Labels, other: str) -> None:
    """Raise InputError if `labels` is a permutation of `expected`.

    Row labels that only overlap are accepted: a lagged series or a reset index has such labels.
    """
    if labels is None or expected is None or labels is expected:
        return
    actual_list, expected_list = list(labels), list(expected)
    if actual_list == expected_list or set(actual_list) != set(expected_list):
        return
    for row, (actual, label) in enumerate(zip(actual_list, expected_list, strict=False)):
        if actual != label:
            raise InputError(
                f"row {row} of {name} has label {actual!r} where {other} has {label!r}; "
                "use one order"
            )
