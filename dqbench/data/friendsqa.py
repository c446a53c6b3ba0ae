"""FriendsQA (Yang and Choi, 2019) in its authors' layout."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from dqbench.data.build import Remarks, make_answer, make_dialogue, read_answers, utterance_at
from dqbench.data.records import Record
from dqbench.dialogue import Answer, Dialogue, Example, Query, Utterance

_TYPE_IN_ID = re.compile(r"_(who|where|when|what|how|why)(_paraphrased)?$", re.IGNORECASE)


def utterances_key(paragraph: Record) -> str | None:
    """The released files spell the key with a colon, which some copies drop."""
    return next((key for key in ("utterances:", "utterances") if paragraph.has(key)), None)


def read(paragraph: Record, scene: str, remarks: Remarks) -> Iterator[Example]:
    remarks.layouts.add("friendsqa")
    turns = paragraph.children(utterances_key(paragraph) or "utterances:")
    utterances = (Utterance(turn.strings("speakers"), turn.get("utterance", str)) for turn in turns)
    dialogue = make_dialogue(paragraph, scene, utterances)
    for question in paragraph.children("qas"):
        with remarks.noting_faults():
            question_id = question.get("id", str)
            kind = _TYPE_IN_ID.search(question_id)
            yield Example(
                Query(question_id, question.get("question", str), dialogue),
                read_answers(question, remarks, partial(_answer, dialogue, remarks.mover(question_id))),
                tags={"question_type": kind[1].lower()} if kind else {},
                paraphrase_of=question_id[: kind.start(2)] if kind and kind[2] else None,
            )


def _answer(dialogue: Dialogue, moved: Callable[[], None], record: Record) -> Answer:
    text, index = record.get("answer_text", str), record.get("utterance_id", int)
    first_word, last_word = record.get("inner_start", int), record.get("inner_end", int)
    if first_word < 0:
        return make_answer(record, dialogue, text, index, None, speaker=True)
    words = utterance_at(record, dialogue, index).text.split(" ")
    start = sum(len(word) + 1 for word in words[:first_word])
    if " ".join(words[first_word : last_word + 1]) == text:
        return make_answer(record, dialogue, text, index, start)
    answer = make_answer(record, dialogue, text, index, start)
    moved()  # Even where only `inner_end` is off.
    return answer
