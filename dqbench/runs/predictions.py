"""Score answers that were made elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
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
        source, given = "predictions", {str(key): answer for key, answer in predictions.items()}
        if len(given) < len(predictions):
            raise UserError("An id is repeated in the predictions, as text and as a number. Keep one of each.")
    else:
        source, given = str(predictions), dict(read_predictions(Path(predictions).expanduser()))
    answers = checked_answers(given, source)
    _check_ids(source, answers, whole, data, allow_missing)
    return score_given(Given(answers, source, name, seed), data, protocol, out, overwrite)


@dataclass(frozen=True)
class Given:
    """Answers by question id, the file that they came from, and the name and seed of the model that gave them."""

    answers: Mapping[str, Prediction]
    source: str
    name: str | None
    seed: int | None


def score_given(given: Given, data: Dataset, protocol: str, out: PathLike | None, overwrite: bool) -> Run:
    try:
        rows = [score_row(example, given.answers.get(example.id, _MISSING), protocol) for example in data.examples]
    except UserError as error:
        raise UserError(f"{given.source}: {error}") from None
    identity = digest([given.name, given.seed, [row.to_json() for row in rows]])
    options = {} if given.seed is None else {"seed": given.seed}
    model = ModelRecord(name=given.name or Path(given.source).stem, options=options, details={}, identity=identity)
    if not given.name:  # Many systems call their file predictions.json.
        model["source"] = identity
    with writing(out, describe(model, data, protocol), data, overwrite, [given.source]) as writer:
        if writer.finished:
            return writer.finished
        writer.saved = {row.id: row for row in rows}
        return writer.finish()


def checked_answers(given: Mapping[str, Prediction | str], source: str) -> dict[str, Prediction]:
    return {key: checked_prediction(answer, f"{source}, question {key!r}") for key, answer in given.items()}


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
    if not allow_missing:
        advice = "Add them, or pass --allow-missing to score them as wrong."
        require_answers(source, answers, [example.id for example in data.examples], where, advice)


def require_answers(source: str, answers: Mapping[str, Prediction], ids: list[str], where: str, advice: str) -> None:
    if missing := [key for key in ids if key not in answers]:
        raise UserError(
            f"{source} lacks {len(missing):,} of the {len(ids):,} questions of {where}: {_some(missing)}. {advice}"
        )


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:3])) + (", ..." if len(ids) > 3 else "")
