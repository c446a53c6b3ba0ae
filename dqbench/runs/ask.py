"""Ask a model one question about a transcript, without saving a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from dqbench.adapters.lookup import load
from dqbench.adapters.spec import ModelArguments, ModelSpec, Purpose
from dqbench.console import notice
from dqbench.data.transcripts import read_transcript
from dqbench.dialogue import Dialogue, Example, Prediction, Query
from dqbench.errors import UserError
from dqbench.files import PathLike
from dqbench.knowledge.predictors import Predictors
from dqbench.scoring import score_row


def ask(
    model: Any,
    transcript: PathLike | Dialogue,
    question: str,
    *,
    abstain: bool = False,
    dataset: str = "friendsqa",
    data_dir: PathLike | None = None,
    **how: Unpack[ModelArguments],
) -> Prediction:
    """Answer one question about a transcript, in any known format. `dataset` chooses an architecture's checkpoint.

    >>> talk = dqbench.Dialogue("talk", (dqbench.Utterance(("Ben",), "I left the ladder in the van."),))
    >>> dqbench.ask("lexical", talk, "Where is the ladder?").text
    'in the van'
    """
    dialogue = transcript if isinstance(transcript, Dialogue) else read_transcript(Path(transcript).expanduser())
    if not question.strip():
        raise UserError("The question is empty. Give it in quotation marks after the transcript.")
    loaded = load(ModelSpec.of(model, **how), Purpose(dataset, data_dir))
    loaded.prepare(tuple)
    if loaded.reads_knowledge and not dialogue.knowledge:
        predictors = Predictors.load()
        notice(f"Knowledge: {predictors.label}")
        dialogue = replace(dialogue, knowledge=predictors.predict(dialogue))
    query = Query("question", question, dialogue, abstain)
    return score_row(Example(query, ()), loaded.predict([query])[0]).prediction
