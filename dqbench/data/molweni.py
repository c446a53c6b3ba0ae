"""Molweni (Li et al., 2020) in its authors' layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from dqbench.data.build import Remarks, make_answer, make_dialogue, nearest_match, read_answers
from dqbench.data.records import Record
from dqbench.dialogue import Answer, Dialogue, Example, Knowledge, Link, Query, Utterance


def read(record: Record, dialogue_id: str, remarks: Remarks) -> Iterator[Example]:
    remarks.layouts.add("molweni")
    utterances = (Utterance((u.get("speaker", str),), u.get("text", str)) for u in record.children("edus"))
    dialogue = make_dialogue(record, dialogue_id, utterances)
    links = [
        Link(link.get("x", int), link.get("y", int), link.get("type", str))
        for link in record.children("relations", required=False)
    ]
    # Two links in the dev split point outside their dialogue.
    indexes = range(len(dialogue.utterances))
    inside = tuple(link for link in links if link.source in indexes and link.target in indexes)
    dialogue = replace(dialogue, knowledge=Knowledge(links=inside))
    remarks.stray_links += len(links) - len(inside)
    if not record.get("qas", list):
        remarks.unasked.append(dialogue)
    for question in record.children("qas"):
        with remarks.noting_faults():
            question_id = question.get("id", str)
            answers = read_answers(question, remarks, partial(_answer, dialogue, remarks.mover(question_id)))
            yield Example(Query(question_id, question.get("question", str), dialogue), answers)


def _answer(dialogue: Dialogue, moved: Callable[[], None], record: Record) -> Answer:
    """`answer_start` counts in the utterances written as "speaker: text" and joined by spaces."""
    padded = record.get("text", str)
    text = padded.strip()
    given = record.get("answer_start", int) + len(padded) - len(padded.lstrip())
    start = nearest_match(text, " ".join(map(str, dialogue.utterances)), given)
    if start is None:
        raise record.error(f"the answer {text!r} is not in the dialogue. Correct it.")
    if start != given:
        moved()
    for index, utterance in enumerate(dialogue.utterances):
        length = len(str(utterance))
        if start < length:
            text_start = length - len(utterance.text)
            speaker = start < text_start
            return make_answer(record, dialogue, text, index, start if speaker else start - text_start, speaker)
        start -= length + 1
    raise record.error(f"'answer_start' of {text!r} lies past the end of the dialogue. Correct it.")
