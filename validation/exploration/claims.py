"""Run the exploration experiment at full size and test its claims; exit 1 if any fails.

python validation/exploration/claims.py --out DIR
"""

import argparse
import csv
import sys
from pathlib import Path

from cvxfqi.experiments import exploration

LIMITS = {"DeepSea-50": 900, "Lock-100": 250, "Cube-100": 350, "Hub-40": 20}


def generate_claims(table):
    """Yield (claim, measured value, whether it holds)."""
    for setting, limit in LIMITS.items():
        row = table[setting, "null space"]
        regret, late, error = (
            float(row[key]) for key in ("regret", "late_regret", "in_span_error")
        )
        yield f"{setting}: mean regret under {limit}", regret, regret < limit
        yield f"{setting}: none in the last 100 episodes", late, late == 0
        yield f"{setting}: in-span values within 1e-8", error, error < 1e-8
        baseline = "no safeguard" if setting == "Hub-40" else "epsilon-greedy"
        late = float(table[setting, baseline]["late_regret"])
        yield f"{setting}: {baseline} still loses over 40 in the last 100", late, late > 40
    slope = float(table["NoisyLock-4", "unknown rewards"]["slope"])
    yield "unknown rewards: slope below 0.7", slope, slope < 0.7
    slope = float(table["NoisyLock-4", "no reward noise"]["slope"])
    yield "no reward noise: slope above 0.7", slope, slope > 0.7


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(exploration.run(options.out, "paper", n_jobs=options.jobs))
    with open(options.out / "exploration.csv", encoding="utf-8-sig") as file:
        results = list(
            generate_claims({(r["setting"], r["agent"]): r for r in csv.DictReader(file)})
        )
    for claim, value, holds in results:
        print(f"{'holds' if holds else 'FAILS':6}{claim}: {value:g}")
    sys.exit(not all(holds for _, _, holds in results))
