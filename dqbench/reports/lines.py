"""Every figure of a report, as flat lines. Each format lays these out, and computes nothing."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from statistics import fmean, stdev
from typing import Any

import numpy as np

from dqbench.data.traits import traits_of
from dqbench.reports.pairs import against_each
from dqbench.reports.study import Attack, Benchmark
from dqbench.runs.attack_summary import Conditions, by_condition
from dqbench.runs.comparison import f1_lost
from dqbench.runs.systems import System
from dqbench.scoring import METRICS, slices, statistics
from dqbench.scoring.results import Calibration

MAIN, SLICES, ROBUSTNESS, ERRORS, CALIBRATION = "main", "slices", "robustness", "errors", "calibration"
ALL, ATTACKED = "all questions", "attacked questions"


@dataclass
class Score:
    """`p` is the clustered test's: against the first model or of an attack's drop, after Holm's correction."""

    mean: float
    sd: float | None = None
    interval: Sequence[float] | None = None
    best: bool = False
    p: float | None = None
    difference: float | None = None

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < statistics.ALPHA


@dataclass
class Line:
    """A model's scores on some questions. A line with a `source` is quoted from there, and not measured."""

    table: str
    benchmark: str
    model: str
    scores: dict[str, Score]
    n: int | None = None
    dialogues: int | None = None
    seeds: int | None = None
    slice: str = ""
    group: str = ""
    attack: str = ""
    setting: str = ""
    expected: str = ""
    notes: tuple[str, ...] = ()
    about: str = ""
    signature: str = ""
    source: str = ""
    paper: str = ""


def lines_of(benchmarks: Sequence[Benchmark], *, published: bool, quote: str | None = None) -> list[Line]:
    lines: list[Line] = []
    for benchmark in benchmarks:
        own = [line for system in benchmark.systems for line in _measured(benchmark, system)]
        _mark_best(own)
        _test_against_first(benchmark, [line for line in own if line.table == MAIN])
        lines += own + (list(_quoted(benchmark, quote)) if published or quote else [])
    return lines


def _measured(benchmark: Benchmark, system: System) -> Iterator[Line]:
    first = system.runs[0]

    def line(table: str, parts: Sequence[Mapping[str, Any]], metrics: Sequence[str] = (), **more: Any) -> Line:
        shared: dict[str, Any] = {
            "notes": _footnotes(system, benchmark.title),
            "about": _about(system),
            "signature": first.signature,
        }
        scores = {metric: _over_seeds([part[metric] for part in parts]) for metric in metrics or system.metrics}
        return Line(table, benchmark.title, system.name, scores, seeds=len(parts), **shared | more)

    main = line(MAIN, [run.metrics for run in system.runs], n=first.n, dialogues=first.results["dialogues"])
    for metric, score in main.scores.items():
        score.interval = _interval(system, metric)
    yield main
    for name, groups in first.slices.items():
        for group, part in groups.items():
            found = [run.slices.get(name, {}).get(group) for run in system.runs]
            if part["n"] < first.n and all(found):
                label = f"{name} (heuristic)" if name in slices.HEURISTIC else name
                counts: dict[str, Any] = {"n": part["n"], "dialogues": part["dialogues"]}
                sliced = line(SLICES, list(filter(None, found)), slice=label, group=group, **counts)
                for metric, score in sliced.scores.items():
                    score.interval = part["intervals"][metric] if len(found) == 1 else None
                yield sliced
    for kind in f1_lost(system):
        losses = [run.results["errors"][kind] for run in system.runs]
        count = round(fmean(loss["n"] for loss in losses))
        yield line(ERRORS, [{"f1_lost": loss["f1_lost"]} for loss in losses], ["f1_lost"], group=kind, n=count)
    if all("calibration" in run.results for run in system.runs):
        figures = [_calibration(run.results["calibration"]) for run in system.runs]
        yield line(CALIBRATION, figures, [name for name in figures[0] if all(name in f for f in figures)], n=first.n)
    attacks_by_name = benchmark.attacks.get(system.name, {})
    corrected = statistics.holm([_weakest_evidence(attacks) for attacks in attacks_by_name.values()])
    for (name, attacks), p in zip(attacks_by_name.items(), corrected, strict=True):
        for group, blocks in _blocks(attacks).items():
            about = {"n": blocks[0]["n"], "signature": attacks[0].results["signature"], "group": group, "attack": name}
            for setting in by_condition(blocks[0]):
                parts = [by_condition(block)[setting] for block in blocks]
                row = line(
                    ROBUSTNESS,
                    parts,
                    [m for m in parts[0] if all(m in part for part in parts)],
                    setting=setting,
                    expected=attacks[0].expected,
                    **about,
                )
                if (group, setting) == (ATTACKED, "difference"):
                    row.scores["f1"].p = p
                    row.scores["f1"].interval = (
                        attacks[0].results["tests"]["attack"]["interval"] if len(parts) == 1 else None
                    )
                yield row


def _calibration(found: Calibration) -> dict[str, float]:
    """In percent, as every figure of a table is."""
    auroc = {} if found["auroc"] is None else {"auroc": 100 * found["auroc"]}
    return {"ece": 100 * found["ece"], **auroc}


