"""Paired tests between runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, cast

from dqbench.comparison.drops import Runs, attacks_in, drops, shared_attacks
from dqbench.comparison.gate import DropCheck, gate
from dqbench.comparison.systems import (
    System,
    SystemSummary,
    both_by_text,
    group_systems,
    on_like_footing,
    on_shared_questions,
    require_comparable,
    require_same_metrics,
)
from dqbench.comparison.verdict import of_attacks, verdict
from dqbench.core.errors import UserError, at_least, choose
from dqbench.data import data_in
from dqbench.robustness.result import AttackResult
from dqbench.robustness.shipped import unpacked
from dqbench.robustness.suite import SuiteResult
from dqbench.runs.references import load_runs
from dqbench.runs.run import Run
from dqbench.scoring import METRICS, Row
from dqbench.scoring.evidence import FOUND
from dqbench.scoring.results import SystemTest
from dqbench.scoring.statistics import ALPHA, holm
from dqbench.scoring.summary import grouped, losses
from dqbench.support.display import Displayed
from dqbench.support.files import PathLike

if TYPE_CHECKING:
    import pandas

Compared = PathLike | Run | AttackResult | SuiteResult


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `dqbench.compare` returns: a paired test of each system against the first.

    Attributes:
        verdict: The result, in words.
        comparisons: The tests, overall and then in each group of the slice `by`. Each is a dict in which `a` is the
            baseline, `b` the other system, and `difference` is b's score minus a's.
        systems: Each system's name, seeds and scores.
        metric: The metric that was tested.
        by: The slice whose groups were tested too, or None.
        signature: The signature of the baseline's run.
        note: The data set's note, such as that these questions are a sample.
        drops: True if attacks were compared. A difference is then positive where `b` loses less than `a`.
        gates: With `max_drop`, each system's check against it, with the questions that broke.
        exceeded: True if a system fell more than `max_drop` below the baseline.

    >>> result = dqbench.compare(dqbench.evaluate(lambda query: "", "demo"), dqbench.evaluate("lexical", "demo"))
    >>> result.comparisons[0]["b"], result.comparisons[0]["n"]
    ('lexical', 70)
    """

    metric: str
    by: str | None
    signature: str
    note: str
    systems: list[SystemSummary]
    comparisons: list[SystemTest]
    verdict: str
    drops: bool = False
    gates: list[DropCheck] = field(default_factory=list)

    @property
    def exceeded(self) -> bool:
        """True if a system fell more than `max_drop` below the baseline. `gates` has the questions that broke."""
        return any(own["exceeded"] for own in self.gates)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each test. The interval is in `low` and `high`, and each error kind's part in `errors.KIND`."""
        import pandas

        lines = []
        for test in self.comparisons:
            low, high = test["interval"] or (None, None)
            lines.append({key: value for key, value in test.items() if key != "interval"} | {"low": low, "high": high})
        return pandas.json_normalize(lines)

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"


