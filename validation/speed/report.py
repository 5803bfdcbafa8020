"""The benchmark's results as tables and a plot."""

from dataclasses import dataclass
from statistics import geometric_mean

# row: the goal for the geometric mean of the fastest peer's time over ours
GOALS = {
    "lasso": 2,
    "non-negative lasso": 2,
    "elastic net": 2,
    "ridge": 2,
    "non-negative least squares": 2,
    "box": 2,
    "sparse group": 2,
    "sorted l1": 2,
    "fused": 2,
    "row max and overlapping groups": None,
    "logistic": 2,
    "Poisson": 2,
    "Huber": 2,
    "quantile": 2,
    "group lasso": 10,
    "bounded": 2,
    "trace norm": 3,
    "large expression, equal to a built-in": 10,
    "large expression, other": 10,
    "tiny expression, equal to a built-in": 1,
    "tiny expression, other": 1,
    "cross-validated expression, equal to a built-in": 5,
    "cross-validated expression, other": 5,
    "path": 3,
    "cross-validation": 3,
    "FQI run, wide or multi-task": 10,
    "FQI run, one tall task": None,
    "conic backends": 40,
    "estimators": None,
    "command line": None,
}
FAILURE_RATIO = 0.01  # stands for a failure, a refusal or a timeout of ours in the means
MAX_SLOWDOWN = 1.5  # allowed on any workload that takes us more than MIN_SECONDS
MIN_SECONDS = 1e-3
MAX_MEMORY_FACTOR = 3  # times the input, besides the Gram matrices
TIMED_STATUSES = ("accurate", "stopped", "timed out", "never accurate")


@dataclass
class Comparison:
    ratio: float | None  # None if no peer ran
    peer_name: str = ""
    peer_seconds: float = 0.0
    is_lower_bound: bool = False


def compare_with_fastest_peer(record):
    """A peer that was stopped before it was accurate needs at least the time of its last call."""
    if "failure" in record:
        return Comparison(FAILURE_RATIO)
    peers = {name: p for name, p in record["peers"].items() if p["status"] in TIMED_STATUSES}
    eligible = {name: p for name, p in peers.items() if p["status"] != "never accurate"} or peers
    if not eligible:
        return Comparison(None)
    name = min(eligible, key=lambda name: eligible[name]["seconds"])
    seconds, is_lower_bound = peers[name]["seconds"], peers[name]["status"] != "accurate"
    return Comparison(seconds / record["seconds"], name, seconds, is_lower_bound)


def format_number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def format_table(header, lines):
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


WORKLOAD_HEADER = ["row", "workload", "ours, ms", "fastest peer", "its ms", "ratio"]
LIMIT_HEADER = ["problem", "seconds", "input, MB", "peak, MB", "limit, MB", "within the limit"]


def format_workload(record):
    cells, comparison = [record["row"], record["name"]], compare_with_fastest_peer(record)
    if "failure" in record:
        return [*cells, record["failure"].replace("|", "\\|"), "", "", "failed"]
    cells.append(format_number(1e3 * record["seconds"]))
    if comparison.ratio is None:
        return [*cells, "none ran", "", ""]
    prefix = "≥ " if comparison.is_lower_bound else ""
    values = 1e3 * comparison.peer_seconds, comparison.ratio
    return [*cells, comparison.peer_name, *(prefix + format_number(value) for value in values)]


def format_limit(record):
    if "failure" in record:
        return [record["name"], record["failure"].replace("|", "\\|"), "", "", "", "failed"]
    cells = [record["name"], format_number(record["seconds"])]
    if not record["input_bytes"]:
        return [*cells, "", "", "", ""]
    limit = MAX_MEMORY_FACTOR * record["input_bytes"] + record["gram_bytes"]
    sizes = record["input_bytes"], record["peak_bytes"], limit
    cells += [format_number(size / 1e6) for size in sizes]
    return [*cells, "yes" if record["peak_bytes"] <= limit else "no"]


def group_comparisons(records):
    groups = {row: [] for row in GOALS}
    for record in records:
        if (comparison := compare_with_fastest_peer(record)).ratio is not None:
            groups[record["row"]].append(comparison)
    return {row: comparisons for row, comparisons in groups.items() if comparisons}


def format_summary(records):
    lines = []
    for row, comparisons in group_comparisons(records).items():
        ratios, goal = [comparison.ratio for comparison in comparisons], GOALS[row]
        mean = geometric_mean(ratios)
        prefix = "≥ " if any(comparison.is_lower_bound for comparison in comparisons) else ""
        failure_count = sum("failure" in record for record in records if record["row"] == row)
        count = f"{len(ratios)} ({failure_count} failed)" if failure_count else str(len(ratios))
        extremes = f"{format_number(min(ratios))} to {format_number(max(ratios))}"
        is_met = "" if goal is None else "yes" if mean >= goal and not failure_count else "no"
        lines.append(
            [row, count, str(goal or "none"), prefix + format_number(mean), extremes, is_met]
        )
    return format_table(["row", "workloads", "goal", "geometric mean", "range", "goal met"], lines)


def is_too_slow(record):
    ratio = compare_with_fastest_peer(record).ratio
    is_long = "failure" in record or record["seconds"] > MIN_SECONDS
    return is_long and ratio is not None and ratio < 1 / MAX_SLOWDOWN


def write_report(records, output_directory):
    """Write results.md and ratios.png, from the held-out workloads and the limits alone."""
    held_out = [record for record in records if record["set"] == "held-out"]
    held_out.sort(key=lambda record: list(GOALS).index(record["row"]))
    limits = [record for record in records if record["set"] == "limits"]
    slow = [format_workload(record) for record in held_out if is_too_slow(record)]
    parts = [
        "# Speed results",
        "The benchmark writes this page; its [method](README.md) is described separately. A ratio "
        "is the fastest peer's time over ours on held-out workloads, so a ratio below 1 is a loss. "
        '"≥" marks a peer that was stopped before it was accurate. A failure of ours counts as '
        f"a ratio of {FAILURE_RATIO}.",
        format_summary(held_out),
        "![Each workload's ratio](ratios.png)",
        f"## Workloads over a millisecond that are more than {MAX_SLOWDOWN}x slower than a peer",
        format_table(WORKLOAD_HEADER, slow) if slow else "There are none.",
        "## Time and memory on large and structured problems",
        f"The limit is {MAX_MEMORY_FACTOR} times the input, plus the Gram matrices of tall dense "
        "designs. The peak is what the call allocates, including its copy of the input.",
        format_table(LIMIT_HEADER, map(format_limit, limits)),
        "## Every held-out workload",
        format_table(WORKLOAD_HEADER, map(format_workload, held_out)),
    ]
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "results.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    plot_ratios(held_out).savefig(output_directory / "ratios.png", dpi=100)


def plot_ratios(records):
    from matplotlib.figure import Figure

    groups = group_comparisons(records)
    figure = Figure(figsize=(9, 1.5 + 0.24 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for index, (row, comparisons) in enumerate(groups.items()):
        ratios = [comparison.ratio for comparison in comparisons]
        axes.scatter(ratios, [index] * len(ratios), 18, "C0")
        if GOALS[row]:
            axes.vlines(GOALS[row], index - 0.4, index + 0.4, "k")
    axes.axvline(1, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="the fastest peer's time / ours (bars are the goals)")
    axes.set_yticks(range(len(groups)), list(groups))
    axes.grid(axis="y", alpha=0.2)
    axes.invert_yaxis()
    return figure