def _weakest_evidence(attacks: Sequence[Attack]) -> float | None:
    """The highest p of a drop, over the seeds."""
    tests = [attack.results["tests"]["attack"]["p_clustered"] for attack in attacks]
    return None if None in tests else max(p or 0.0 for p in tests)


def _blocks(attacks: Sequence[Attack]) -> dict[str, Sequence[Conditions]]:
    results = [attack.results for attack in attacks]
    kinds = [kind for kind, part in results[0]["question_type"].items() if part["attacked"]]
    by_type = {f"{kind} questions": [r["question_type"][kind] for r in results] for kind in kinds}
    return {ALL: results, **by_type, ATTACKED: [r["subset"] for r in results]}


def _over_seeds(values: Sequence[float]) -> Score:
    return Score(fmean(values), stdev(values) if len(values) > 1 else None)


def _interval(system: System, metric: str) -> Sequence[float] | None:
    first = system.runs[0]
    if len(system.runs) == 1:
        return first.intervals[metric]
    if not system.whole:
        return None
    scores = system.scores(metric, [row.id for row in first.rows])
    clusters = statistics.cluster_indexes([row.dialogue for row in first.rows])
    estimate = statistics.difference(np.zeros((1, first.n)), scores, clusters)
    return [min(100.0, max(0.0, bound)) for bound in estimate.interval] if estimate else None


def _mark_best(lines: Sequence[Line]) -> None:
    """Ties at the printed precision are all marked. A model alone is not."""
    rivals: dict[tuple[str, ...], list[Score]] = {}
    for line in lines:
        if line.table in (MAIN, SLICES) or (line.setting, line.expected) == ("attacked", "hold"):
            for metric, score in line.scores.items():
                rivals.setdefault((line.table, line.slice, line.group, line.attack, metric), []).append(score)
    for scores in rivals.values():
        top = max(round(score.mean, 1) for score in scores)
        for score in scores:
            score.best = len(scores) > 1 and round(score.mean, 1) == top


def _test_against_first(benchmark: Benchmark, lines: Sequence[Line]) -> None:
    """A system of which only summaries were kept cannot be tested, and says so."""
    whole = [system.whole for system in benchmark.systems]
    for index, line in enumerate(lines):
        if index and not (whole[0] and whole[index]) and any(whole):
            line.notes += ("Not tested: it, or the first model, is a summary without predictions.",)
    for metric, tests in against_each(benchmark.systems, 0).items():
        for index, (difference, p) in tests.items():
            lines[index].scores[metric].difference, lines[index].scores[metric].p = difference, p


def _footnotes(system: System, title: str) -> tuple[str, ...]:
    details, data = system.runs[0].record["model"]["details"], system.runs[0].record["data"]
    notes = []
    if "gold" in data["knowledge"]:
        notes.append("Reads gold knowledge at test time.")
    elif "gold" in details.get("training", {}).get("knowledge", ()):
        notes.append("Trained with gold knowledge.")
    if extra := details.get("extra_training_data"):
        notes.append(f"Extra training data: {', '.join(map(str, extra)) if isinstance(extra, list) else extra}.")
    if problems := sum((Counter(run.results["problems"]) for run in system.runs), Counter[str]()):
        notes.append(f"Scored as wrong on {title}: {', '.join(f'{n:,} {what}' for what, n in problems.items())}.")
    if traits_of(data["name"]).sample:
        notes.append("The sample is model-written, so scores on it are not benchmark results.")
    return tuple(notes)


def _about(system: System) -> str:
    details = system.runs[0].record["model"]["details"]
    parts = [str(details[key]) for key in ("backbone", "trained_on", "hardware") if key in details]
    seeds = [str(seed) for run in system.runs if (seed := run.record["model"]["details"].get("seed")) is not None]
    parts += [f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(seeds)}"] if seeds else []
    return "; ".join(part for part in parts if part not in system.name)


def published_rows() -> list[dict[str, str]]:
    """The papers' figures. Those of the table "study" are ablations and the like, which are quoted on request."""
    rows = csv.DictReader((files(__package__) / "published.csv").read_text(encoding="utf-8").splitlines())
    return [row | {"source": f"{row['paper']}, {row['place']}"} for row in rows]


def _quoted(benchmark: Benchmark, quote: str | None) -> Iterator[Line]:
    """The papers score whole, clean test sets, so nothing else stands beside their figures."""
    data = benchmark.first.record["data"]
    if data["split"] != "test" or data["attack"] or data["cut_from"]:
        return
    for row in published_rows():
        if row["table"] == "study":
            if row["source"] != quote:
                continue
            row |= {"table": SLICES if row["slice"] else MAIN, "dataset": row["dataset"] or data["name"]}
        if row["dataset"] == data["name"] and (row["table"] != ROBUSTNESS or benchmark.attacks):
            yield Line(
                row["table"],
                benchmark.title,
                f"{row['model']} ({row['backbone']}), quoted",
                {metric: Score(float(row[metric])) for metric in METRICS if row[metric]},
                slice=row["slice"],
                group=row["group"],
                attack="one distractor a dialogue" if row["table"] == ROBUSTNESS else "",
                setting=row["setting"],
                notes=(f"Quoted from {row['source']}, with its authors' scorer.", *filter(None, [row["note"]])),
                source=row["source"],
                paper=row["paper"],
            )