def compare(
    *runs: Compared | Iterable[Compared],
    metric: str = "f1",
    by: str | None = None,
    seed: int = 0,
    max_drop: float | None = None,
    data_dir: PathLike | None = None,
) -> Comparison:
    """Test each system against the first, with questions paired and clustered by dialogue.

    Runs that differ only in their seed form one system. A run on a sample is paired with any run that holds its
    questions. Given attacks, it tests which model loses less, on the attacked questions. Given suites, it tests the
    clean scores, and then the losses under each attack.

    Args:
        *runs: Runs, their folders or "ref:NAME"; or else attacks or suites. Give them one by one or as a list, with the
            baseline first.
        metric: The metric to test: "um", "sm", "em", "f1", or one that was added to the runs.
        by: A slice, such as "question_type". Each of its groups is tested too.
        seed: The seed of the permutation test.
        max_drop: How many points a system may fall below the baseline. The result's `exceeded` says if one fell
            further.
        data_dir: The folder of the data that "ref:" runs are scored against. The default is `$DQBENCH_DATA`.

    >>> silent, lexical = dqbench.evaluate(lambda query: "", "demo"), dqbench.evaluate("lexical", "demo")
    >>> dqbench.compare(silent, lexical, by="question_type").comparisons[1]["group"]
    'who'
    """
    at_least("--seed", seed, 0)
    if max_drop is not None and not 0 <= max_drop <= 100:
        raise UserError(f"--max-drop is in points, from 0 to 100, not {max_drop}.")
    with data_in(data_dir):
        clean, by_attack = _opened(runs)
    if len(by_attack) > 1 and (by or max_drop is not None):
        raise UserError("--by and --max-drop are for one attack. Name it for each model, as in runs/suite/decoy.")
    if len(by_attack) == 1:
        systems, attacked = drops(*by_attack.values())
    else:
        paired = on_shared_questions(clean)
        require_comparable(paired)
        systems, attacked = group_systems(paired), None
    metric = _shared_metric(systems, metric)
    if len(systems) == len(systems[0].runs) == 1:  # A run against itself.
        systems = [replace(systems[0], name=f"{systems[0].name} #{number}") for number in (1, 2)]
    result = compare_systems(systems, metric, by, seed, attacked)
    if len(by_attack) > 1:
        result = _with_attacks(result, by_attack, seed)
    if len({run.n for run in clean}) > 1:
        shared = f"The runs are paired on the {systems[0].runs[0].n:,} questions that all of them have."
        result = replace(result, verdict=f"{shared} {result.verdict}")
    if max_drop is None:
        return result
    if len(systems) == 1:
        raise UserError("These runs are seeds of one system, so --max-drop has no baseline. Give each its own --name.")
    rows = attacked or systems[0].runs[0].rows
    return replace(result, gates=[gate(systems[0], system, metric, rows, max_drop) for system in systems[1:]])


def _opened(named: Iterable[Compared | Iterable[Compared]]) -> tuple[list[Run], dict[str, list[Runs]]]:
    """The named runs. For attacks and suites, their clean runs, and the runs of each attack that they share."""
    groups = (item if isinstance(item, Iterable) and not isinstance(item, str) else [item] for item in named)
    sources: list[Any] = [unpacked(source) for group in groups for source in group]
    attacks = list(filter(None, map(attacks_in, sources)))
    if 0 < len(attacks) < len(sources):
        raise UserError(
            "Name only runs, or only attacks and suites. "
            "An attack's or a suite's clean run is in its subfolder 'clean'."
        )
    runs = [] if attacks else [run for source in sources for run in load_runs(source)]
    if len(attacks or runs) < 2:
        raise UserError("Name at least two runs: the baseline first.")
    if runs:
        return runs, {}
    by_attack = shared_attacks(attacks)
    return [own["clean"] for own in next(iter(by_attack.values()))], by_attack


def _shared_metric(systems: list[System], metric: str) -> str:
    """The metric's own name, however it was typed. Every system must have it."""
    if metric.lower() in ("um", "sm") and systems[0].runs[0].free_form:
        raise UserError(f"{metric.upper()} does not apply to free-form answers, which are not spans. Use em or f1.")
    metric = choose("metric", metric, list(dict.fromkeys(name for system in systems for name in system.metrics)))
    if lacking := [system.name for system in systems if metric not in system.metrics]:
        raise UserError(f"{lacking[0]} has no {metric}. Add it with: dqbench score RUN --metric {metric}")
    if metric not in METRICS:
        require_same_metrics([run for system in systems for run in system.runs])
    return metric


def _with_attacks(clean: Comparison, by_attack: Mapping[str, list[Runs]], seed: int) -> Comparison:
    """Suites: after the test of the clean scores comes a test of the drops under each attack, corrected together."""
    tests = []
    for title, attacks in by_attack.items():
        (first, *others), rows = drops(attacks)
        if len(others) != len(clean.systems) - 1:
            continue  # The suites all belong to one system, so there is no second drop to compare with.
        for other, named in zip(others, clean.systems[1:], strict=True):
            (test,) = _tests(first, other, clean.metric, {title: rows}, seed, "attack")
            test["a"], test["b"] = clean.systems[0]["name"], named["name"]
            tests.append(test)
    _correct([[test] for test in tests])
    said = f"Before any attack: {clean.verdict} {of_attacks(tests)}" if tests else clean.verdict
    if any(test["significant"] for test in clean.comparisons) and any(test["significant"] for test in tests):
        said += " The weaker system has less to lose, so compare the attacked scores too."
    return replace(clean, by="attack", comparisons=clean.comparisons + tests, verdict=said)


