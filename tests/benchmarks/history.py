"""`track` beside Apache Otava, on seeded histories of 100 commits with 2% of noise.

    pip install apache-otava==0.8.0 && python3 tests/benchmarks/history.py [HISTORIES]

A unit test drives track's own decisions through each history, with 100 runs, and prints what they found together
with one run of every commit, which is what Otava gets.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

# Otava names one commit and no range, so it has found a step if it is off by no more than this.
NEAR = 5


def otava(times: list[float]) -> list[int]:
    module = importlib.import_module("otava.series")
    series = module.Series("history", None, list(range(len(times))), {"time": module.Metric()}, {"time": times}, {})
    return [int(point.index) for point in series.analyze().change_points["time"]]


def main() -> None:
    command = ["cargo", "test", "--locked", "--lib", "decide::history::tests::simulated", "--", "--nocapture"]
    environment = {**os.environ, "HISTORIES": sys.argv[1] if len(sys.argv) > 1 else "1000"}
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    candidates: dict[str, list[int]] = defaultdict(list)
    for line in printed.splitlines():
        if "history [" in line:
            name, planted, found, times = json.loads(line.split("history ", 1)[1])
            candidates[name] += [commit - after for after, commit in found]
            points = otava(times)
            outcomes = {
                "all": True,
                "track: any": bool(found),
                "track: among": any(after < planted <= commit for after, commit in found),
                "track: exact": [planted - 1, planted] in found,
                "Otava: any": bool(points),
                "Otava: near": any(abs(point - planted) <= NEAR for point in points),
                "Otava: exact": planted in points,
            }
            counts[name].update({outcome: int(holds) for outcome, holds in outcomes.items()})
    for name, count in counts.items():
        total = count.pop("all")
        print(f"{name}, {total} histories:", ", ".join(f"{outcome} {hits / total:.1%}" for outcome, hits in count.items()))
        if candidates[name]:
            print(f"    median of the candidates: {statistics.median(candidates[name]):g}")


if __name__ == "__main__":
    main()
