"""A scored question: the line of `predictions.jsonl` that every table and test is computed from."""

from dataclasses import dataclass, fields
from typing import Any

from dqbench.dialogue import Example, Prediction
from dqbench.errors import UserError
from dqbench.scoring.locate import locate
from dqbench.scoring.metrics import METRICS, score_answer
from dqbench.scoring.slices import groups_of

_PREDICTION_KEYS = tuple(field.name for field in fields(Prediction))


@dataclass(frozen=True, slots=True)
class Row:
    """`dialogue` is the original dialogue's id, by which statistics cluster."""

    id: str
    prediction: Prediction
    scores: dict[str, float]
    dialogue: str
    slices: dict[str, str]
    flags: list[str]
    paraphrase_of: str | None = None

    def to_json(self) -> dict[str, Any]:
        line: dict[str, Any] = {"id": self.id}
        for key in _PREDICTION_KEYS:
            if (value := getattr(self.prediction, key)) is not None:
                line[key] = value
        line.update(self.scores, dialogue=self.dialogue, slices=self.slices, flags=self.flags)
        return line if self.paraphrase_of is None else line | {"paraphrase_of": self.paraphrase_of}

    @staticmethod
    def from_json(line: dict[str, Any]) -> "Row":
        prediction = Prediction(**{key: line[key] for key in _PREDICTION_KEYS if key in line})
        scores = {metric: float(line[metric]) for metric in METRICS}
        groups, flags = line["slices"], line["flags"]
        return Row(line["id"], prediction, scores, line["dialogue"], groups, flags, line.get("paraphrase_of"))


def score_row(example: Example, prediction: Prediction, protocol: str = "squad") -> Row:
    count = len(example.dialogue.utterances)
    # Many tools write -1 beside an empty answer.
    if prediction.text.strip() and not 0 <= (prediction.utterance or 0) < count:
        raise UserError(
            f"The prediction for {example.id!r} names utterance {prediction.utterance}, but its dialogue "
            f"has utterances 0 to {count - 1}. Count from 0, or leave the utterance out."
        )
    located, flags = locate(prediction, example.dialogue)
    scores = score_answer(located, example.answers, protocol)
    return Row(example.id, located, scores, example.cluster, groups_of(example), flags, example.paraphrase_of)


def is_scored_right(row: Row, example: Example, protocol: str) -> bool:
    """Does a stored row have the scores of its own prediction, and the dialogue of its question?"""
    return row.dialogue == example.cluster and row.scores == score_answer(row.prediction, example.answers, protocol)
