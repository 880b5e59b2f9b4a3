"""`predict` beside Extra-P on measured curves of strong scaling, each with its largest sizes hidden.

The file is CSV with a row for each run, and the columns curve, program, size and time.
"""

import csv
import importlib
import importlib.util
import json
import math
import statistics
import subprocess
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

REACHES = (2, 4)
MIN_SIZES = 4
Curve = dict[float, list[float]]


@dataclass
class Trial:
    program: str
    reach: int
    actual: float
    predicted: float
    low: float
    high: float
    of_extra_p: float | None

    def needed_scale(self) -> float:
        """How many times as wide, in logarithms, the range must be to just hold the measured value."""
        end = self.high if self.actual > self.predicted else self.low
        return math.log(self.actual / self.predicted) / math.log(end / self.predicted)


def by_scalerun(scalerun: str, folder: Path, known: Curve, size: float) -> dict[str, float]:
    folder.mkdir()
    (folder / "s.toml").write_text("metrics.time.unit = 's'")
    (folder / "t.csv").write_text("ranks,time\n" + "".join(f"{at:.0f},{time}\n" for at, times in known.items() for time in times))
    subprocess.run([scalerun, "import", "s.toml", "t.csv"], cwd=folder, check=True, capture_output=True)
    words = [scalerun, "predict", "s.toml", "--at", f"ranks={size:.0f}", "--format", "json"]
    return dict(json.loads(subprocess.run(words, cwd=folder, check=True, capture_output=True).stdout)[0])


def by_extra_p(known: Curve, size: float) -> float | None:
    if not importlib.util.find_spec("extrap"):
        return None
    measurement = importlib.import_module("extrap.entities.measurement").Measurement
    coordinate = importlib.import_module("extrap.entities.coordinate").Coordinate
    modeler = importlib.import_module("extrap.modelers.single_parameter.basic").SingleParameterModeler()
    modeler.min_measurement_points = MIN_SIZES
    # Its terms only grow, so it models strong scaling by the time of all processes together, as with `--scaling strong`.
    work = [measurement(coordinate(at), None, None, [at * time for time in times]) for at, times in sorted(known.items())]
    with warnings.catch_warnings(action="ignore"):
        model = modeler.create_model(work)
    return float(model.hypothesis.function.evaluate(size)) / size


def trials(scalerun: str, file: Path, top: Path) -> list[Trial]:
    curves: dict[tuple[str, str], Curve] = defaultdict(lambda: defaultdict(list))
    with file.open() as rows:
        for row in csv.DictReader(rows):
            curves[row["program"], row["curve"]][float(row["size"])].append(float(row["time"]))
    found: list[Trial] = []
    for (program, _), curve in curves.items():
        largest = max(curve)
        for reach in REACHES:
            known = {size: times for size, times in curve.items() if size * reach <= largest}
            if len(known) >= MIN_SIZES:
                ours = by_scalerun(scalerun, top / str(len(found)), known, largest)
                actual = statistics.mean(curve[largest])
                found.append(Trial(program, reach, actual, ours["predicted"], ours["low"], ours["high"], by_extra_p(known, largest)))
    return found


def compare(scalerun: str, file: Path, top: Path) -> None:
    found = trials(scalerun, file, top)

    def scale_without(program: str) -> float:
        """The width that the other programs alone call for, so that no curve is judged by a range tuned on it."""
        others = [trial.needed_scale() for trial in found if trial.program != program]
        return statistics.quantiles(others, n=5)[-1] if len(others) > 1 else math.nan

    print("\n| Reach | Curves | Median error | Extra-P's | In the range | Median high ÷ low | The same two, tuned on the other programs |")
    print("|---|---|---|---|---|---|---|")
    for reach in sorted({trial.reach for trial in found}):
        own = [trial for trial in found if trial.reach == reach]
        error = statistics.median(abs(trial.predicted / trial.actual - 1) for trial in own)
        theirs = [abs(trial.of_extra_p / trial.actual - 1) for trial in own if trial.of_extra_p is not None]
        cells = [str(reach), str(len(own)), f"{error:.1%}", f"{statistics.median(theirs):.1%}" if theirs else "not installed"]
        for scales in ([1.0] * len(own), [scale_without(trial.program) for trial in own]):
            held = statistics.mean(trial.needed_scale() <= scale for trial, scale in zip(own, scales, strict=True))
            width = statistics.median((trial.high / trial.low) ** scale for trial, scale in zip(own, scales, strict=True))
            cells += [f"{held:.0%}", f"{width:.2f}"]
        print(f"| {' | '.join(cells[:-1])}, {cells[-1]} |", flush=True)
