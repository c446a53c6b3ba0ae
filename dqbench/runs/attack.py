"""Run a model on clean, attacked and control copies of a split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

from dqbench import attacks, processes, schema
from dqbench.adapters import Model, ModelSpec
from dqbench.adapters.spec import ModelArguments, Purpose
from dqbench.attacks import Attack, Attacked
from dqbench.attacks.builder import labelled
from dqbench.console import notice
from dqbench.data import Dataset, load_dataset
from dqbench.data.catalog import training_examples
from dqbench.data.export import require_exportable
from dqbench.data.records import read_json
from dqbench.errors import UserError, at_least, choose
from dqbench.files import PathLike, not_ours, starts_with
from dqbench.knowledge.choice import KnowledgeChoice, Request
from dqbench.runs.attack_summary import AttackSummary, Coverage, coverage, is_summary_of, summarize_attack
from dqbench.runs.evaluation import knowledge_for, ready_model, run_model
from dqbench.runs.store import Displayed, Run, open_run
from dqbench.runs.writer import run_folder
from dqbench.scoring import PROTOCOLS, Row

ATTACK_SUMMARY = "attack.json"


@dataclass(frozen=True, repr=False)
class AttackResult(Displayed):
    """An attack's outcome. `results` is what `--json` prints, and `dataset` the attacked questions.

    `runs` has "clean", "attack" and "control". When only exporting it is empty, and `results` is the coverage alone.

    >>> sorted(dqbench.attack("distractor", "lexical", "demo").runs)
    ['attack', 'clean', 'control']
    """

    results: Coverage
    runs: dict[str, Run]
    dataset: Dataset

    @property
    def summary(self) -> AttackSummary | None:
        return cast(AttackSummary, self.results) if self.runs else None

    def to_json(self) -> dict[str, Any]:
        return dict(self.results)

    def __repr__(self) -> str:
        scores = "".join(f"; {name} F1 {run.metrics['f1']:.1f}" for name, run in self.runs.items())
        return f"<AttackResult {self.dataset.attack}: {self.results['attacked']:,} questions attacked{scores}>"


def attack(
    name: Any = "distractor",
    model: Any = None,
    dataset: PathLike | Dataset = "friendsqa",
    split: str = "test",
    *,
    attack_options: Mapping[str, Any] | None = None,
    seed: int = 0,
    worst_of: int = 1,
    export: PathLike | None = None,
    knowledge: Request = None,
    protocol: str = "squad",
    limit: int | None = None,
    abstain: bool = False,
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    **how: Unpack[ModelArguments],
) -> AttackResult:
    """Attack a split with `name` (built in, or your own), and score `model` on it or `export` it, or both.

    `attack_options` go to the attack, as in `{"style": "decoy"}`. The other arguments are `evaluate`'s.

    >>> dqbench.attack("rename", "lexical", "demo", seed=1).results["coverage"]
    100.0
    """
    protocol = choose("protocol", protocol, PROTOCOLS)
    at_least("--worst-of", worst_of, 1)
    spec = ModelSpec.of(model, **how)
    if spec.is_empty and (export is None or worst_of > 1):
        need = "--worst-of needs a --model to hurt." if export else "Give a --model to attack, or --export FILE."
        raise UserError(need)
    method = attacks.load_attack(name, attack_options)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    choice = KnowledgeChoice.of(knowledge, whole, None, data_dir)
    data = choice.given(whole).head(limit)
    if export is not None:
        require_exportable(Path(export).expanduser(), [whole.origin, *choice.files])
    examples = training_examples(whole, data_dir) if hasattr(method.target, "prepare") else ()
    candidates = [attacks.build(method, data, seed=seed, train=examples, candidate=k) for k in range(worst_of)]
    chosen = candidates[0]
    if not chosen.changed:
        reasons = "; ".join(f"{count} {reason}" for reason, count in chosen.skipped.items()) or "none is in scope"
        raise UserError(f"The attack changed none of the {len(data):,} questions ({reasons}). Try other questions.")
    runs: dict[str, Run] = {}
    results = coverage(chosen)
    if not spec.is_empty:
        purpose = Purpose(data.name, data_dir, knowledge)
        loaded = ready_model(spec, purpose, whole)
        folder = run_folder(out, loaded.name, data.name, method.name)
        processes.on_first(lambda: _clear_summary(folder / ATTACK_SUMMARY, overwrite))
        choice = knowledge_for(loaded, purpose, whole)
        runner = _Runner(loaded, choice, protocol, folder, overwrite)
        runs["clean"] = runner.run("clean", data, {})
        known: dict[str, Row] = {}
        if worst_of > 1:
            chosen, known = _worst(candidates, runner, runs["clean"], method, seed)
        unchanged = _unchanged(runs["clean"], chosen)
        runs["attack"] = runner.run("attack", chosen.data, unchanged | known)
        if chosen.control:
            runs["control"] = runner.run("control", chosen.control, unchanged)
        results = summary = summarize_attack(chosen, runs)
        processes.on_first(lambda: schema.save(folder / ATTACK_SUMMARY, AttackSummary, summary))
    if export is not None:
        processes.on_first(lambda: choice.predicted(chosen.data).save(Path(export).expanduser()))
        results["export"] = str(export)
    return AttackResult(results, runs, chosen.data)


@dataclass(frozen=True)
class _Runner:
    model: Model
    knowledge: KnowledgeChoice
    protocol: str
    folder: Path
    overwrite: bool

    def run(self, part: str, data: Dataset, known: Mapping[str, Row]) -> Run:
        notice(f"{part.capitalize()}: {len(data) - len(known):,} questions to ask")
        data = self.knowledge.predicted(data)
        return run_model(self.model, data, self.protocol, self.folder / part, self.overwrite, known, self.folder)


def open_attack(folder: Path) -> tuple[AttackSummary, dict[str, Run]]:
    """A stored attack's summary and its runs, checked against each other."""
    found = read_json(folder / ATTACK_SUMMARY)[0]
    try:
        summary = schema.checked(AttackSummary, found.fields)
    except UserError as error:
        raise found.error(f"{error} The attack is damaged: repeat its command.") from None
    # A summary may be kept with its clean run alone.
    parts = ["clean", *(part for part in ("attack", "control") if part in summary["runs"] and (folder / part).exists())]
    runs = {part: open_run(folder / part) for part in parts}
    if not is_summary_of(summary, runs):
        raise found.error("this is not of the runs beside it. Repeat the attack's command.")
    return summary, runs


