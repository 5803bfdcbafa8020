"""The speed benchmark; see README.md in this directory."""

import os

for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import argparse  # noqa: E402
import contextlib  # noqa: E402
import cProfile  # noqa: E402
import importlib  # noqa: E402
import json  # noqa: E402
import pstats  # noqa: E402
import re  # noqa: E402
import time  # noqa: E402
from pathlib import Path  # noqa: E402

from cvxfqi.files import write_atomically  # noqa: E402
from validation.speed import report  # noqa: E402
from validation.speed.benchmark import Benchmark  # noqa: E402
from validation.speed.limits import LIMITS  # noqa: E402
from validation.speed.services import OurService  # noqa: E402

RESULTS_VERSION = 2
SET_MODULES = {"tuning": "tuning_set", "held-out": "held_out_set"}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sets", nargs="*", choices=[*SET_MODULES, "limits"], help="by default, the tuning set")
    add("--only", default="", help="a regular expression to search for in 'row/workload'")
    add("--adelie", help="a Python that has adelie installed; without it, adelie is skipped")
    add("--peer-cache", type=Path, help="a directory that keeps the peers' times on the tuning set")
    add("--out", type=Path, help="a directory for results.json, results.md and ratios.png")
    add("--resume", action="store_true", help="skip the workloads that results.json already has")
    add("--minutes", type=float, default=float("inf"), help="start no workload after this time")
    add("--profile", action="store_true", help="print a profile of our calls; run no peers")
    return parser.parse_args()


def list_entries(set_names, pattern):
    """Return (key, workload) pairs in rounds, so that a run that ends early covers every row."""
    entries = []
    for set_name in set_names:
        if set_name == "limits":  # between the second and third rounds
            entries += [(1.5, (set_name, "limits", name), None) for name in LIMITS]
            continue
        rows = importlib.import_module(f"validation.speed.{SET_MODULES[set_name]}").WORKLOADS
        for row, workloads in rows.items():
            entries += [(i, (set_name, row, each.name), each) for i, each in enumerate(workloads)]
    entries.sort(key=lambda entry: entry[0])
    return [entry[1:] for entry in entries if re.search(pattern, "/".join(entry[1][1:]))]


def read_records(output_directory):
    if output_directory is None or not (path := output_directory / "results.json").exists():
        return {}
    results = json.loads(path.read_text())
    records = results["records"] if results["version"] == RESULTS_VERSION else []
    return {(record["set"], record["row"], record["name"]): record for record in records}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=1) + "\n")


def measure_entry(benchmark, key, workload, cache_directory):
    set_name, row, name = key
    if set_name == "limits":
        return benchmark.measure_limit(name)
    if set_name != "tuning" or cache_directory is None:
        return benchmark.measure_workload(workload)
    cache_path = cache_directory / (re.sub(r"[^\w.]+", "-", f"{row} {name}") + ".json")
    if cache_path.exists():
        return benchmark.measure_workload(workload, json.loads(cache_path.read_text()))
    result = benchmark.measure_workload(workload)
    if result["peers"]:
        write_json(cache_path, result["peers"])
    return result


def print_profile(key, workload):
    service = OurService()
    run = LIMITS[key[2]]().run if workload is None else None
    if workload is not None:
        job = workload.make_job()
        run = lambda: service.ours.run_job(job)  # noqa: E731
    run()
    call_count, deadline = 0, time.process_time() + 0.3
    with cProfile.Profile() as profile:
        while time.process_time() < deadline:
            run()
            call_count += 1
    print(f"{'/'.join(key[1:])}: {call_count} calls")
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(50)
    service.context.close()


def main():
    arguments = parse_arguments()
    entries = list_entries(arguments.sets or ["tuning"], arguments.only)
    if arguments.profile:
        for key, workload in entries:
            print_profile(key, workload)
        return
    records, start_time = read_records(arguments.out), time.monotonic()
    pending = [entry for entry in entries if not (arguments.resume and entry[0] in records)]
    with contextlib.closing(Benchmark(arguments.adelie)) as benchmark:
        for index, (key, workload) in enumerate(pending):
            if time.monotonic() - start_time > 60 * arguments.minutes:
                print(f"{len(pending) - index} workloads remain; continue with --resume")
                break
            record = dict(zip(("set", "row", "name"), key, strict=True))
            records[key] = record | measure_entry(benchmark, key, workload, arguments.peer_cache)
            format_record = report.format_limit if workload is None else report.format_workload
            counter = f"{index + 1}/{len(pending)}, {time.monotonic() - start_time:.0f} s"
            print(counter, *format_record(records[key]), sep=" | ", flush=True)
            if arguments.out:
                results = {"version": RESULTS_VERSION, "records": list(records.values())}
                write_json(arguments.out / "results.json", results)
    if arguments.out:
        report.write_report(list(records.values()), arguments.out)
    measured = [records[key] for key, workload in entries if workload and key in records]
    if measured:
        print(report.format_summary(measured))


main()
