"""`cvxfqi fit`: fitted Q-iteration on a table of logged steps."""

from typing import TYPE_CHECKING, Any

import click

from cvxfqi.cli.choices import PENALTY_CHOICES
from cvxfqi.cli.problem_options import EXISTING_FILE, SHEET_OPTION, check_output
from cvxfqi.errors import InputError
from cvxfqi.tables import escape_control_characters, format_table

if TYPE_CHECKING:
    from cvxfqi.rl.fqi import QFunction, Transitions
    from cvxfqi.rl.fqi.policy_selection import Options
    from cvxfqi.rl.fqi.transitions import ActionLabel, Matrix

_MAX_LISTED = 30
_SELECTED_MIN_SAMPLES = (1, 5, 20, 100)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@SHEET_OPTION
@click.option("--action", default="action", metavar="COL", show_default=True)
@click.option("--reward", default="reward", metavar="COL", show_default=True)
@click.option("--task", metavar="COL", help="[default: task, if there is one]")
@click.option("--terminated", metavar="COL", help="[default: terminated, done or a similar name]")
@click.option("--no-terminated", is_flag=True, help="No step is terminal, whatever the columns.")
@click.option(
    "--state", "states", multiple=True, metavar="COL", help="[default: each X with next_X]"
)
@click.option("--one-hot", multiple=True, metavar="COL", help="A state column of categories.")
@click.option(
    "--penalty",
    "penalties",
    multiple=True,
    metavar="NAME",
    help=f"none, {PENALTY_CHOICES}. Terms add up, as in 'fused-lasso + 0.5*lasso'.",
)
@click.option(
    "--group", "groups", multiple=True, metavar="COL,COL", help="State columns of one group."
)
@click.option("--lam", "lams", multiple=True, type=float, help="Weight against the summed loss.")
@click.option(
    "--min-samples",
    multiple=True,
    type=click.IntRange(min=0),
    help="Samples that make an action eligible.  [default: 1; with --select 1, 5, 20 and 100]",
)
@click.option(
    "--select",
    is_flag=True,
    help="Fit each combination of the repeated --penalty, --lam and --min-samples on half of the "
    "log, and keep the best by its estimated return on the other half.",
)
@click.option(
    "--evaluate", type=EXISTING_FILE, help="A held-out log on which to estimate the return."
)
@click.option("--seed", default=0, show_default=True, help="For the split and the bootstrap.")
@click.option("--gamma", default=0.9, show_default=True, help="Discount, up to 1.")
@click.option("--intercept/--no-intercept", default=True, show_default=True)
@click.option("--iterations", type=int, help="Iteration limit.  [default: 50 / (1 - gamma)]")
@click.option("--backend", default="auto", show_default=True)
@click.option("--save", metavar="FILE.npz", help="Write the Q-function.")
@click.option("--policy", metavar="FILE.csv", help="Write each row's Q-values and greedy action.")
def command(
    file: str,
    sheet: str | None,
    penalties: tuple[str, ...],
    groups: tuple[str, ...],
    lams: tuple[float, ...],
    min_samples: tuple[int, ...],
    select: bool,
    evaluate: str | None,
    seed: int,
    gamma: float,
    intercept: bool,
    iterations: int | None,
    backend: str,
    save: str | None,
    policy: str | None,
    no_terminated: bool,
    **columns: Any,
) -> int:
    """Learn a policy from a table with a row per step; exit 1 if the iteration does not converge.

    The state is each column X that has a column next_X. Without --penalty, steps are least squares.
    Returns are estimated from the first states of the log's episodes.
    """
    from cvxfqi.penalties.trace_norm import TraceNorm
    from cvxfqi.rl.fqi import evaluate_policy, fitted_q, from_table, select_policy
    from cvxfqi.tables import read_table

    min_samples = min_samples or (_SELECTED_MIN_SAMPLES if select else (1,))
    if not select and max(map(len, (penalties, lams, min_samples))) > 1:
        raise InputError("several values of --penalty, --lam or --min-samples need --select")
    if no_terminated:
        if columns["terminated"]:
            raise InputError("give --terminated or --no-terminated, not both")
        columns["terminated"] = False
    input_files = [file, evaluate] if evaluate else [file]
    check_output("--save", save, (".npz",), input_files)
    check_output("--policy", policy, (".csv",), input_files)
    data = from_table(read_table(file, sheet), **columns)
    state_names = list(next(iter(data.values())).state_names or ())
    fits = _list_fits(penalties, groups, lams, state_names, len(data))
    candidates: list[Options] = [{**fit, "min_samples": n} for fit in fits for n in min_samples]
    held_out = None
    if evaluate:
        held_out = from_table(read_table(evaluate), **columns, state_names=state_names)
    options: Options = {
        "gamma": gamma,
        "backend": backend,
        "intercept": intercept,
        "iterations": iterations,
        "actions": _list_logged_actions(data),
        "warn": False,  # the summary has the status
    }
    if select:
        selection = select_policy(data, candidates, _find_start_states(data), seed, **options)
        click.echo(f"Estimated returns on the held-out half; * marks the selected:\n{selection}\n")
        q, candidate = selection.q, selection.options
    else:
        q, candidate = fitted_q(data, **options, **candidates[0]), candidates[0]
    click.echo(_format_summary(q, data, low_rank=isinstance(candidate.get("penalty"), TraceNorm)))
    if held_out:
        estimate = evaluate_policy(q, held_out, _find_start_states(held_out), rng=seed)
        click.echo(f"\nEstimated return on the held-out log: {estimate}.")
    if save:
        q.save(save)
    if policy:
        _write_policy(policy, q, data)
    return 0 if q.converged else 1


