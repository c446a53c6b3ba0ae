"""Score answers that were made elsewhere."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from dqbench.data import Dataset, load_dataset
from dqbench.data.predictions import read_predictions
from dqbench.dialogue import Prediction
from dqbench.errors import UserError, choose
from dqbench.files import PathLike, digest
from dqbench.runs.store import Run, describe, writing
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
    """
    protocol = choose("protocol", protocol, PROTOCOLS)
    whole = load_dataset(dataset, split, data_dir=data_dir, abstain=abstain)
    data = whole.head(limit)
    if isinstance(predictions, Mapping):
        source, answers = "predictions", {str(key): _prediction(key, p) for key, p in predictions.items()}
    else:
        source, answers = str(predictions), read_predictions(Path(predictions).expanduser())
    _check_ids(source, answers, whole, data, allow_missing)
    try:
        rows = [score_row(example, answers.get(example.id, _MISSING), protocol) for example in data.examples]
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    model = {
        "name": name or Path(source).stem,
        "options": {} if seed is None else {"seed": seed},
        "details": {},
        "identity": digest([name, seed, [astuple(row.prediction) for row in rows]]),
    }
    with writing(out, describe(model, data, protocol), data, overwrite) as writer:
        if writer.finished:
            return writer.finished
        writer.saved = {row.id: row for row in rows}
        return writer.finish()


def _prediction(key: str, answer: object) -> Prediction:
    if isinstance(answer, str):
        return Prediction(answer)
    if not isinstance(answer, Prediction):
        raise UserError(f'The prediction for {key!r} is {answer!r:.60}. Give a str ("" for none) or a Prediction.')
    return answer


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
