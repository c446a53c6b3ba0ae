"""Typed transcripts: `Name: text`, or a name and a time above the text."""

import re
from collections import Counter

from dqbench.data.transcripts.labels import STAMP, TIME, is_heading, is_name, split_label
from dqbench.data.transcripts.reading import Lines, Reading
from dqbench.dialogue import NOTE

_ABOVE = re.compile(rf"\[?(?P<name>[^\s\[\]:][^\[\]:]{{0,59}}?)\]?\s{{1,20}}[\[(]?{TIME}[\])]?:?")
_TIMED = re.compile(rf"{STAMP}\s")


def read(lines: Lines, reading: Reading) -> None:
    """A line in brackets is a stage direction, and those above the first utterance are its title."""
    turns = [split_label(line) for _, line in lines]
    uses = Counter(turn[0] for turn in turns if turn)
    for (number, line), turn in zip(lines, turns, strict=True):
        if turn and (is_name(turn[0]) or (uses[turn[0]] > 1 and not is_heading(turn[0]))):
            reading.say(*turn)
        elif line[0] + line[-1] in ("()", "[]"):
            reading.say(NOTE, line)
        else:
            if turn or _TIMED.match(line):
                fate = "joined to the one before" if reading.is_open else "dropped as a title"
                reading.doubt(number, line, f"seems to begin with no name, so it was {fate}.")
            reading.join(line)


def name_above(line: str) -> str | None:
    found = _ABOVE.fullmatch(line)
    return found["name"] if found and is_name(found["name"]) else None


def read_name_above(lines: Lines, reading: Reading) -> None:
    speaker = None
    for _, line in lines:
        if name := name_above(line):
            speaker = name
            reading.skip()
        elif speaker:
            reading.say(speaker, line)
            speaker = None
        else:
            reading.join(line)
