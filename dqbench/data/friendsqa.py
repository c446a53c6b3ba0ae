"""FriendsQA (Yang and Choi, 2019) in its authors' layout."""

import re
from collections.abc import Iterator

from dqbench.data.build import Remarks, make_answer, make_dialogue, utterance_at
from dqbench.data.records import Record
from dqbench.dialogue import Answer, Dialogue, Example, Query, Utterance

_TYPE_IN_ID = re.compile(r"_(who|where|when|what|how|why)(_paraphrased)?$", re.IGNORECASE)


def utterances_key(paragraph: Record) -> str | None:
    """The released files spell the key with a colon, which some copies drop."""
    return next((key for key in ("utterances:", "utterances") if paragraph.has(key)), None)


def read(paragraph: Record, scene: str, remarks: Remarks) -> Iterator[Example]:
    turns = paragraph.children(utterances_key(paragraph) or "utterances:")
    utterances = (Utterance(turn.strings("speakers"), turn.get("utterance", str)) for turn in turns)
    dialogue = make_dialogue(paragraph, scene, utterances)
    for question in paragraph.children("qas"):
        question_id = question.get("id", str)
        kind = _TYPE_IN_ID.search(question_id)
        yield Example(
            Query(question_id, question.get("question", str), dialogue),
            tuple(_answer(answer, dialogue, question_id, remarks) for answer in question.children("answers")),
            tags={"question_type": kind[1].lower()} if kind else {},
            paraphrase_of=question_id[: kind.start(2)] if kind and kind[2] else None,
        )


def _answer(record: Record, dialogue: Dialogue, question_id: str, remarks: Remarks) -> Answer:
    text, index = record.get("answer_text", str), record.get("utterance_id", int)
    first_word, last_word = record.get("inner_start", int), record.get("inner_end", int)
    if first_word < 0:
        return make_answer(record, dialogue, text, index, None, speaker=True)
    words = utterance_at(record, dialogue, index).text.split(" ")
    if " ".join(words[first_word : last_word + 1]) != text:
        remarks.misplaced.append(question_id)
        return make_answer(record, dialogue, text, index, None)
    return make_answer(record, dialogue, text, index, sum(len(word) + 1 for word in words[:first_word]))
