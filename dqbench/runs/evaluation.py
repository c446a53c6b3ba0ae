"""Ask a model every question of a split."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from dqbench import processes
from dqbench.adapters import Model, ModelRequest, load_model
from dqbench.console import notice, progress, warn
from dqbench.data import Dataset, load_dataset
from dqbench.data.catalog import training_examples
from dqbench.dialogue import Example, Prediction
from dqbench.errors import choose
from dqbench.files import PathLike
from dqbench.knowledge.choice import KnowledgeChoice, Request
from dqbench.runs.store import Run, RunWriter, describe, writing
from dqbench.scoring import PROTOCOLS, Row, score_row

# Questions per call of predict(). The first call is small, so that a fault or an estimate comes soon.
# The largest is shared among the processes, since it is what a kill can lose.
_FIRST_CALL, _LARGEST_CALL = 16, 256


def evaluate(
    model: Any,
    dataset: PathLike | Dataset = "friendsqa",
    split: str = "test",
    *,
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
) -> Run:
    """Score `model` (a name, an adapter or a function) on a split, and save the run.

    The run goes to `out`, where an unfinished one of the same model and data resumes, or else to a new
    folder under ./runs. A reference model with no checkpoint is trained first, unless `train` is false.
    """
    protocol = choose("protocol", protocol, PROTOCOLS)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    data = KnowledgeChoice.of(knowledge, whole, None, data_dir).given(whole).head(limit)
    request = ModelRequest(options or {}, device, precision, checkpoint, train, data.name, data_dir, knowledge)
    loaded = ready_model(model, request, whole)
    return run_model(loaded, knowledge_for(loaded, request, whole).predicted(data), protocol, out, overwrite)


def knowledge_for(model: Model, request: ModelRequest, data: Dataset) -> KnowledgeChoice:
    """What was asked for or, failing that, predicted knowledge for a model that reads it."""
    default = "predicted" if model.reads_knowledge else None
    return KnowledgeChoice.of(request.knowledge, data, default, request.data_dir)


def ready_model(model: Any, request: ModelRequest, data: Dataset) -> Model:
    """Load a model, and give it the training split if it wants one."""
    unanswerable = sum(not example.answers for example in data.examples)
    if unanswerable and not data.may_abstain:
        warn(f"{data.name} has {unanswerable:,} unanswerable questions, but models may not abstain. Pass --abstain.")
    loaded = load_model(model, request)
    loaded.prepare(lambda: training_examples(data, request.data_dir))
    return loaded


def run_model(
    model: Model,
    data: Dataset,
    protocol: str,
    out: PathLike | None,
    overwrite: bool,
    known: Mapping[str, Row] | None = None,
    resume_with: Path | None = None,
) -> Run:
    """Ask what is neither saved in `out` nor `known`. If stopped, advise `--out resume_with`, or the run's folder."""
    about = {"name": model.name, "options": dict(model.options), "details": model.details}
    about |= {"label": model.label} if model.label else {}
    with writing(out, describe(about | {"identity": model.identity}, data, protocol), data, overwrite) as writer:
        if writer.finished:
            notice(f"{writer.folder} already holds this run. Pass --overwrite to ask the model again.")
            return writer.finished
        if writer.saved:
            notice(f"Resuming: {len(writer.saved):,} of {len(data):,} answers are already saved.")
        writer.add([row for row in (known or {}).values() if row.id not in writer.saved])
        before = model.counts
        try:
            _ask(model, data, protocol, writer)
        except BaseException:
            _explain_stop(resume_with or writer.folder, len(writer.saved), len(data))
            raise
        return writer.finish({key: n - before.get(key, 0) for key, n in model.counts.items()})


def _ask(model: Model, data: Dataset, protocol: str, writer: RunWriter) -> None:
    pending = processes.own_share([example for example in data.examples if example.id not in writer.saved])
    label = "Answering" if processes.count() == 1 else f"Answering (process 1 of {processes.count()})"
    with progress(label, len(writer.saved) + len(pending), len(writer.saved)) as update:
        if model.streams:

            def deliver(index: int, prediction: Prediction) -> None:
                writer.add([score_row(pending[index], prediction, protocol)])
                update(len(writer.saved), "")

            return model.stream([example.query for example in pending], deliver)
        for chunk in _calls(pending):
            rows = []
            try:
                # A function's answers are kept one by one, up to the question on which it fails.
                for part in [chunk] if model.batched else [[example] for example in chunk]:
                    for example, prediction in zip(part, model.predict([e.query for e in part]), strict=True):
                        rows.append(score_row(example, prediction, protocol))
            finally:
                writer.add(rows)
            update(len(writer.saved), "")


def _calls(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Growing batches that keep a dialogue's questions together where they fit."""
    chunk: list[Example] = []
    largest = max(1, _LARGEST_CALL // processes.count())
    size = min(_FIRST_CALL, largest)
    for _, group in groupby(examples, lambda example: example.dialogue.id):
        questions = list(group)
        for start in range(0, len(questions), largest):
            part = questions[start : start + largest]
            if chunk and len(chunk) + len(part) > size:
                yield chunk
                chunk, size = [], min(2 * size, largest)
            chunk += part
    if chunk:
        yield chunk


def _explain_stop(folder: Path, saved: int, total: int) -> None:
    if saved:
        count = f"{saved:,} of {total:,}" if processes.count() == 1 else "The"
        notice(f"{count} answers are saved. To go on, repeat with --out {shlex.quote(str(folder))}")
