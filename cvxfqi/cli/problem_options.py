"""The options that define a regression from a file, shared by solve, compare and judge."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

import click

from cvxfqi.cli.choices import LOSS_CHOICES, PENALTY_CHOICES
from cvxfqi.errors import InputError

if TYPE_CHECKING:
    from cvxfqi.problem.regression import Regression
    from cvxfqi.tables.datasets import Dataset


def make_dashed_choice(*names: str) -> click.Choice:
    """Return a Choice that accepts dashes or underscores, and whose value has underscores."""

    class DashedChoice(click.Choice[str]):
        def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
            return str(choice).lower().replace("_", "-")

    return DashedChoice(names)


EXISTING_FILE = click.Path(exists=True, dir_okay=False)
SHEET_OPTION = click.option("--sheet", metavar="NAME", help="The sheet of FILE, if it has several.")
_columns_option = partial(click.option, multiple=True, metavar="COL")
_OPTIONS = [
    _columns_option("--target", help="Column to predict; repeat it for several tasks."),
    click.option("--task", metavar="COL", help="Column of task labels."),
    _columns_option("--feature", help="A feature column.  [default: all other columns]"),
    _columns_option("--ignore", help="A column that is not a feature."),
    _columns_option("--one-hot", help="A column of categories.  [default: the text columns]"),
    SHEET_OPTION,
    click.option("--sample-weight", metavar="COL", help="Column of row weights."),
    click.option("--drop-incomplete", is_flag=True, help="Leave out rows with a missing value."),
    click.option(
        "--penalty",
        multiple=True,
        metavar="NAME",
        help=f"{PENALTY_CHOICES}. Terms add up, as in 'fused-lasso + 0.5*lasso'.",
    ),
    click.option(
        "--group",
        multiple=True,
        metavar="COL,COL",
        help="The features of one group, by name or by a pattern such as 'age*'; repeatable.",
    ),
    click.option(
        "--loss",
        default="squared",
        metavar="NAME",
        help=f"{LOSS_CHOICES}.  [default: squared]",
    ),
    click.option("--lam", type=float, help="Weight of the penalty."),
    click.option("--lam-ratio", type=float, help="lam over lam_max, the least lam that gives 0."),
    click.option("--bound", type=float, help="Require |phi . w| <= this for each row phi of F."),
    click.option(
        "--bound-features", type=EXISTING_FILE, help="Table of F.  [default: the rows of X]"
    ),
    click.option("--intercept", is_flag=True, help="Fit a free intercept for each task."),
    click.option(
        "--scale",
        type=make_dashed_choice("sum", "mean", "half_sum", "half_mean"),
        default="sum",
        help="Scale of the loss; half-mean is scikit-learn's and glmnet's.  [default: sum]",
    ),
]


def add_problem_options[**P, R](command: Callable[P, R]) -> Callable[P, R]:
    """Add the options; the command passes them on to `read_problem` as keywords."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class ProblemOptions(TypedDict):
    """The values of the options that `problem_options` adds."""

    target: Sequence[str]
    task: str | None
    feature: Sequence[str]
    ignore: Sequence[str]
    sample_weight: str | None
    drop_incomplete: bool
    one_hot: Sequence[str]
    sheet: str | None
    penalty: Sequence[str]
    group: Sequence[str]
    loss: str
    lam: float | None
    lam_ratio: float | None
    bound: float | None
    bound_features: str | None
    intercept: bool
    scale: str


def read_problem(
    file: str, cross_validates: bool = False, **options: Unpack[ProblemOptions]
) -> tuple[Regression, Dataset]:
    """Read `file` and return the problem and its data. If `cross_validates`, lam is left at 0."""
    from cvxfqi.arrays import validate_nonnegative_number
    from cvxfqi.cli.terms import parse_dataset_penalty, parse_loss
    from cvxfqi.penalties.functional_bound import FunctionalBound
    from cvxfqi.problem.regression import Regression
    from cvxfqi.tables.datasets import read_bound_features, read_dataset

    lam, lam_ratio, bound = options["lam"], options["lam_ratio"], options["bound"]
    penalty_text = " + ".join(text for text in options["penalty"] if text.lower() != "bounded")
    if bound is None and (options["bound_features"] or "bounded" in options["penalty"]):
        raise InputError("give --bound, the limit of the bounded problem")
    if bound is None and not penalty_text:
        raise InputError(f"give --bound, or else --penalty {PENALTY_CHOICES}")

    loss = parse_loss(options["loss"])
    data = read_dataset(
        file,
        options["target"],
        options["task"],
        options["feature"],
        options["ignore"],
        options["sample_weight"],
        options["drop_incomplete"],
        options["one_hot"],
        options["sheet"],
    )
    terms = [parse_dataset_penalty(penalty_text, options["group"], data)] if penalty_text else []
    if options["group"] and not terms:
        raise InputError("--group needs a --penalty that takes groups, such as group-lasso")
    if bound is not None:
        rows, offset = read_bound_features(data, options["bound_features"])
        terms.append(FunctionalBound(rows, bound, offset))
    intercept, scale = options["intercept"], options["scale"]
    problem = Regression(data.X, data.y, terms[0], 0.0, intercept, scale, data.sample_weight, loss)

    has_cost = any(term.has_cost for _, term in problem.penalty_terms)
    lam_option_count = (lam is not None) + (lam_ratio is not None) + cross_validates
    if has_cost and lam_option_count != 1:
        raise InputError("give exactly one of --lam, --lam-ratio and (for solve) --cv")
    if not has_cost and lam_option_count:
        raise InputError("a problem with only constraints has no lam; lam needs a --penalty cost")
    if lam_ratio is not None:
        if (lam_max := problem.lam_max()) == float("inf"):
            raise InputError(f"no lam makes the answer 0 for {penalty_text}; give --lam or --cv")
        lam = validate_nonnegative_number(lam_ratio, "--lam-ratio") * lam_max
    return problem.replace(lam=lam, penalty=sum(terms[1:], terms[0])), data


def check_output(
    option: str, path: str | None, suffixes: tuple[str, ...], input_paths: Sequence[str | None]
) -> None:
    """Raise InputError if `path` cannot be the output of `option`, before a long solve starts."""
    if path is None:
        return
    if not path.lower().endswith(suffixes):
        raise InputError(f"{option} {path}: the name must end in {', '.join(suffixes)}")
    if not Path(path).parent.is_dir():
        raise InputError(f"{option} {path}: there is no such directory")
    if Path(path).exists() and any(map(Path(path).samefile, filter(None, input_paths))):
        raise InputError(f"{option} {path} would overwrite the input")
