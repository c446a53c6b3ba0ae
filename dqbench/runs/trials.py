"""Try a model without saving a run: one question, or the contract's checks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqbench.adapters import ModelRequest, load_model
from dqbench.adapters.check import Finding, check_model
from dqbench.console import notice
from dqbench.data import load_dataset
from dqbench.data.transcript import read_transcript
from dqbench.dialogue import Dialogue, Example, Prediction, Query
from dqbench.errors import UserError
from dqbench.files import PathLike
from dqbench.knowledge import KnowledgeChoice
from dqbench.knowledge.predictors import Predictors
from dqbench.runs.evaluation import ready_model
from dqbench.scoring import score_row

_CHECKED_QUESTIONS = 24


def ask(
    model: Any,
    transcript: PathLike | Dialogue,
    question: str,
    *,
    options: Mapping[str, Any] | None = None,
    checkpoint: PathLike | None = None,
    train: bool = True,
    device: str = "auto",
    precision: str = "auto",
    abstain: bool = False,
    dataset: str = "friendsqa",
    data_dir: PathLike | None = None,
) -> Prediction:
    """Answer one question about a `Name: text` file. `dataset` chooses a reference model's checkpoint."""
    dialogue = transcript if isinstance(transcript, Dialogue) else read_transcript(Path(transcript).expanduser())
    if not question.strip():
        raise UserError("The question is empty. Give it in quotation marks after the transcript.")
    loaded = load_model(model, ModelRequest(options or {}, device, precision, checkpoint, train, dataset, data_dir))
    loaded.prepare(tuple)
    if loaded.reads_knowledge and not dialogue.knowledge:
        predictors = Predictors.load()
        notice(f"Knowledge: {predictors.label}")
        dialogue = replace(dialogue, knowledge=predictors.predict(dialogue))
    query = Query("question", question, dialogue, abstain)
    return score_row(Example(query, ()), loaded.predict([query])[0]).prediction


def check(
    model: Any,
    *,
    options: Mapping[str, Any] | None = None,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> list[Finding]:
    """Hold an adapter to the contract, on questions from across the sample."""
    data = load_dataset("demo")
    loaded = ready_model(model, ModelRequest(options or {}, device, precision, checkpoint, dataset="demo"), data)
    if loaded.reads_knowledge:
        data = KnowledgeChoice(("predicted",)).attach(data)
    last = len(data) - 1
    chosen = [data.queries[last * step // (_CHECKED_QUESTIONS - 1)] for step in range(_CHECKED_QUESTIONS)]
    return check_model(loaded, [replace(q, may_abstain=bool(index % 2)) for index, q in enumerate(chosen)])
