"""`dqbench attack`: make the attacked questions, and have them answered here or elsewhere."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from dqbench import processes
from dqbench.adapters import Model, ModelSpec
from dqbench.adapters.spec import ModelArguments, Purpose
from dqbench.console import duration, notice
from dqbench.data import Dataset, load_dataset
from dqbench.data import export as exports
from dqbench.data.predictions import read_predictions
from dqbench.errors import UserError, at_least, choose
from dqbench.files import PathLike
from dqbench.knowledge.choice import KnowledgeChoice, Request
from dqbench.runs.attack_plan import Plan, Planner
from dqbench.runs.attack_run import ATTACK_SUMMARY, Answerer, AttackResult, score_attack
from dqbench.runs.attack_summary import coverage
from dqbench.runs.elsewhere import Bundle
from dqbench.runs.evaluation import knowledge_for, ready_model, run_model
from dqbench.runs.predictions import Given, checked_answers, score_given
from dqbench.runs.scorer import Scorer
from dqbench.runs.store import Run
from dqbench.runs.suite import SUITE, SuiteResult, plan_suite, score_suite
from dqbench.runs.writer import run_folder
from dqbench.scoring import Row

_ENOUGH_TO_TIME = 16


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
    export_all: PathLike | None = None,
    layout: str = "native",
    predictions: PathLike | None = None,
    model_name: str | None = None,
    model_seed: int | None = None,
    knowledge: Request = None,
    protocol: str = "squad",
    metrics: Any = None,
    judge: str | None = None,
    judge_options: Mapping[str, Any] | None = None,
    limit: int | None = None,
    abstain: bool = False,
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    **how: Unpack[ModelArguments],
) -> Any:
    """Attack a split with `name` (built in, or your own), and score `model` on it or `export` it, or both.

    It returns an `AttackResult`, or for "suite" a `SuiteResult`. `attack_options` go to the attack, as in
    `{"style": "decoy"}`. For a model elsewhere, `export_all` writes all its questions in a `layout`, and the same call
    with `predictions` scores its answers, as those of `model_name` and `model_seed`. The rest are `evaluate`'s.

    >>> dqbench.attack("rename", "lexical", "demo", seed=1).results["coverage"]
    100.0
    """
    scorer, layout = Scorer.of(protocol, metrics, judge, judge_options), choose("layout", layout, exports.LAYOUTS)
    at_least("--worst-of", worst_of, 1)
    spec, is_suite = ModelSpec.of(model, **how), isinstance(name, str) and name.lower() == SUITE
    _check_request(spec, is_suite, worst_of, export, export_all, predictions)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    choice = KnowledgeChoice.of(knowledge, whole, None, data_dir)
    data, options = choice.given(whole).head(limit), attack_options or {}
    target = Path(place).expanduser() if (place := export or export_all) else None
    if target:
        inputs = [whole.origin, *choice.files, predictions, options.get("file")]
        exports.require_exportable(target, [str(path) for path in inputs if path])
    planner = Planner(data, whole, data_dir, seed, worst_of)
    plans, unsuited = plan_suite(planner, options) if is_suite else ({"": planner.plan(name, options)}, {})
    title, bundle = SUITE if is_suite else plans[""].method.name, Bundle(data, plans)

    answer: Answerer | None = None
    if predictions:
        path = Path(predictions).expanduser()
        answer = _from_file(path, bundle, choice, scorer, model_name, model_seed, overwrite)
        folder = run_folder(out, model_name or path.stem, data.name, title)
    elif not spec.is_empty:
        purpose = Purpose(data.name, data_dir, knowledge)
        loaded = ready_model(spec, purpose, whole)
        folder = run_folder(out, loaded.name, data.name, title)
        choice = knowledge_for(loaded, purpose, whole)
        total = _announce(plans, data, folder, overwrite) if is_suite else 0
        answer = _Asker(loaded, choice, scorer, folder, overwrite, total)

    if answer and is_suite:
        result: Any = score_suite(plans, unsuited, data, answer, folder, overwrite)
    elif answer:
        result = score_attack(plans[""], data, answer, folder, overwrite)
    else:
        made = {key: _unscored(plan) for key, plan in plans.items()}
        result = SuiteResult(made, unsuited) if is_suite else made[""]
    if target is None:
        return result
    questions = bundle.dataset(passages=layout == "squad") if export_all else result.dataset
    processes.on_first(lambda: exports.export(choice.predicted(questions), target, layout))
    if export_all:
        notice(f"Answer the {len(questions):,} questions, then repeat this with --predictions FILE for --export-all.")
    if is_suite:
        return replace(result, export=str(place))
    return replace(result, results=result.results | {"export": str(place)})


def _check_request(
    spec: ModelSpec,
    is_suite: bool,
    worst_of: int,
    export: PathLike | None,
    export_all: PathLike | None,
    predictions: PathLike | None,
) -> None:
    if spec.is_empty and not (export or export_all or predictions):
        raise UserError("Give a --model to attack, or --export FILE. For a model elsewhere, give --export-all FILE.")
    if worst_of > 1 and (spec.is_empty or export_all):
        raise UserError("--worst-of needs a --model to hurt, and cannot go with --export-all.")
    if predictions and not spec.is_empty:
        raise UserError("Give --model or --predictions, not both.")
    if export and (export_all or is_suite):
        raise UserError("--export writes one attack's questions alone. Give only --export-all.")


def _unscored(plan: Plan) -> AttackResult:
    return AttackResult(coverage(plan.method, plan.candidates[0]), {}, plan.candidates[0].data)


def _announce(plans: Mapping[str, Plan], data: Dataset, folder: Path, overwrite: bool) -> int:
    left = [plan for key, plan in plans.items() if overwrite or not (folder / key / ATTACK_SUMMARY).exists()]
    total = sum(plan.questions for plan in left) + (len(data) if len(left) == len(plans) else 0)
    notice(f"The suite has {len(plans)} attacks, and up to {total:,} questions to ask.")
    return total


@dataclass
class _Asker:
    """Asks a model in this process. Given the `total` of questions, it tells their time once it knows the pace."""

    model: Model
    knowledge: KnowledgeChoice
    scorer: Scorer
    folder: Path
    overwrite: bool
    total: int
    began: float = field(init=False, default=0)

    def __call__(self, data: Dataset, known: Mapping[str, Row], folder: Path) -> Run:
        if len(known) < len(data):
            part = " ".join(folder.relative_to(self.folder).parts).capitalize()
            notice(f"{part}: {len(data) - len(known):,} questions to ask")
        data, self.began = self.knowledge.predicted(data), time.monotonic()
        return run_model(self.model, data, self.scorer, folder, self.overwrite, known, self.folder, self._tell_time)

    def _tell_time(self, answered: int) -> None:
        if self.total and answered * processes.count() >= _ENOUGH_TO_TIME:
            seconds = (time.monotonic() - self.began) / answered / processes.count() * self.total
            notice(f"At the pace of the first {answered} answers, expect about {duration(seconds)} in all.")
            self.total = 0


def _from_file(
    path: Path,
    bundle: Bundle,
    knowledge: KnowledgeChoice,
    scorer: Scorer,
    name: str | None,
    seed: int | None,
    overwrite: bool,
) -> Answerer:
    answers = bundle.sorted_answers(checked_answers(read_predictions(path), str(path)), path)

    def answer(data: Dataset, known: Mapping[str, Row], folder: Path) -> Run:
        given = Given(answers[data.attack], str(path), name, seed)
        return score_given(given, knowledge.predicted(data), scorer, folder, overwrite)

    return answer
