"""The data of a regression, with the names of its features and tasks."""

from dataclasses import dataclass, field, replace

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """X, y and sample_weight as Regression takes them; `tasks` is None for a single task."""

    X: Matrix | list[Matrix]
    y: Array | list[Array]
    sample_weight: Array | list[Array] | None
    features: list[str]
    tasks: list[str] | None
    notes: list[str] = field(default_factory=list)  # what was left out, encoded or grouped
    arrays: dict[str, Array] = field(default_factory=dict)  # the rest of an .npz or .mat file
    # The indices of the indicator features of each column that was one-hot encoded.
    indicators: dict[str, list[int]] = field(default_factory=dict)

    def split_tasks(self, groups: dict[str, Array]) -> Dataset:
        """Return the data with one task for each label and its row indices in `groups`."""
        if self.tasks is not None:
            raise InputError("tasks come from several targets or from task labels, not both")

        def split_rows(values: Matrix) -> list[Matrix]:
            return [values[rows] for rows in groups.values()]

        weights = None if self.sample_weight is None else split_rows(self.sample_weight)
        X, y = split_rows(self.X), split_rows(self.y)
        return replace(self, X=X, y=y, sample_weight=weights, tasks=list(groups))
