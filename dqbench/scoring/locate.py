"""Find a prediction in its dialogue, without looking at the gold."""

from dataclasses import replace

from dqbench.dialogue import Dialogue, Prediction, Utterance
from dqbench.text import normalize, says_no_answer

FLAGS = {
    "located": "gave no utterance and were located by their text",
    "ambiguous": "of those occur in several utterances: the first was taken",
    "not_span": "are no span of the dialogue",
    "other_utterance": "are not in the utterance that they name",
    "worded_abstention": 'decline in words, such as "unanswerable", and were read as no answer',
}


def locate(prediction: Prediction, dialogue: Dialogue) -> tuple[Prediction, list[str]]:
    """The prediction with its utterance and offsets filled in, and the keys of `FLAGS` that apply."""
    text, index = prediction.text, prediction.utterance
    unplaced = replace(prediction, utterance=None, start=None, end=None, speaker=False)
    if prediction.problem or not text.strip():
        return unplaced, []
    if index is not None and (placed := _place(prediction, dialogue.utterances[index])):
        return placed, []
    lines = [str(utterance) for utterance in dialogue.utterances]
    matches = [i for i, line in enumerate(lines) if text in line]
    if not matches and says_no_answer(text):
        return replace(unplaced, text="", raw=prediction.raw or text), ["worded_abstention"]
    if not matches and (normal := normalize(text)):
        matches = [i for i, line in enumerate(lines) if f" {normal} " in f" {normalize(line)} "]
    flags = [] if matches else ["not_span"]
    if index is not None:
        flags += ["other_utterance"] if matches and index not in matches else []
        return replace(unplaced, utterance=index), flags
    flags += ["located", "ambiguous"] if len(matches) > 1 else ["located"]
    index = matches[0] if matches else _most_overlap(text, lines)
    found = replace(unplaced, utterance=index)
    return (found if index is None else _place(found, dialogue.utterances[index]) or found), flags


def _place(prediction: Prediction, utterance: Utterance) -> Prediction | None:
    text, speaker = prediction.text, prediction.speaker
    for start, in_name in ((prediction.start, speaker), (None, speaker), (None, not speaker)):
        found = utterance.find(text, start, speaker=in_name)
        if found is not None:
            return replace(prediction, start=found, end=found + len(text), speaker=in_name)
    return None


def _most_overlap(text: str, lines: list[str]) -> int | None:
    """None when no utterance shares a word: a guess of 0 would earn UM by luck."""
    words = set(normalize(text).split())
    overlaps = [len(words.intersection(normalize(line).split())) for line in lines]
    return overlaps.index(max(overlaps)) if any(overlaps) else None
