"""Score answers that were made elsewhere."""

from collections.abc import Mapping
from pathlib import Path

from dqbench.adapters.contract import checked_prediction
from dqbench.console import warn
from dqbench.data import Dataset, load_dataset
from dqbench.data.predictions import read_predictions
from dqbench.dialogue import Prediction
from dqbench.errors import UserError, choose, whole_number
from dqbench.files import PathLike, digest
from dqbench.runs.record import ModelRecord, describe
from dqbench.runs.store import Run
from dqbench.runs.writer import writing
from dqbench.scoring import PROTOCOLS, score_row

_MISSING = Prediction("", problem="missing")


def score(
    predictions: PathLike | Mapping[str, Prediction | str],
    dataset: PathLike | Dataset = "friendsqa",
    split: str = "test",
    *,
    protocol: str = "squad",
    allow_missing: bool = False,
    name: str | None = None,
    seed: int | None = None,
    limit: int | None = None,
    abstain: bool = False,
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Run:
    """Score a predictions file, or a mapping from question id to answer, and save the run.

    Runs with one `name` and different `seed`s compare as one system.

    >>> data = dqbench.load_dataset("demo")
    >>> gold = {example.id: example.answers[0].text if example.answers else "" for example in data.examples}
    >>> dqbench.score(gold, data, name="oracle").metrics["f1"]
    100.0
    """
    if seed is not None:
        whole_number("The seed", seed, 0)
        if not name:
            warn("Runs count as seeds of one system only under one --name. Give each the same.")
    protocol = choose("protocol", protocol, PROTOCOLS)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    data = whole.head(limit)
    if isinstance(predictions, Mapping):
        source, inputs, given = "predictions", [], {str(key): answer for key, answer in predictions.items()}
        if len(given) < len(predictions):
            raise UserError("An id is repeated in the predictions, as text and as a number. Keep one of each.")
    else:
        source, inputs = str(predictions), [Path(predictions).expanduser()]
        given = dict(read_predictions(inputs[0]))
    answers = {key: checked_prediction(answer, f"{source}, question {key!r}") for key, answer in given.items()}
    _check_ids(source, answers, whole, data, allow_missing)
    try:
        rows = [score_row(example, answers.get(example.id, _MISSING), protocol) for example in data.examples]
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    identity = digest([name, seed, [row.to_json() for row in rows]])
    options = {} if seed is None else {"seed": seed}
    model = ModelRecord(name=name or Path(source).stem, options=options, details={}, identity=identity)
    if not name:  # Many systems call their file predictions.json.
        model["source"] = identity
    with writing(out, describe(model, data, protocol), data, overwrite, inputs) as writer:
        if writer.finished:
            return writer.finished
        writer.saved = {row.id: row for row in rows}
        return writer.finish()


def _check_ids(
    source: str, answers: Mapping[str, Prediction], whole: Dataset, data: Dataset, allow_missing: bool
) -> None:
    ids = {example.id for example in whole.examples}
    where = f"{data.name} ({data.split})"
    if strays := [key for key in answers if key not in ids]:
        raise UserError(
            f"{source}: {len(strays):,} of its ids are not in {where}: {_some(strays)}. "
            "Check --dataset and --split, or remove them."
        )
    missing = [example.id for example in data.examples if example.id not in answers]
    if missing and not allow_missing:
        raise UserError(
            f"{source} lacks {len(missing):,} of the {len(data):,} questions of {where}: {_some(missing)}. "
            "Add them, or pass --allow-missing to score them as wrong."
        )


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:3])) + (", ..." if len(ids) > 3 else "")
