"""The values of --penalty, --loss and --group."""

import fnmatch
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout

import click
import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.cli.choices import LOSS_CHOICES, PENALTY_CHOICES
from cvxfqi.errors import InputError
from cvxfqi.losses.base import Loss
from cvxfqi.losses.builtin import BUILTIN_LOSSES
from cvxfqi.penalties.base import Penalty
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.penalties.ridge import ElasticNet, Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.penalties.sparse_group import SparseGroupNorm
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.tables.cells import normalize_text
from cvxfqi.tables.dataset import Dataset
from cvxfqi.user_code import get_signature, load_object

type Groups = list[list[int]]

_GROUP_PENALTIES = ("group-lasso", "sparse-group-lasso", "overlapping-group-lasso")
_PLUS_SIGN = re.compile(r"(?<![\d.][eE])(?<![:,])\+")  # not that of 1e+3 or box:0,+inf
_FACTOR = re.compile(r"\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*)?(.*)", re.DOTALL)


def parse_dataset_penalty(text: str, specifications: Sequence[str], data: Dataset) -> Penalty:
    """Return the penalty `text` with the groups of `data` and of --group, which it notes there."""
    names = _list_term_names(text)
    default_groups = list(data.indicators.values())
    if "groups" in data.arrays and names & set(_GROUP_PENALTIES):
        default_groups = _split_group_labels(data.arrays["groups"], len(data.features))
    groups = list_groups(text, specifications, data.features, default_groups)
    if reason := describe_plain_lasso(text, groups, len(data.tasks or [0])):
        raise InputError(reason)
    if shared_groups := [group for group in groups or [] if len(group) > 1]:
        members = [", ".join(repr(data.features[j]) for j in group) for group in shared_groups]
        data.notes.append("Groups: " + "; ".join(members))
    return parse_penalty(text, len(data.features), groups)


def describe_plain_lasso(text: str, groups: Groups | None, task_count: int) -> str:
    """Return why a term of `text` is only the lasso under another name, or "" if none is."""
    names = _list_term_names(text)
    if task_count == 1 and "row-max" in names:
        return "with one task, row-max is the plain lasso; give several tasks, or --penalty lasso"
    if task_count == 1 and groups is None and (grouped := names & set(_GROUP_PENALTIES)):
        return (
            f"with one task and no groups, {min(grouped)} is the plain lasso; give --group, "
            "several tasks, or --penalty lasso"
        )
    return ""


def parse_penalty(text: str, feature_count: int, groups: Groups | None = None) -> Penalty:
    """Return the penalty for a sum of terms, each `[FACTOR*]NAME[:NUMBERS]` or `MODULE:NAME`."""
    singletons = [[j] for j in range(feature_count)]
    constructors: dict[str, Callable[..., Penalty]] = {
        "lasso": lambda: L1Norm(),
        "group-lasso": lambda: GroupNorm(groups),
        "trace-norm": lambda: TraceNorm(),
        "ridge": Ridge,
        "elastic-net": ElasticNet,
        "sparse-group-lasso": lambda l1_ratio=0.5: SparseGroupNorm(l1_ratio, groups),
        "overlapping-group-lasso": lambda: OverlappingGroupNorm(groups or singletons),
        "row-max": lambda: RowMaxNorm(),
        "fused-lasso": FusedLasso,
        "sorted-l1": lambda first, last, *more: SortedL1Norm(
            [first, last, *more] if more else np.linspace(first, last, feature_count)
        ),
        "non-negative": NonNegative,
        "box": lambda lower, upper: Box(lower, upper),
    }
    terms = []
    for factor, term in _split_sum(text):
        penalty = _parse_term("--penalty", term, Penalty, constructors, PENALTY_CHOICES)
        terms.append(penalty if factor == 1 else factor * penalty)
    return sum(terms[1:], terms[0])


def parse_loss(text: str) -> Loss:
    """Return the loss for `NAME[:NUMBER]` or `MODULE:NAME`."""
    return _parse_term("--loss", text, Loss, BUILTIN_LOSSES, LOSS_CHOICES)


def _split_sum(text: str) -> list[tuple[float, str]]:
    """Return the factor and the text of each term."""
    matches = [_FACTOR.findall(term)[0] for term in _PLUS_SIGN.split(text)]
    return [(float(factor or 1), term.strip()) for factor, term in matches]


