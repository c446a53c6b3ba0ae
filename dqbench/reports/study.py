"""Sort the runs that a report was given: by test set, then by system, with the attacks on each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dqbench.console import warn
from dqbench.data.records import read_json
from dqbench.errors import UserError
from dqbench.files import PathLike
from dqbench.runs.robustness import ATTACK_SUMMARY, AttackResult
from dqbench.runs.store import SUMMARY, Run, load_run
from dqbench.runs.systems import System, group_systems, unseeded

Source = PathLike | Run | AttackResult
_TITLES = {"friendsqa": "FriendsQA", "molweni": "Molweni", "squad2": "SQuAD 2.0", "demo": "Sample"}


@dataclass(frozen=True)
class Attack:
    """One attack on one run. `results` is the content of `attack.json`."""

    folder: Path
    clean: Run
    results: dict[str, Any]

    @property
    def name(self) -> str:
        return unseeded(self.results["name"])


@dataclass
class Benchmark:
    """Runs that answer the same questions under one protocol. `attacks` are by system name, then attack name."""

    title: str
    systems: list[System]
    attacks: dict[str, dict[str, list[Attack]]] = field(default_factory=dict)

    @property
    def first(self) -> Run:
        return self.systems[0].runs[0]


def gather(sources: Iterable[Source | Iterable[Source]]) -> list[Benchmark]:
    flat = (s for item in sources for s in (item if isinstance(item, Iterable) and type(item) is not str else [item]))
    found = [item for source in flat for item in _open(source)]
    if not found:
        raise UserError("Name at least one run.")
    runs: dict[Any, Run] = {}
    for item in found:
        run = item.clean if isinstance(item, Attack) else item
        runs.setdefault(_content(run), run)
    by_questions: dict[Any, list[Run]] = {}
    for run in runs.values():
        record = run.record
        key = (record["data"]["fingerprint"], record["protocol"], record["metric_version"], _attack_of(run))
        by_questions.setdefault(key, []).append(run)
    benchmarks = [Benchmark(_title(group[0]), group_systems(group)) for group in by_questions.values()]
    titles = [benchmark.title for benchmark in benchmarks]
    attacks = {(_content(a.clean), a.results["signature"]): a for a in found if isinstance(a, Attack)}
    for number, benchmark in enumerate(benchmarks, 1):
        benchmark.title += f" #{number}" * (titles.count(benchmark.title) > 1)
        for system in benchmark.systems:
            for (content, _), attack in attacks.items():
                if any(runs[content] is run for run in system.runs):
                    benchmark.attacks.setdefault(system.name, {}).setdefault(attack.name, []).append(attack)
    return benchmarks


def _open(source: Source) -> Iterator[Run | Attack]:
    if isinstance(source, AttackResult):
        if not source.runs:
            raise UserError("That attack was only exported, so it has no scores. Give it a model.")
        source = source.results["run"]
    path = source.path if isinstance(source, Run) else Path(source).expanduser()
    path = (path.parent if path.name in (SUMMARY, ATTACK_SUMMARY) else path).resolve()
    if path.name in ("attack", "control") and (path.parent / ATTACK_SUMMARY).is_file():
        path = path.parent
    if (path / SUMMARY).is_file() or not path.is_dir():
        yield load_run(source)
    elif not (inside := list(_search(path))):
        raise UserError(f"{source} holds no finished run. dqbench eval, score and attack make runs.")
    else:
        yield from inside


def _search(folder: Path) -> Iterator[Run | Attack]:
    if (folder / ATTACK_SUMMARY).is_file():
        summary = read_json(folder / ATTACK_SUMMARY)[0]
        for key in ("name", "signature", "clean", "attack", "difference", "subset", "question_type", "tests"):
            if key not in summary.fields:
                raise summary.error(f"{key!r} is missing, so the attack is damaged. Repeat its command.")
        attack = Attack(folder, load_run(folder / "clean"), summary.fields)
        if attack.clean.metrics != attack.results["clean"]:
            raise summary.error("this is not of the runs beside it. Repeat the attack's command.")
        yield attack
    elif (folder / SUMMARY).is_file():
        try:
            yield load_run(folder)
        except UserError as error:
            warn(f"Left out of the report: {error}")
    else:
        for inner in sorted(path for path in folder.iterdir() if path.is_dir() and not path.is_symlink()):
            yield from _search(inner)


def _content(run: Run) -> tuple[str, ...]:
    """Equal for two copies of one run, such as a plain one and an attack's clean one."""
    return run.name, run.signature, repr([run.record["model"][key] for key in ("options", "details")]), repr(run.slices)


def _attack_of(run: Run) -> str:
    data = run.record["data"]
    return str(data["content_fingerprint"]) if data["attack"] == "exported" else unseeded(data["attack"] or "")


def _title(run: Run) -> str:
    data = run.record["data"]
    words = [_TITLES.get(data["name"], Path(data["name"]).name), "" if data["split"] == "file" else data["split"]]
    words.append(f"(first {run.n:,})" if "only the first" in data["note"] else "")
    words.append("" if run.record["protocol"] == "squad" else f"({run.record['protocol']})")
    words.append(f"under {unseeded(data['attack'])}" if data["attack"] else "")
    return " ".join(filter(None, words))
