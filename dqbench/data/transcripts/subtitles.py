"""WebVTT and SRT, as Zoom and Teams write them.

webvtt-py passes over text that lies outside a cue, and gives no line numbers, so it could not account for each line.
"""

import html
import re
from collections.abc import Iterator

from dqbench.data.transcripts.labels import is_name, split_label
from dqbench.data.transcripts.reading import Lines, Reading

TIMING = re.compile(r"\d[\d:.,]{4,15}\s*-->\s*\d[\d:.,]{4,15}(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]{1,200})>")
_TAG = re.compile(r"</?(?:[vcibu]|font|lang|ruby|rt)(?:[.\s][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}")
_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")


def read(lines: Lines, reading: Reading) -> None:
    """A cue that names nobody continues the one before. If none names anybody, each is an utterance."""
    named = False
    for (number, line), begins_cue in _spoken(lines, reading):
        voice, text = _VOICE.search(line), html.unescape(_TAG.sub("", line))
        turn = None if voice else split_label(text)
        if voice:
            reading.say(html.unescape(voice[1]), text)
        elif turn and is_name(turn[0]) and (begins_cue or text.startswith(("-", ">>"))):
            reading.say(*turn)
        elif begins_cue and not named:
            if not reading.is_open:
                reading.doubt(number, line, "names no speaker, so it and the like have none.")
            reading.say(None, text)
            continue
        else:
            if begins_cue and turn:
                reading.doubt(number, line, "seems to begin with no name, so it was joined to the one before.")
            reading.join(text)
            continue
        named = True


def _spoken(lines: Lines, reading: Reading) -> Iterator[tuple[tuple[int, str], bool]]:
    """The lines of the cues' text, and whether each is its cue's first."""
    in_cue = first = False
    for position, (number, line) in enumerate(lines):
        after_blank = not position or lines[position - 1][0] < number - 1
        before_timing = position + 1 < len(lines) and TIMING.fullmatch(lines[position + 1][1])
        is_id = before_timing and (line.isdecimal() or (after_blank and lines[position + 1][0] == number + 1))
        if TIMING.fullmatch(line):
            in_cue = first = True
        elif after_blank and _NOT_A_CUE.match(line):
            in_cue = False
        elif in_cue and not (is_id and not first):
            if "-->" in line and line[0].isdecimal():
                reading.doubt(number, line, "is no well-formed timing, so it was read as speech.")
            yield (number, line), first
            first = False
            continue
        reading.skip()
