"""SQuAD, nested as released or in rows as on the Hub. A passage is one utterance with no speaker."""

from collections.abc import Iterator, Sequence

from dqbench.data.build import make_answer, make_dialogue
from dqbench.data.records import Record
from dqbench.dialogue import Dialogue, Example, Query, Utterance


def read(paragraph: Record, passage_id: str) -> Iterator[Example]:
    dialogue = _passage(paragraph, passage_id)
    for question in paragraph.children("qas"):
        yield _example(question, dialogue, question.children("answers"))


def read_rows(rows: Sequence[Record]) -> Iterator[Example]:
    """Rows hold one question each, with its answers as parallel lists."""
    passages: dict[str, Dialogue] = {}
    for row in rows:
        context = row.get("context", str)
        if context not in passages:
            passages[context] = _passage(row, f"passage-{len(passages)}")
        columns = row.child("answers")
        texts, starts = columns.get("text", list), columns.get("answer_start", list)
        if len(texts) != len(starts):
            raise columns.error("'text' and 'answer_start' differ in length. Give one offset per answer.")
        pairs = zip(texts, starts, strict=True)
        answers = [Record({"text": text, "answer_start": start}, columns.place) for text, start in pairs]
        yield _example(row, passages[context], answers)


def _passage(record: Record, passage_id: str) -> Dialogue:
    return make_dialogue(record, passage_id, [Utterance((), record.get("context", str))])


def _example(question: Record, dialogue: Dialogue, answers: list[Record]) -> Example:
    gold = (make_answer(a, dialogue, a.get("text", str), 0, a.get("answer_start", int)) for a in answers)
    return Example(Query(question.get("id", str), question.get("question", str), dialogue), tuple(gold))
