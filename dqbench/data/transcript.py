"""Plain transcripts: a `Name: text` line per utterance."""

import re
from dataclasses import replace
from pathlib import Path

from dqbench.data.build import make_dialogue
from dqbench.data.records import Record, read_text
from dqbench.dialogue import NOTE, Dialogue, Utterance
from dqbench.errors import UserError

_TIME = r"[\[(]?\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[ap]m)?[\])]?"
_TURN = re.compile(
    rf"(?:{_TIME}\s+(?:-\s+)?)?(?P<name>[^\s:：\t(\[][^:：\t]{{0,49}}?)(?:\s+{_TIME})?"
    r"\s*(?::\t?(?!//)(?!(?<=\d:)\d)|：|\t)(?P<text>.*)",
    re.IGNORECASE,
)
_MAX_WORDS_IN_NAME = 5


def read_transcript(path: Path) -> Dialogue:
    """A line in brackets is a stage direction, and a line with no name continues the one before.

    Lines above the first utterance are its title, and are left out.
    """
    utterances: list[Utterance] = []
    for line in filter(None, map(str.strip, read_text(path).split("\n"))):
        turn = _TURN.fullmatch(line)
        if turn and len(turn["name"].split()) <= _MAX_WORDS_IN_NAME:
            utterances.append(Utterance((turn["name"],), turn["text"].strip()))
        elif line[0] + line[-1] in ("()", "[]"):
            utterances.append(Utterance((NOTE,), line))
        elif utterances:
            utterances[-1] = replace(utterances[-1], text=f"{utterances[-1].text} {line}".lstrip())
    dialogue = Dialogue(path.name, tuple(utterances))
    if not dialogue.speakers:
        raise UserError(f"{path} has no line of the form 'Name: text'. Write one utterance a line.")
    return make_dialogue(Record({}, str(path)), path.name, utterances)
