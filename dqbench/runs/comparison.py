"""Paired tests between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, NotRequired, cast

from dqbench.errors import UserError, at_least, choose
from dqbench.files import PathLike
from dqbench.runs.attack_run import AttackResult
from dqbench.runs.drops import drops, runs_of_attack
from dqbench.runs.references import load_runs
from dqbench.runs.store import Displayed, Run
from dqbench.runs.systems import System, SystemSummary, group_systems, require_comparable, require_same_metrics
from dqbench.scoring import METRICS, Row
from dqbench.scoring.paired import paired_test
from dqbench.scoring.results import PairedTest
from dqbench.scoring.statistics import ALPHA, holm
from dqbench.scoring.summary import grouped

if TYPE_CHECKING:
    import pandas


class SystemTest(PairedTest):
    """System `b` minus system `a`, overall or in one group of a slice.

    An overall test of F1 has `errors`: each error kind's part of the difference, positive where `b` loses less to it.
    """

    a: str
    b: str
    slice: str | None
    group: str | None
    p_adjusted: float | None
    significant: bool
    errors: NotRequired[dict[str, float]]


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """Paired tests of each system against the first: overall, then in each group of the slice `by`.

    With `drops`, the figures are what an attack changed, so a difference is positive where `b` loses less.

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
    *runs: PathLike | Run | AttackResult | Iterable[PathLike | Run | AttackResult],
    metric: str = "f1",
    by: str | None = None,
    seed: int = 0,
    data_dir: PathLike | None = None,
) -> Comparison:
    """Compare runs, given one by one or as a list, with the first. `seed` is the permutation test's.

    A run may be a `ref:NAME`, which is scored against the data in `data_dir`. Given attacks in the place of runs, it
    tests the difference between the models' drops, on the attacked questions.

    >>> dqbench.compare("ref:friendsqa-limn-quick", "runs/mine", by="question_type").verdict  # doctest: +SKIP
    """
    at_least("--seed", seed, 0)
    groups = (item if isinstance(item, Iterable) and not isinstance(item, str) else [item] for item in runs)
    sources: list[Any] = [source for group in groups for source in group]
    attacks = [found for source in sources if (found := runs_of_attack(source))]
    if 0 < len(attacks) < len(sources):
        raise UserError("Name only runs, or only attacks. An attack's runs are its folders clean, attack and control.")
    loaded = [] if attacks else [run for source in sources for run in load_runs(source, data_dir=data_dir)]
    if len(attacks or loaded) < 2:
        raise UserError("Name at least two runs: the baseline first.")
    if attacks:
        systems, attacked = drops(attacks)
    else:
        require_comparable(loaded)
        systems, attacked = group_systems(loaded), None
    metric = choose("metric", metric, list(dict.fromkeys(name for system in systems for name in system.metrics)))
    if lacking := [system.name for system in systems if metric not in system.metrics]:
        raise UserError(f"{lacking[0]} has no {metric}. Add it with: dqbench score RUN --metric {metric}")
    if metric not in METRICS:
        require_same_metrics([run for system in systems for run in system.runs])
    if len(systems) == len(systems[0].runs) == 1:  # A run against itself.
        systems = [replace(systems[0], name=f"{systems[0].name} #{number}") for number in (1, 2)]
    return compare_systems(systems, metric, by, seed, attacked)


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
        parts.update(slices[by].items())
    comparisons = [
        _test(systems[0], system, metric, part, seed, by, group)
        for system in systems[1:]
        for group, part in parts.items()
    ]
    for entry, adjusted in zip(comparisons, holm([entry["p_clustered"] for entry in comparisons]), strict=True):
        entry["p_adjusted"], entry["significant"] = adjusted, adjusted is not None and adjusted < ALPHA
    if metric == "f1" and not attacked:
        for system, entry in zip(systems[1:], (e for e in comparisons if e["group"] is None), strict=True):
            a, b = f1_lost(systems[0]), f1_lost(system)
            entry["errors"] = {kind: a[kind] - b[kind] for kind in a if kind in b}
    summaries = [system.summary(metric) for system in systems]
    note = first.record["data"]["note"]
    verdict = _verdict(systems, comparisons, drops=bool(attacked))
    return Comparison(metric, by, first.signature, note, summaries, comparisons, verdict, drops=bool(attacked))


def f1_lost(system: System) -> dict[str, float]:
    """By error kind, as a mean over the seeds. Empty for a summary that has no kinds."""
    seeds = [run.results.get("errors", {}) for run in system.runs]
    return {kind: fmean(errors[kind]["f1_lost"] for errors in seeds) for kind in seeds[0]} if all(seeds) else {}


def _test(
    a: System, b: System, metric: str, rows: Sequence[Row], seed: int, by: str | None, group: str | None
) -> SystemTest:
    """Before Holm's correction, which needs all the tests."""
    ids = [row.id for row in rows]
    test = paired_test(a.scores(metric, ids), b.scores(metric, ids), [row.dialogue for row in rows], seed, metric)
    sliced = None if group is None else by
    place = {"slice": sliced, "group": group, "p_adjusted": None, "significant": False}
    return cast(SystemTest, {"a": a.name, "b": b.name, **test, **place})


def _verdict(systems: list[System], comparisons: list[SystemTest], *, drops: bool) -> str:
    if not comparisons:
        return f"These runs are {len(systems[0].runs)} seeds of one system. Add another system's runs to test it."
    sentences = [_sentence(entry, drops) for entry in comparisons if entry["group"] is None]
    if any(entry["group"] for entry in comparisons):
        clear = [
            f"{entry['group']} ({entry['b']}, {entry['difference']:+.1f})"
            for entry in comparisons
            if entry["group"] and entry["significant"]
        ]
        sentences.append(f"By slice, the difference is significant in {', '.join(clear) or 'no group'}.")
    if any(len(system.runs) == 1 for system in systems):
        sentences.append("With only one seed of a system, this speaks of these checkpoints, not of the models.")
    return " ".join(sentences)


def _sentence(entry: SystemTest, drops: bool) -> str:
    a, b, metric, difference = entry["a"], entry["b"], entry["metric"], entry["difference"]
    metric = metric.upper() if metric in METRICS else metric
    if entry["ties"] == entry["n"]:
        return f"{b} and {a} {'lose' if drops else 'have'} the same {metric} on every question."
    if entry["interval"] is None:
        return f"{b} differs from {a} by {difference:+.1f} {metric}, but {entry['reason']} allow no test."
    low, high = entry["interval"]
    figures = f"{difference:+.1f} {metric}, 95% interval {low:+.1f} to {high:+.1f}"
    if entry["significant"]:
        claims = ("loses less", "loses more") if drops else ("is better", "is worse")
        return f"The data support that {b} {claims[difference < 0]} than {a} ({figures})."
    corrected = " once Holm's correction is made" if (entry["p_clustered"] or 0) < ALPHA else ""
    return (
        f"The data do not show a difference between {b} and {a}{corrected} ({figures}); "
        f"this test set can reliably detect one of {entry['detectable']:.1f} or more."
    )
