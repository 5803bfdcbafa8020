"""A penalty's tunable parameters by name, and a copy of the penalty with some of them changed.

They are the arguments of its constructor, or the named `cp.Parameter`s of an expression. In a sum,
"1__l1_ratio" belongs to the second term, and "1__factor" is that term's multiplier.
"""

import copy
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from cvxfqi.arrays import validate_nonnegative_number
from cvxfqi.data.immutable import copy_with
from cvxfqi.errors import InputError
from cvxfqi.penalties.base import TRIAL_SHAPE, CustomPenalty, Penalty, Sum
from cvxfqi.penalties.functional_bound import FunctionalBound

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
else:
    BaseEstimator = object  # scikit-learn is optional; the class that uses the mixin has it

FACTOR = "factor"
PREFIX = "penalty__"


class PenaltyParametersMixin(BaseEstimator):
    """Gives an estimator the parameters `penalty__<name>`, which replace its immutable penalty."""

    penalty: Penalty | str

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's parameters; if `deep`, also those of its penalty."""
        parameters = super().get_params(deep)
        if deep and isinstance(self.penalty, Penalty):
            parameters |= {PREFIX + key: each for key, each in get_parameters(self.penalty).items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set the estimator's parameters, and then those of its penalty."""
        keys = [key for key in parameters if key.startswith(PREFIX)]
        changes = {key.removeprefix(PREFIX): parameters.pop(key) for key in keys}
        super().set_params(**parameters)
        if isinstance(self.penalty, Penalty):
            self.penalty = replace_parameters(self.penalty, changes)
        elif changes:
            raise InputError(f"{keys[0]} needs a Penalty, but penalty is {self.penalty!r}")
        return self


def get_parameters(penalty: Penalty) -> dict[str, Any]:
    """The current values. An expression that does not fit TRIAL_SHAPE lists only changed ones."""
    if isinstance(penalty, Sum):
        return {
            f"{i}__{name}": value
            for i, (factor, term) in enumerate(penalty.terms)
            for name, value in ({FACTOR: factor} | get_parameters(term)).items()
        }
    if isinstance(penalty, CustomPenalty):
        from cvxfqi.penalties.statement import list_named_parameters

        found = list_named_parameters(penalty.function, TRIAL_SHAPE)
        return found | penalty.parameter_values
    names = inspect.signature(type(penalty)).parameters
    return {name: getattr(penalty, name) for name in names if hasattr(penalty, name)}


def replace_parameters(penalty: Penalty, changes: Mapping[str, Any]) -> Penalty:
    """A new penalty with these values; the given one is unchanged."""
    if not changes:
        return penalty
    if isinstance(penalty, Sum):
        return _replace_in_sum(penalty, changes)
    if isinstance(penalty, CustomPenalty):
        # Hand-written methods read the old values, so only the expression is kept.
        changed = CustomPenalty(penalty.function)
        changed.formula, changed.latex = penalty.formula, penalty.latex
        changed.parameter_values = penalty.parameter_values | copy.deepcopy(dict(changes))
        return changed
    if type(penalty) is FunctionalBound and changes.keys() == {"bound"}:
        return penalty.with_bound(changes["bound"])  # which keeps an oracle's rows
    parameters = get_parameters(penalty)
    if unknown := changes.keys() - parameters.keys():
        raise InputError(f"{penalty} has no parameter {min(unknown)!r}; it has {[*parameters]}")
    for name in inspect.signature(type(penalty)).parameters.keys() - parameters.keys():
        raise InputError(f"{penalty} must keep its constructor's argument {name!r} as an attribute")
    rebuilt = type(penalty)(**parameters | dict(changes))
    # The attributes are plain arrays, so the labels that they came with are carried over.
    labels = {
        name: getattr(penalty, name)
        for name in ("feature_labels", "task_labels")
        if getattr(rebuilt, name, ()) is None
    }
    return copy_with(rebuilt, **labels) if labels else rebuilt


def _replace_in_sum(penalty: Sum, changes: Mapping[str, Any]) -> Sum:
    by_term: dict[str, dict[str, Any]] = {str(i): {} for i in range(len(penalty.terms))}
    for key, value in changes.items():
        index, _, name = key.partition("__")
        if index not in by_term:
            known = [*get_parameters(penalty)]
            raise InputError(f"{penalty} has no parameter {key!r}; it has {known}")
        by_term[index][name] = value
    terms = []
    for (factor, term), term_changes in zip(penalty.terms, by_term.values(), strict=True):
        factor = validate_nonnegative_number(term_changes.pop(FACTOR, factor), FACTOR)
        terms.append((factor, replace_parameters(term, term_changes)))
    return Sum(terms)
