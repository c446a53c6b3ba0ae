"""Paired tests between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from dqbench.errors import UserError, at_least, choose
from dqbench.files import PathLike
from dqbench.runs.store import Displayed, Run, load_run
from dqbench.runs.systems import System, group_systems, require_comparable
from dqbench.scoring import METRICS, Row
from dqbench.scoring.paired import paired_test
from dqbench.scoring.statistics import ALPHA, holm
from dqbench.scoring.summary import grouped


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """`comparisons` has each system against the first: overall, then in each group of the slice `by`."""

    metric: str
    by: str | None
    signature: str
    note: str
    systems: list[dict[str, Any]]
    comparisons: list[dict[str, Any]]
    verdict: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"


def compare(
    *runs: PathLike | Run | Iterable[PathLike | Run], metric: str = "f1", by: str | None = None, seed: int = 0
) -> Comparison:
    """Compare runs, given one by one or as a list, with the first. `seed` is the permutation test's."""
    metric = choose("metric", metric, METRICS)
    at_least("--seed", seed, 0)
    groups = (item if isinstance(item, Iterable) and not isinstance(item, str) else [item] for item in runs)
    loaded = [load_run(run) for group in groups for run in group]
    if len(loaded) < 2:
        raise UserError("Name at least two runs: the baseline first.")
    require_comparable(loaded)
    systems, rows = group_systems(loaded), loaded[0].rows
    parts: dict[str | None, list[Row]] = {None: rows}
    if by is not None:
        slices = grouped(rows)
        by = choose("slice", by, slices)
        parts.update(slices[by].items())
    comparisons: list[dict[str, Any]] = [
        _test(systems[0], system, metric, part, seed) | {"slice": None if group is None else by, "group": group}
        for system in systems[1:]
        for group, part in parts.items()
    ]
    for entry, adjusted in zip(comparisons, holm([entry["p_clustered"] for entry in comparisons]), strict=True):
        entry |= {"p_adjusted": adjusted, "significant": adjusted is not None and adjusted < ALPHA}
    summaries = [system.summary(metric) for system in systems]
    note = loaded[0].record["data"]["note"]
    return Comparison(metric, by, loaded[0].signature, note, summaries, comparisons, _verdict(systems, comparisons))


def _test(a: System, b: System, metric: str, rows: Sequence[Row], seed: int) -> dict[str, Any]:
    ids = [row.id for row in rows]
    test = paired_test(a.scores(metric, ids), b.scores(metric, ids), [row.dialogue for row in rows], seed)
    return {"a": a.name, "b": b.name, "metric": metric, **test}


def _verdict(systems: list[System], comparisons: list[dict[str, Any]]) -> str:
    if not comparisons:
        return f"These runs are {len(systems[0].runs)} seeds of one system. Add another system's runs to test it."
    sentences = [_sentence(entry) for entry in comparisons if entry["group"] is None]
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


def _sentence(entry: dict[str, Any]) -> str:
    a, b, metric, difference = entry["a"], entry["b"], entry["metric"].upper(), entry["difference"]
    if entry["ties"] == entry["n"]:
        return f"{b} and {a} have the same {metric} on every question."
    if entry["interval"] is None:
        return f"{b} differs from {a} by {difference:+.1f} {metric}, but {entry['reason']} allow no test."
    low, high = entry["interval"]
    figures = f"{difference:+.1f} {metric}, 95% interval {low:+.1f} to {high:+.1f}"
    if entry["significant"]:
        return f"The data support that {b} is {'better' if difference > 0 else 'worse'} than {a} ({figures})."
    corrected = " once Holm's correction is made" if entry["p_clustered"] < ALPHA else ""
    return (
        f"The data do not show a difference between {b} and {a}{corrected} ({figures}); "
        f"this test set can reliably detect one of {entry['detectable']:.1f} or more."
    )