def _clear_summary(path: Path, overwrite: bool) -> None:
    """An earlier summary must not outlive the runs that it was of."""
    if path.exists() and not starts_with(path, '{\n "n": '):
        raise not_ours(path)
    if overwrite:
        path.resolve().unlink(missing_ok=True)


def _unchanged(clean: Run, attacked: Attacked) -> dict[str, Row]:
    return {row.id: row for row in clean.rows if row.id not in attacked.changed}


def _worst(
    candidates: list[Attacked], runner: _Runner, clean: Run, method: Attack, seed: int
) -> tuple[Attacked, dict[str, Row]]:
    """For each question, the candidate with the lowest F1, with its control and its scored answer."""
    tried = [runner.run(f"candidate-{k}", c.data, _unchanged(clean, c)).rows for k, c in enumerate(candidates, 1)]
    picks = [
        min(range(len(candidates)), key=lambda k: (row.id not in candidates[k].changed, tried[k][index].scores["f1"]))
        for index, row in enumerate(clean.rows)
    ]

    def assembled(parts: list[Dataset], *, control: bool) -> Dataset:
        data = parts[0].with_examples(parts[k].examples[i] for i, k in enumerate(picks))
        return labelled(data, method, seed, control=control, worst_of=len(candidates))

    controls = [candidate.control for candidate in candidates if candidate.control]
    changed = frozenset[str]().union(*(candidate.changed for candidate in candidates))
    skipped = candidates[0].eligible - len(changed)
    chosen = replace(
        candidates[0],
        data=assembled([candidate.data for candidate in candidates], control=False),
        control=assembled(controls, control=True) if controls else None,
        changed=changed,
        skipped={"no candidate could be made": skipped} if skipped else {},
    )
    return chosen, {tried[k][i].id: tried[k][i] for i, k in enumerate(picks)}
