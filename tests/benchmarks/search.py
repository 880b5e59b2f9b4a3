"""scalerun's search beside Optuna's TPE and random search, on seeded made-up landscapes with 3% of noise.

scalerun runs as a user's would, with a bash formula for a program. Its 120 runs include those that confirm.
"""

import importlib
import importlib.util
import json
import math
import random
import re
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BUDGET, NOISE, LANDSCAPES = 120, 0.03, 50
# Some axes, each with a value.
Condition = tuple[tuple[int, int], ...]


@dataclass
class Landscape:
    sizes: list[int]
    # What each condition adds to the logarithm of the time.
    terms: list[tuple[Condition, float]] = field(default_factory=list)
    failing: list[Condition] = field(default_factory=list)
    has_numbers: bool = False

    def time(self, setting: Sequence[int]) -> float:
        def holds(condition: Condition) -> bool:
            return all(setting[axis] == value for axis, value in condition)

        return math.inf if any(map(holds, self.failing)) else math.exp(sum(effect for condition, effect in self.terms if holds(condition)))

    def any_setting(self, draws: random.Random) -> list[int]:
        return [draws.randrange(size) for size in self.sizes]

    def any_condition(self, draws: random.Random, axes: int) -> Condition:
        return tuple((axis, draws.randrange(self.sizes[axis])) for axis in draws.sample(range(len(self.sizes)), axes))

    def optimum(self) -> float:
        """The least of 40 descents, one axis at a time."""
        draws, best = random.Random(0), math.inf
        for _ in range(40):
            setting, last = self.any_setting(draws), None
            while setting != last:
                last = list(setting)
                for axis, size in enumerate(self.sizes):
                    setting = min(([*setting[:axis], value, *setting[axis + 1 :]] for value in range(size)), key=self.time)
            best = min(best, self.time(setting))
        return best


def flags(draws: random.Random, sizes: list[int] | None = None) -> Landscape:
    """Three large effects, many small ones, and five pairs."""
    landscape = Landscape(sizes or [draws.choice([2, 2, 2, 3, 3, 4, 5]) for _ in range(10)])
    large = draws.sample(range(len(landscape.sizes)), 3)
    for axis, size in enumerate(landscape.sizes):
        landscape.terms += [(((axis, value),), draws.gauss(0, 0.15 if axis in large else 0.02)) for value in range(size)]
    landscape.terms += [(landscape.any_condition(draws, 2), draws.gauss(0, 0.07)) for _ in range(5)]
    return landscape


def rugged(draws: random.Random) -> Landscape:
    """Also ten triples, which the search's model does not have, and two pairs that crash."""
    landscape = flags(draws)
    landscape.terms += [(landscape.any_condition(draws, 3), draws.gauss(0, 0.05)) for _ in range(10)]
    landscape.failing = [landscape.any_condition(draws, 2) for _ in range(2)]
    return landscape


def blocks(draws: random.Random) -> Landscape:
    """Six axes of numbers, such as block sizes, each with a best value somewhere."""
    landscape = Landscape([draws.randint(5, 9) for _ in range(6)], has_numbers=True)
    for axis, size in enumerate(landscape.sizes):
        best, depth = draws.random(), 0.8 if axis < 3 else 0.15
        landscape.terms += [(((axis, value),), depth * (value / (size - 1) - best) ** 2) for value in range(size)]
    landscape.terms += [(landscape.any_condition(draws, 2), draws.gauss(0, 0.02)) for _ in range(5)]
    return landscape


FAMILIES: dict[str, Callable[[random.Random], Landscape]] = {
    "10 flags": flags,
    "with triples and crashes": rugged,
    "6 sizes": blocks,
    "30 switches": lambda draws: flags(draws, [2] * 30),
}


