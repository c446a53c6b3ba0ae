"""Run a model on clean, attacked and control copies of a split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dqbench import attacks, processes
from dqbench.adapters import Model, ModelRequest
from dqbench.attacks import Attacked
from dqbench.console import notice
from dqbench.data import Dataset, load_dataset
from dqbench.data.catalog import training_examples
from dqbench.errors import UserError, at_least, choose
from dqbench.files import PathLike, write_json
from dqbench.knowledge.choice import KnowledgeChoice, Request
from dqbench.runs.attack_summary import coverage, summarize_attack
from dqbench.runs.evaluation import knowledge_for, ready_model, run_model
from dqbench.runs.store import Displayed, Run, run_folder
from dqbench.scoring import PROTOCOLS, Row

ATTACK_SUMMARY = "attack.json"


@dataclass(frozen=True, repr=False)
class AttackResult(Displayed):
    """`results` is what `--json` prints. `runs` has "clean", "attack" and "control", unless only exporting."""

    results: dict[str, Any]
    runs: dict[str, Run]
    dataset: Dataset

    def to_json(self) -> dict[str, Any]:
        return self.results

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
    options: Mapping[str, Any] | None = None,
    knowledge: Request = None,
    checkpoint: PathLike | None = None,
    train: bool = True,
    device: str = "auto",
    precision: str = "auto",
    protocol: str = "squad",
    limit: int | None = None,
    abstain: bool = False,
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> AttackResult:
    """Attack a split with `name` (built in, or your own), and score `model` on it or `export` it, or both.

    `attack_options` go to the attack, as in `{"style": "decoy"}`. The other arguments are `evaluate`'s.
    """
    protocol = choose("protocol", protocol, PROTOCOLS)
    at_least("--worst-of", worst_of, 1)
    if model is None and (export is None or worst_of > 1):
        need = "--worst-of needs a --model to hurt." if export else "Give a --model to attack, or --export FILE."
        raise UserError(need)
    method = attacks.load_attack(name, attack_options)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    choice = KnowledgeChoice.of(knowledge, whole, None, data_dir)
    data = choice.given(whole).head(limit)
    examples = training_examples(whole, data_dir) if hasattr(method.target, "prepare") else ()
    candidates = [attacks.build(method, data, seed=seed, train=examples, candidate=k) for k in range(worst_of)]
    chosen = candidates[0]
    if not chosen.changed:
        reasons = "; ".join(f"{count} {reason}" for reason, count in chosen.skipped.items()) or "none is in scope"
        raise UserError(f"The attack changed none of the {len(data):,} questions ({reasons}). Try more questions.")
    runs: dict[str, Run] = {}
    results = coverage(chosen)
    if model is not None:
        request = ModelRequest(options or {}, device, precision, checkpoint, train, data.name, data_dir, knowledge)
        loaded = ready_model(model, request, whole)
        folder = run_folder(out, loaded.name, data.name, method.name)
        choice = knowledge_for(loaded, request, whole)
        runner = _Runner(loaded, choice, protocol, folder, overwrite)
        runs["clean"] = runner.run("clean", data, {})
        known: dict[str, Row] = {}
        if worst_of > 1:
            chosen, known = _worst(candidates, runner, runs["clean"], method.label(seed=seed, worst_of=worst_of))
        unchanged = _unchanged(runs["clean"], chosen)
        runs["attack"] = runner.run("attack", chosen.data, unchanged | known)
        if chosen.control:
            runs["control"] = runner.run("control", chosen.control, unchanged)
        results = summarize_attack(chosen, runs) | {"run": str(folder)}
        processes.on_first(lambda: write_json(folder / ATTACK_SUMMARY, results))
    if export is not None:
        processes.on_first(lambda: choice.predicted(chosen.data).save(Path(export).expanduser()))
        results |= {"export": str(export)}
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


def _unchanged(clean: Run, attacked: Attacked) -> dict[str, Row]:
    return {row.id: row for row in clean.rows if row.id not in attacked.changed}


def _worst(candidates: list[Attacked], runner: _Runner, clean: Run, label: str) -> tuple[Attacked, dict[str, Row]]:
    """For each question, the candidate with the lowest F1, with its control and its scored answer."""
    tried = [runner.run(f"candidate-{k}", c.data, _unchanged(clean, c)).rows for k, c in enumerate(candidates, 1)]
    picks = [
        min(range(len(candidates)), key=lambda k: (row.id not in candidates[k].changed, tried[k][index].scores["f1"]))
        for index, row in enumerate(clean.rows)
    ]

    def assembled(parts: list[Dataset], attack: str) -> Dataset:
        return replace(parts[0].with_examples(parts[k].examples[i] for i, k in enumerate(picks)), attack=attack)

    controls = [candidate.control for candidate in candidates if candidate.control]
    changed = frozenset[str]().union(*(candidate.changed for candidate in candidates))
    skipped = candidates[0].eligible - len(changed)
    chosen = replace(
        candidates[0],
        data=assembled([candidate.data for candidate in candidates], label),
        control=assembled(controls, f"control:{label}") if controls else None,
        changed=changed,
        skipped={"no candidate could be made": skipped} if skipped else {},
    )
    return chosen, {tried[k][i].id: tried[k][i] for i, k in enumerate(picks)}