def _get_term_name(term: str) -> str:
    return term.partition(":")[0].lower().replace("_", "-")


def _list_term_names(text: str) -> set[str]:
    return {_get_term_name(term) for _, term in _split_sum(text)}


def _parse_term[T: (Penalty, Loss)](
    option: str,
    text: str,
    kind: type[T],
    constructors: Mapping[str, Callable[..., T]],
    choices: str,
) -> T:
    name, (_, colon, parameters) = _get_term_name(text), text.partition(":")
    if colon and name not in constructors and text.rpartition(":")[2].isidentifier():
        return _load_user_term(option, text, kind)
    try:
        return constructors[name](*map(float, parameters.split(",") if colon else ()))
    except InputError as error:
        raise InputError(f"{option} {text}: {error}") from None
    except KeyError, TypeError, ValueError:
        raise InputError(f"{option} is {text!r}; choose {choices}") from None


def _load_user_term[T: (Penalty, Loss)](option: str, reference: str, kind: type[T]) -> T:
    """Load an instance of `kind`, a function of no arguments that returns one, or an expression."""
    # What the module prints must not corrupt --json.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        context = click.get_current_context(silent=True)  # None in the snippet of a report
        enter = context.with_resource if context else stack.enter_context
        value = enter(load_object(reference))
        if isinstance(value, kind):
            return value
        try:
            if callable(value) and _has_required_parameter(value):
                return kind.from_cvxpy(value, name=reference.rpartition(":")[2])
            value = value() if callable(value) else value
        except Exception as error:
            raise InputError(
                f"{option} {reference} fails: {type(error).__name__}: {error}"
            ) from None
    if not isinstance(value, kind):
        raise InputError(f"{option} {reference} gives {value!r:.60}, not a {kind.__name__}")
    return value


def _has_required_parameter(function: Callable[..., object]) -> bool:
    signature = get_signature(function)
    try:
        return signature is None or not signature.bind()
    except TypeError:
        return True


def list_groups(
    text: str, specifications: Sequence[str], features: Sequence[str], default_groups: Groups
) -> Groups | None:
    """Return the feature indices of every group of the penalty `text`, or None if it has none.

    Each specification lists names or patterns, separated by commas. A default group applies to
    its features that no specification names. Every remaining feature is a group of its own.
    """
    if not (names := _list_term_names(text) & set(_GROUP_PENALTIES)):
        if specifications:
            raise InputError(f"--group needs --penalty {' or '.join(_GROUP_PENALTIES)}")
        return None
    groups = [_match_group(specification, features) for specification in specifications]
    named = Counter(j for group in groups for j in group)
    if names != {"overlapping-group-lasso"} and (shared := [j for j in named if named[j] > 1]):
        raise InputError(
            f"{features[shared[0]]!r} is in several groups, which needs overlapping-group-lasso"
        )
    groups += [rest for group in default_groups if (rest := [j for j in group if j not in named])]
    if all(len(group) == 1 for group in groups):
        return None
    grouped = {j for group in groups for j in group}
    return groups + [[j] for j in range(len(features)) if j not in grouped]


def _match_group(specification: str, features: Sequence[str]) -> list[int]:
    """A name matches its feature, or the indicators of its column; else it is a shell pattern."""
    keys = list(map(normalize_text, features))
    indices = set()
    for name in [specification] if specification in features else specification.split(","):
        key = normalize_text(name)
        matches = (
            [j for j, feature in enumerate(features) if feature == name.strip()]
            or [j for j, other in enumerate(keys) if other == key or other.startswith(f"{key}=")]
            or [j for j, other in enumerate(keys) if fnmatch.fnmatchcase(other, key)]
        )
        if not matches:
            raise InputError(
                f"--group {specification}: {name!r} matches none of the features {features!s:.200}"
            )
        indices.update(matches)
    return sorted(indices)


def _split_group_labels(labels: Array, feature_count: int) -> Groups:
    """Return the indices of the features that have each label."""
    if labels.shape != (feature_count,):
        raise InputError(f"groups has shape {labels.shape}; it needs one label for each feature")
    return [group.tolist() for group in GroupNorm(labels.tolist()).groups or []]
