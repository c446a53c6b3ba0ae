"""Conversations as people export them. Each format's reader accounts for every line."""

import re
from collections.abc import Callable
from pathlib import Path

from dqbench.console import warn
from dqbench.data.records import read_json, read_text
from dqbench.data.transcripts import chats, exports, labels, plain, subtitles
from dqbench.data.transcripts.reading import Lines, Reading
from dqbench.dialogue import Dialogue
from dqbench.errors import UserError, choose

# How a message begins in each format of lines, and its reader.
_LOGS: dict[str, tuple[Callable[[str], object], Callable[[Lines, Reading], None]]] = {
    "whatsapp": (chats.WHATSAPP.fullmatch, chats.read_whatsapp),
    "zoom-chat": (chats.ZOOM.fullmatch, chats.read_zoom),
    "irc": (chats.IRC.fullmatch, chats.read_irc),
    "name-above": (plain.name_above, plain.read_name_above),
    "plain": (labels.split_label, plain.read),
}
FORMATS = ("vtt", "srt", "slack", "convokit", "csv", "tsv", *_LOGS)
_JSON = re.compile(r'\[?\s*(?:\{\s*(?:".*)?|\])?')
_COLOURS = re.compile(r"\x1b\[[\d;]*m|\x03(?:\d\d?(?:,\d\d?)?)?|[\x00\x02\x0f\x1d\x1f]")  # A terminal's, and IRC's
_SAMPLE = 500
_DOUBTS_SHOWN = 5


def read(path: Path, format: str | None = None) -> Reading:
    """`format` is one of `FORMATS`. Without it, the content decides."""
    text = "" if path.is_dir() else _COLOURS.sub("", read_text(path))
    lines = [(number, line) for number, line in enumerate(map(_trimmed, text.split("\n")), 1) if line]
    format = choose("format", format, FORMATS) if format else _recognised(path, text, lines)
    reading = Reading(str(path), format)
    if format in ("vtt", "srt"):
        subtitles.read(lines, reading)
    elif format in _LOGS:
        _LOGS[format][1](lines, reading)
    elif format == "slack":
        exports.read_slack(path, reading)
    elif format == "convokit":
        exports.read_convokit(path, reading)
    elif sheet := exports.table_in(text, str(path)):
        exports.read_table(sheet, reading)
    else:
        raise _unreadable(path, lines, "is no header with the columns speaker and text")
    if not reading.lines["kept"]:
        raise _unreadable(path, lines, f"begins no utterance of the format {format}")
    hidden = len(reading.doubts) - _DOUBTS_SHOWN
    for doubt in reading.doubts[:_DOUBTS_SHOWN] + [f"{path}: {hidden:,} more lines are in doubt."] * (hidden > 0):
        warn(doubt)
    return reading


def read_transcript(path: Path, format: str | None = None) -> Dialogue:
    """The one dialogue of a file."""
    dialogues = list(read(path, format).dialogues(path.name))
    if len(dialogues) != 1:
        raise UserError(f"{path} holds {len(dialogues):,} dialogues, or parts. Give one, or use dqbench data import.")
    return dialogues[0]


def _trimmed(line: str) -> str:
    return line.strip().lstrip("\ufeff")  # Files that were joined keep their byte-order marks.


def _recognised(path: Path, text: str, lines: Lines) -> str:
    if path.is_dir():
        return "convokit" if (path / "utterances.jsonl").is_file() else "slack"
    if any(_JSON.fullmatch(line) for _, line in lines[:3]):
        first = read_json(path)[0]
        if not exports.is_slack(first) and not exports.is_convokit(first):
            raise _unreadable(path, lines, "is JSON, but neither Slack's nor ConvoKit's")
        return "slack" if exports.is_slack(first) else "convokit"
    sheet = exports.table_in(text, str(path))
    if sheet or path.suffix.lower() == ".csv":
        return "tsv" if sheet and sheet.separator == "\t" else "csv"
    sample = [line for _, line in lines[:_SAMPLE]]
    if any(map(subtitles.TIMING.fullmatch, sample[:50])):
        return "vtt" if sample[0].upper().startswith("WEBVTT") else "srt"
    # A line counts for the first format that fits, and `plain` fits many lines of the others.
    fits = [next((name for name, (begins, _) in _LOGS.items() if begins(line)), None) for line in sample]
    if not any(fits):
        raise _unreadable(path, lines, "is not of the form 'Name: text'")
    best, second = sorted(_LOGS, key=fits.count, reverse=True)[:2]
    quotes_labels = second == "plain" and fits.index(best) < [*fits, second].index(second)  # within its messages
    if not quotes_labels and 3 * fits.count(second) > fits.count(best):
        number, line = lines[fits.index(second)]
        raise UserError(f"{path} may be {best} or, by line {number} ({line!r:.80}), {second}. Choose with --format.")
    return best


def _unreadable(path: Path, lines: Lines, why: str) -> UserError:
    place = f"{path}, line {lines[0][0]}: {lines[0][1]!r:.80} {why}" if lines else f"{path} holds no messages"
    return UserError(f"{place}. The known formats are {', '.join(FORMATS)}, and --format names one.")
