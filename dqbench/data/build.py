"""Checked construction of dialogues and answers, for every reader."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dqbench.data.records import Record
from dqbench.dialogue import Answer, Dialogue, Utterance

MAX_UTTERANCES = 20_000
MAX_DIALOGUE_CHARACTERS = 2_000_000


@dataclass
class Remarks:
    """What the readers noticed and went past, for the audit."""

    misplaced: list[str] = field(default_factory=list)  # questions whose answer disagrees with its offsets
    unasked: list[Dialogue] = field(default_factory=list)  # dialogues with no questions
    stray_links: int = 0  # discourse links that point outside their dialogue


def make_dialogue(record: Record, dialogue_id: str, utterances: Iterable[Utterance]) -> Dialogue:
    turns = tuple(utterances)
    if not any(turn.text.strip() for turn in turns):
        raise record.error("the dialogue has no text. Give it at least one utterance.")
    if len(turns) > MAX_UTTERANCES or sum(len(str(turn)) for turn in turns) > MAX_DIALOGUE_CHARACTERS:
        limits = f"{MAX_UTTERANCES:,} utterances or {MAX_DIALOGUE_CHARACTERS:,} characters"
        raise record.error(f"the dialogue is past the limit of {limits}. Split it.")
    return Dialogue(dialogue_id, turns)


def utterance_at(record: Record, dialogue: Dialogue, index: int) -> Utterance:
    if not 0 <= index < len(dialogue.utterances):
        last = len(dialogue.utterances) - 1
        raise record.error(f"there is no utterance {index} in {dialogue.id!r}. Use an index from 0 to {last}.")
    return dialogue.utterances[index]


def make_answer(
    record: Record, dialogue: Dialogue, text: str, index: int, start: int | None, speaker: bool = False
) -> Answer:
    utterance = utterance_at(record, dialogue, index)
    if not text.strip():
        raise record.error("the answer is empty. An unanswerable question has no answers: remove it.")
    found = utterance.find(text, start, speaker=speaker)
    if found is not None:
        return Answer(text, index, found, speaker)
    elsewhere = utterance.find(text, speaker=speaker)
    if elsewhere is not None:
        raise record.error(f"the answer {text!r} starts at {elsewhere}, not at {start}. Correct the offset.")
    if not speaker and utterance.find(text, speaker=True) is not None:
        raise record.error(f'the answer {text!r} is the speaker of utterance {index}. Add "speaker": true.')
    raise record.error(
        f"the answer {text!r} is not in utterance {index} ({str(utterance)[:80]!r}). "
        "Correct the text, or the index, which counts from 0."
    )
