"""Holds the view `losses` against twelve programs with a planted loss, and times the reading of many ranks' records."""

import json
import os
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent / "data/programs/losses"
# Each case has what it sweeps, and the kind of its row. The code before a region has the same line as the region.
CASES = {
    "imbalance": ("ranks", "mpi"),
    "wrapper": ("ranks", "mpi"),
    "polling": ("ranks", "mpi"),
    "input": ("ranks", "code"),
    "repeated": ("ranks", "code"),
    "coupling": ("ranks", "mpi"),
    "uneven": ("threads", "region"),
    "serial": ("threads", "code"),
    "critical": ("threads", "region"),
    "output": ("threads", "code"),
    "barrier": ("threads", "region"),
    "setup": ("threads", "code"),
}
# Milliseconds. The planted loss must outweigh MPI's start, and the 10 to 30 ms for which an idle system takes a core now and then.
UNIT = 150


def marked(mark: str) -> str | None:
    """The file and line that have this comment."""
    for source in PROGRAMS.iterdir():
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if f"{mark} " in f"{line} ":
                return f"{source.name}:{number}"
    return None


def study(scalerun: str, folder: Path, over: str, rounds: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The rows of `losses` and of `values`."""
    spec = folder / f"{over}.toml"
    spec.write_text(f"""[build]
source = "{PROGRAMS}"
command = "./build.sh"
[run]
command = "{{{{build_dir}}}}/{{{{case}}}} {{{{case}}}} {UNIT} {{{{version}}}}"
probes = ["efficiency"]
repeat = {rounds}
where = "version == 'planted' or {over} == 2"
[run.matrix]
case = {[case for case, (swept, _) in CASES.items() if swept == over]}
version = ["planted", "mended"]
{over} = [1, 2]""")
    subprocess.run([scalerun, "run", spec], check=True, capture_output=True)
    words = [scalerun, "results", str(spec), "--format", "json", "--view"]
    losses, values = (json.loads(subprocess.run([*words, view], check=True, capture_output=True).stdout) for view in ("losses", "values"))
    return losses, values


def wall_times(values: list[dict[str, Any]], **params: Any) -> list[float]:
    return [float(row["value"]) for row in values if row["metric"] == "wall_time" and params.items() <= row["params"].items()]


def planted(scalerun: str, folder: Path, rounds: int) -> None:
    """The true share and gain are what mending the program takes off its wall time. That share has two standard errors beside it."""
    print("\n| Planted | First row | Right | `caused_by` | Right | `share` | True | `gain` | True |\n|---|---|---|---|---|---|---|---|---|")
    for over in ("ranks", "threads"):
        losses, values = study(scalerun, folder, over, rounds)
        for case, kind in ((case, kind) for case, (swept, kind) in CASES.items() if swept == over):
            times = [wall_times(values, case=case, version="planted", **{over: size}) for size in (1, 2)]
            times.append(wall_times(values, case=case, version="mended"))
            one, two, mended = map(statistics.mean, times)
            points = 200 / (2 * two - one)
            margin = f" ± {2 * points * (sum(map(statistics.variance, times[1:])) / rounds) ** 0.5:.1f}" if rounds > 1 else ""
            first = max((row for row in losses if row["params"]["case"] == case), key=lambda row: row["share"] or 0)
            cause = marked(f"cause: {case}")
            found = "code" if "code before" in first["name"] else first["kind"]
            cells = [
                case,
                f"{first['name']} ({first['location']})",
                (found, first["location"]) == (kind, marked(f"place: {case}")),
                first["caused_by"] or "",
                f"({cause})" in (first["caused_by"] or "") if cause else "",
                f"{first['share']:.1f}",
                f"{points * (two - mended):.1f}{margin}",
                f"{first['gain']:.3f}",
                f"{two / mended:.3f}",
            ]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def record(rank: int, ranks: int, chance: random.Random) -> str:
    """A rank of a large program, with 100 call sites and as many samples as a record holds."""
    waits = [chance.randrange(10**7) for _ in range(100)]
    lines = ["started", f"world {rank} {ranks}", f"elapsed {10**10}", f"mpi {sum(waits)} 0", "regions 0 0 0", "in_regions 0 0 0"]
    lines += ["on_cpu 0 0 0", "delays 0 0 0 0", f"cpu {10**10} 0", f"call MPI_Allreduce 100 {sum(waits)} 800", "site start 0 0", "module 0 1 /app"]
    lines += [f"site MPI_Allreduce {wait} 0 @0:{site * 64:x}" for site, wait in enumerate(waits)]
    lines += [f"stretch {site} {site + 1} {10**8 - wait}" for site, wait in enumerate(waits)]
    lines += [f"sample {site // 2} {site // 2 + 1} {10**7} @0:{chance.randrange(2000) * 32:x}" for site in range(200)]
    return "\n".join([*lines, "end\n"])


def many_ranks(scalerun: str, folder: Path, rounds: int) -> None:
    """A run's records are read once. The view then has only their sums by place."""
    print("\n| Records of 100 sites each | Seconds to read and trace |\n|---|---|")
    chance = random.Random(1)
    for ranks in (1000, 10_000):
        records = folder / str(ranks)
        records.mkdir()
        for rank in range(ranks):
            (records / f"rank-{rank}.node.times").write_text(record(rank, ranks, chance))
        os.sync()
        seconds = []
        for _ in range(rounds):
            began = time.perf_counter()
            said = subprocess.run([scalerun, "parse", "efficiency", records], check=True, capture_output=True).stdout
            seconds.append(time.perf_counter() - began)
            assert b"place_cause" in said
        print(f"| {ranks:,} ranks | {statistics.median(seconds):.2f} |", flush=True)
