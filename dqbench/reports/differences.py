"""Comparisons and attacks, for 80 columns."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType, group

from dqbench.reports.terminal import METRIC_HEADERS, heading
from dqbench.reports.widgets import ABSENT, figure, interval, p_value, plain, table
from dqbench.runs.comparison import Comparison
from dqbench.runs.robustness import AttackResult
from dqbench.scoring import METRICS
from dqbench.scoring.statistics import TOO_FEW

_TESTS = {"attack": "attacked − original", "control": "control − original", "attack_vs_control": "attacked − control"}


@group()
def comparison_tables(result: Comparison) -> Iterator[RenderableType]:
    metric = result.metric.upper()
    yield table(
        ["system", "seeds", metric],
        [
            [s["name"], s["seeds"], figure(s["mean"]) + ("" if s["sd"] is None else f" ± {figure(s['sd'])}")]
            for s in result.systems
        ],
    )
    if result.note:
        yield plain(result.note, "dim")
    for system in result.systems[1:]:
        overall, *groups = (entry for entry in result.comparisons if entry["b"] == system["name"])
        yield ""
        yield table([f"{overall['b']} minus {overall['a']}", ""], _overall(overall, metric))
        if groups:
            yield ""
            headers = [str(result.by), "n", "dialogues", "difference", "95% interval", "p", "Holm"]
            yield table(
                headers, [[e["group"], f"{e['n']:,}", e["dialogues"], *_test_cells(e), _holm(e)] for e in groups]
            )
    if any("reason" in entry for entry in result.comparisons):
        yield plain(f"{ABSENT} marks {TOO_FEW}.", "dim")
    yield ""
    yield plain(result.verdict, "bold")


def _overall(entry: dict[str, Any], metric: str) -> list[list[str]]:
    t = ABSENT if entry["t"] is None else f"{entry['t']:.2f}"
    return [
        ["questions, dialogues", f"{entry['n']:,}, {entry['dialogues']:,}"],
        [f"difference in {metric}", figure(entry["difference"], "+")],
        ["95% interval", interval(entry["interval"], "+")],
        ["p, clustered by dialogue", p_value(entry["p_clustered"])],
        ["p, clustered, after Holm's correction", _holm(entry)],
        ["p, permutation over dialogues", p_value(entry["p_permutation"])],
        [f"p, plain paired t-test (t = {t})", p_value(entry["p_paired"])],
        ["wins / ties / losses", " / ".join(f"{entry[key]:,}" for key in ("wins", "ties", "losses"))],
        ["smallest detectable difference", figure(entry["detectable"])],
    ]


def _holm(entry: dict[str, Any]) -> str:
    return ("* " if entry["significant"] else "") + p_value(entry["p_adjusted"])


def _test_cells(entry: dict[str, Any]) -> list[str]:
    return [
        figure(entry["difference"], "+"),
        f" {interval(entry['interval'], '+')}",
        f" {p_value(entry['p_clustered'])}",
    ]


@group()
def attack_tables(result: AttackResult) -> Iterator[RenderableType]:
    r = result.results
    if result.runs:
        yield heading(result.runs["clean"])
    yield plain(r["name"])
    yield plain(f"Attacked {r['attacked']:,} of the {r['eligible']:,} questions in scope ({r['coverage']:.1f}%).")
    for reason, count in r["skipped"].items():
        yield plain(f"  {count:,} skipped: {reason}")
    if not result.runs:
        return
    blocks = {"all questions": r, "attacked questions": r["subset"]}
    blocks |= {f"{kind} questions": part for kind, part in r["question_type"].items() if part["attacked"]}
    yield ""
    yield table(["", "", "n", *METRIC_HEADERS], (row for item in blocks.items() for row in _block(*item)), 2)
    yield ""
    yield table(
        ["F1 on attacked questions", "dialogues", "difference", "95% interval", "clustered p"],
        [[_TESTS[key], test["dialogues"], *_test_cells(test)] for key, test in r["tests"].items()],
    )
    if "reason" in r["tests"]["attack"]:
        yield plain(f"{ABSENT} marks {TOO_FEW}.", "dim")
    if r["from_distractor"] is not None:
        yield plain(f"{r['from_distractor']:.1f}% of the attacked questions were answered from an added utterance.")
    for example in r["examples"]:
        yield ""
        yield plain(example["question"], "bold")
        lines = [("added", text) for text in example["inserted"]]
        lines += [("gold", " | ".join(example["gold"])), ("before", example["clean"]), ("after", example["attack"])]
        yield from (plain(f"  {label:<7}", "dim") + plain(text or "(no answer)") for label, text in lines)
    yield ""


def _block(title: str, part: dict[str, Any]) -> Iterator[list[object]]:
    for key, label in (
        ("clean", "original"),
        ("control", "control"),
        ("attack", "attacked"),
        ("difference", "difference"),
    ):
        if part[key]:
            lead = [plain(title, "bold"), label, f"{part['n']:,}"] if key == "clean" else ["", label, ""]
            yield [*lead, *(f"  {figure(part[key][m], '+' if key == 'difference' else '')}" for m in METRICS)]