def compare_systems(
    systems: list[System], metric: str = "f1", by: str | None = None, seed: int = 0, attacked: list[Row] | None = None
) -> Comparison:
    """`attacked` are the questions to test on, where the systems are drops."""
    first = systems[0].runs[0]
    rows = attacked or first.rows
    parts: dict[str | None, list[Row]] = {None: rows}
    if by is not None:
        slices = grouped(rows)
        by = choose("slice", by, slices)
        if by == FOUND:
            raise UserError(f"{FOUND} groups the questions differently for each system, so it cannot be paired.")
        parts.update(slices[by].items())
    tests = [_tests(systems[0], system, metric, parts, seed, by) for system in systems[1:]]
    _correct(tests)
    if metric == "f1" and not attacked:
        for system, (overall, *_) in zip(systems[1:], tests, strict=True):
            overall["errors"] = _error_parts(systems[0], system, [row.id for row in rows])
    comparisons = [entry for own in tests for entry in own]
    summaries = [system.summary(metric) for system in systems]
    note = first.record["data"]["note"]
    said = verdict(summaries, comparisons, drops=bool(attacked))
    return Comparison(metric, by, first.signature, note, summaries, comparisons, said, drops=bool(attacked))


def f1_lost(system: System) -> dict[str, float]:
    """By error kind, as a mean over the seeds. Empty for a summary that has no kinds."""
    seeds = [run.results.get("errors", {}) for run in system.runs]
    return {kind: fmean(errors[kind]["f1_lost"] for errors in seeds) for kind in seeds[0]} if all(seeds) else {}


def _error_parts(a: System, b: System, ids: Sequence[str]) -> dict[str, float]:
    """Error kinds depend on the utterance under every protocol, so both systems are first located in the same way."""
    if a.whole and b.whole:
        ours, theirs = (losses([row for rows in side.rows(ids) for row in rows]) for side in both_by_text(a, b))
        return {kind: ours[kind]["f1_lost"] - theirs[kind]["f1_lost"] for kind in ours}
    lost = f1_lost(b)
    return {kind: points - lost[kind] for kind, points in f1_lost(a).items() if kind in lost}


def _tests(
    a: System, b: System, metric: str, parts: dict[str | None, list[Row]], seed: int, by: str | None
) -> list[SystemTest]:
    """A test of each part, the overall one first. Holm's correction comes later, since it needs all the tests."""
    a, b = on_like_footing(a, b, metric)
    tests = []
    for group, rows in parts.items():
        ids = [row.id for row in rows]
        test = a.test(b, metric, rows, seed)
        about = {
            "slice": None if group is None else by,
            "group": group,
            "p_adjusted": None,
            "significant": None,
            "by_text": len(a.by_text.intersection(ids)),
            "problems": {"a": a.problems(ids).total(), "b": b.problems(ids).total()},
        }
        tests.append(cast(SystemTest, {"a": a.name, "b": b.name, **test, **about}))
    return tests


def _correct(tests: list[list[SystemTest]]) -> None:
    """Holm's correction. A group that holds every question repeats the overall test, so the two count as one."""
    distinct: list[list[SystemTest]] = []
    for own in tests:
        distinct.append([entry for entry in own if entry["n"] == own[0]["n"]])
        distinct += [[entry] for entry in own if entry["n"] < own[0]["n"]]
    for same, adjusted in zip(distinct, holm([same[0]["p_clustered"] for same in distinct]), strict=True):
        for entry in same:
            entry["p_adjusted"], entry["significant"] = adjusted, None if adjusted is None else adjusted < ALPHA