def spec_of(landscape: Landscape, seed: int) -> str:
    def test(condition: Condition) -> str:
        return " && ".join(f"x{axis} == {value}" for axis, value in condition)

    draws, axes = random.Random(seed), range(len(landscape.sizes))
    mixed = " + ".join(f"x{axis} * {draws.randrange(1, 10**6)}" for axis in axes)
    prefix = "" if landscape.has_numbers else "v"
    lines = [f"x{axis}={{{{a{axis}}}}}; x{axis}=${{x{axis}#v}}" for axis in axes]
    lines += [f"if (({test(condition)})); then exit 1; fi" for condition in landscape.failing]
    lines.append(f"noise=({' '.join(str(round(1e6 * draws.gauss(0, NOISE))) for _ in range(1009))})")
    terms = " + ".join(f"({test(condition)}) * {round(1e6 * effect)}" for condition, effect in landscape.terms)
    lines.append(f"echo log $(({terms} + noise[({mixed} + {{{{repeat}}}} * 389) % 1009]))")
    matrix = [f"a{axis} = {json.dumps([f'{prefix}{value}' if prefix else value for value in range(size)])}" for axis, size in enumerate(landscape.sizes)]
    return "\n".join([
        "[run]", "command = '''", *lines, "'''", "[run.matrix]", *matrix,
        "[metrics]", r"logarithm.regex = 'log (\S+)'", f"time.expr = '{math.e} ** (logarithm / 1e6)'",
        "[analyze]", "metric = 'time'", "[search]", f"budget.runs = {BUDGET}", f"seed = {seed}",
    ])  # fmt: skip


@dataclass
class Answer:
    true_time: float
    reported: float
    is_covered: bool = False
    rounds: int = 0
    seconds: float = 0


def by_scalerun(scalerun: str, folder: Path, landscape: Landscape, seed: int) -> Answer:
    (folder / "study.toml").write_text(spec_of(landscape, seed))
    log = subprocess.run([scalerun, "run", "study.toml", "-v"], cwd=folder, check=True, capture_output=True, text=True).stderr
    best = json.loads(subprocess.check_output([scalerun, "results", "study.toml", "--view", "search", "--format", "json"], cwd=folder))[0]
    true_time = landscape.time([int(str(best["params"][f"a{axis}"]).lstrip("v")) for axis in range(len(landscape.sizes))])
    slowest = max(float(seconds) for seconds in re.findall(r"chose a round in ([\d.]+) s", log))
    return Answer(true_time, best["mean"], best["ci_low"] <= true_time <= best["ci_high"], 1 + log.count("Search round"), slowest)


def by_chance(landscape: Landscape, seed: int) -> Answer:
    draws = random.Random(seed)
    times = [landscape.time(landscape.any_setting(draws)) for _ in range(BUDGET)]
    reported, true_time = min((it * math.exp(draws.gauss(0, NOISE)), it) for it in times)
    return Answer(true_time, reported)


def by_tpe(landscape: Landscape, seed: int) -> Answer:
    """With Optuna's defaults, one trial at a time. A crash counts as an infinite time."""
    optuna, draws, runs = importlib.import_module("optuna"), random.Random(seed), []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(BUDGET):
        trial = study.ask()
        setting = [
            trial.suggest_int(f"a{axis}", 0, size - 1) if landscape.has_numbers else trial.suggest_categorical(f"a{axis}", list(range(size)))
            for axis, size in enumerate(landscape.sizes)
        ]
        runs.append((landscape.time(setting) * math.exp(draws.gauss(0, NOISE)), landscape.time(setting)))
        study.tell(trial, runs[-1][0])
    return Answer(min(runs)[1], min(runs)[0])


def compare(scalerun: str, top: Path) -> None:
    print(f"\n| {LANDSCAPES} landscapes of | Tool | Above the optimum | Reported against true | Covered | Rounds | Slowest choice |")
    print("|---" * 7 + "|")
    for number, (family, make) in enumerate(FAMILIES.items()):
        landscapes = [make(random.Random(1000 * number + seed)) for seed in range(LANDSCAPES)]
        answers: dict[str, list[Answer]] = {"scalerun": [], "random": []}
        for seed, landscape in enumerate(landscapes):
            (folder := top / f"{number}-{seed}").mkdir()
            answers["scalerun"].append(by_scalerun(scalerun, folder, landscape, seed))
            answers["random"].append(by_chance(landscape, seed))
            if importlib.util.find_spec("optuna"):
                answers.setdefault("TPE", []).append(by_tpe(landscape, seed))
        optima = [min(landscape.optimum(), *(own[seed].true_time for own in answers.values())) for seed, landscape in enumerate(landscapes)]
        for tool, own in answers.items():
            gaps = [answer.true_time / optimum - 1 for answer, optimum in zip(own, optima, strict=True)]
            bias = statistics.mean(answer.reported / answer.true_time - 1 for answer in own)
            extra = f"{sum(it.is_covered for it in own)} | {max(it.rounds for it in own)} | {max(it.seconds for it in own):.2f} s" if own[0].rounds else "| |"
            error = statistics.stdev(gaps) / math.sqrt(len(gaps))
            print(f"| {family} | {tool} | {statistics.mean(gaps):.2%} ± {error:.2%} | {bias:+.1%} | {extra} |", flush=True)