def _list_fits(
    penalties: tuple[str, ...],
    group_specifications: tuple[str, ...],
    lams: tuple[float, ...],
    features: list[str],
    task_count: int,
) -> list[Options]:
    """The options of `fitted_q` for each combination of a penalty and a lam."""
    from cvxfqi.cli.terms import describe_plain_lasso, list_groups, parse_penalty

    texts = [text for text in penalties if text.lower() != "none"]
    groups = list_groups("+".join(texts), group_specifications, features, default_groups=[])
    parsed = [parse_penalty(text, len(features), groups) for text in texts]
    if bool(lams) != any(penalty.has_cost for penalty in parsed):
        raise InputError("give both --penalty and --lam, or neither for least squares")
    if reason := describe_plain_lasso("+".join(texts), groups, task_count):
        click.echo(f"Note: {reason}.", err=True)
    fits: list[Options] = [{}] if len(texts) < len(penalties) or not texts else []
    for penalty in parsed:
        fits += [{"penalty": penalty, "lam": lam} for lam in (lams if penalty.has_cost else (0.0,))]
    return fits


def _find_start_states(data: dict[str, Transitions]) -> dict[str, Matrix]:
    """Each task's states that do not continue the previous row of the log."""
    import numpy as np

    start_states = {}
    for name, log in data.items():
        differs = (log.states[1:] != log.next_states[:-1]).sum(axis=1) > 0
        start_states[name] = log.states[np.append(True, log.terminated[:-1] | differs)]
    return start_states


def _list_logged_actions(data: dict[str, Transitions]) -> list[ActionLabel]:
    return sorted({action for batch in data.values() for action in batch.actions.tolist()})


def _format_summary(q: QFunction, data: dict[str, Transitions], low_rank: bool) -> str:

    selected = q.selected()
    rows = []
    for t, (name, batch) in enumerate(list(data.items())[:_MAX_LISTED]):
        greedy = q.act(batch.states, name)
        action_fractions = [
            "no sample" if b == -float("inf") else f"{(greedy == action).mean():.1%}"
            for action, b in zip(q.actions, q.intercept[:, t], strict=True)
        ]
        values = q.values(batch.states, name).max(axis=1)
        value = values[
            values > -float("inf")
        ].mean()  # with --select, a held-out state may have none
        counts = [str(len(batch)), str(batch.terminated.sum())]
        rows.append([name, *counts, f"{value:.5g}", *action_fractions])
    header = ["task", "steps", "terminated", "mean value", *(f"picks {a}" for a in q.actions)]
    ranks = [f"{a}: {len(q.learned_features(a)[1])}" for a in q.actions.tolist() if low_rank]
    lines = [
        f"{q.verdict} Largest duality gap of a step: {q.history['gap'].max():.2g}.",
        f"{len(selected)} of {len(q.feature_names)} features chosen: "
        + ", ".join(selected[:_MAX_LISTED] + ["..."] * (len(selected) > _MAX_LISTED)),
        *(["Rank of W for each action: " + ", ".join(ranks)] if ranks else []),
    ]
    remainder = f"\n... and {len(data) - _MAX_LISTED} more tasks" if len(data) > _MAX_LISTED else ""
    return (
        "\n".join([*map(escape_control_characters, lines), "", format_table(header, rows)])
        + remainder
    )


def _write_policy(path: str, q: QFunction, data: dict[str, Transitions]) -> None:
    from cvxfqi.tables import write_csv

    rows = [
        [name, step, action, *(value if value > -float("inf") else "" for value in values)]
        for name, batch in data.items()
        for step, (action, values) in enumerate(
            zip(
                q.act(batch.states, name).tolist(),
                q.values(batch.states, name).tolist(),
                strict=True,
            )
        )
    ]
    write_csv(path, ["task", "row_in_task", "greedy_action", *(f"q_{a}" for a in q.actions)], rows)
