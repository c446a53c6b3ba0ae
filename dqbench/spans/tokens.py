"""A dialogue as tokens, with the way from characters to tokens and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqbench.dialogue import Answer, Dialogue, Prediction, Utterance, fold

TEXT, GLUE, OPEN, CLOSE = -1, -2, -3, -4
"""Values of `part` besides a name's index: the words; the colons and separators we add; the speaker markers."""

Ints = NDArray[np.int64]
_FIRST_UNSPACED_SCRIPT = "\u0e00"


@dataclass(frozen=True, eq=False)
class Tokens:
    """Arrays with one entry a token. Offsets count in the token's part: a name, or the words.

    Utterance u has the tokens from `bounds[u]` up to `bounds[u + 1]`.
    """

    dialogue: Dialogue
    bounds: Ints
    ids: Ints
    part: Ints
    start_char: Ints
    end_char: Ints
    starts_word: Ints
    ends_word: Ints
    utterance: Ints

    def covering(self, utterance: int, start_char: int, end_char: int, part: int = TEXT) -> range:
        """The tokens that overlap some characters. Empty if the tokenizer dropped them all."""
        first, end = self.bounds[utterance : utterance + 2]
        inside = self.part[first:end] == part
        inside &= (self.end_char[first:end] > start_char) & (self.start_char[first:end] < end_char)
        found = first + np.flatnonzero(inside)
        return range(found[0], found[-1] + 1) if len(found) else range(0)

    def of_answer(self, answer: Answer) -> range:
        part = TEXT
        if answer.speaker:
            names = self.dialogue.utterances[answer.utterance].speakers
            part = [fold(name[answer.start : answer.end]) for name in names].index(fold(answer.text))
        return self.covering(answer.utterance, answer.start, answer.end, part)

    def prediction(self, first_token: int, last_token: int) -> Prediction:
        index, part = int(self.utterance[first_token]), int(self.part[first_token])
        utterance = self.dialogue.utterances[index]
        source = utterance.text if part == TEXT else utterance.speakers[part]
        start, end = int(self.start_char[first_token]), int(self.end_char[last_token])
        return Prediction(source[start:end], index, start, end, speaker=part != TEXT)


@dataclass(frozen=True, eq=False)
class Question:
    """A question as tokens. `end_chars` is where each token ends in `text`."""

    text: str = ""
    ids: Sequence[int] = ()
    end_chars: Sequence[int] = ()
    may_abstain: bool = False


class _Token(NamedTuple):
    """One entry of each array of `Tokens`."""

    id: int
    utterance: int
    part: int = GLUE
    start_char: int = 0
    end_char: int = 0
    starts_word: bool = False
    ends_word: bool = False


def encode(tokenizer: Any, texts: Sequence[str]) -> Any:
    """Tokenise without cutting, and read a user's "[SEP]" as text."""
    # Half a surrogate pair cannot be tokenised. Its replacement has the same length.
    clean = [text.encode(errors="replace").decode() for text in texts]
    return tokenizer(
        clean, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True, verbose=False
    )


def tokenize(tokenizer: Any, dialogue: Dialogue, separator: int | None = None, markers: Sequence[int] = ()) -> Tokens:
    """`separator` is a token to close each utterance with; `markers` are two to wrap its speakers in."""
    # The leading space gives a byte-level tokenizer the word forms of running text.
    colon = "" if markers else ":"
    lines = [f"{', '.join(u.speakers)}{colon} {u.text}" if u.speakers else u.text for u in dialogue.utterances]
    lines[1:] = [f" {line}" for line in lines[1:]]
    encoded = encode(tokenizer, lines)
    rows: list[_Token] = []
    bounds = [0]
    for index, utterance in enumerate(dialogue.utterances):
        parts = _parts(utterance, min(index, 1), len(lines[index]))
        tokens = zip(encoded.input_ids[index], encoded.offset_mapping[index], strict=True)
        own = [_placed(token, index, parts, start, end) for token, (start, end) in tokens]
        if markers and utterance.speakers:
            label = max((position + 1 for position, row in enumerate(own) if row.part >= 0), default=0)
            opening, closing = _Token(markers[0], index, OPEN), _Token(markers[1], index, CLOSE)
            own = [opening, *own[:label], closing, *own[label:]]
        rows += own
        if separator is not None:
            rows.append(_Token(separator, index))
        bounds.append(len(rows))
    table = np.array(rows, dtype=np.int64).reshape(-1, len(_Token._fields))
    columns = dict(zip(_Token._fields, table.T, strict=True))
    return Tokens(dialogue, bounds=np.array(bounds), ids=columns.pop("id"), **columns)


def _parts(utterance: Utterance, shift: int, length: int) -> list[tuple[int, str, int]]:
    """Each part, with its text and its offset in the line "Name, Name: words" of that `length`."""
    parts = []
    for index, name in enumerate(utterance.speakers):
        parts.append((index, name, shift))
        shift += len(name) + 2
    return [*parts, (TEXT, utterance.text, length - len(utterance.text))]


def _placed(token: int, utterance: int, parts: list[tuple[int, str, int]], line_start: int, line_end: int) -> _Token:
    for part, source, offset in parts:
        if line_start >= offset + len(source):
            continue
        if line_end < offset or (line_end == offset and line_start < line_end):
            break
        # A token may straddle a name and its colon, or begin with a space: keep what is the part's own.
        start, end = max(line_start - offset, 0), min(line_end - offset, len(source))
        start = end - len(source[start:end].lstrip())
        solid = start < end
        starts_word, ends_word = solid and _is_edge(source, start), solid and _is_edge(source, end)
        return _Token(token, utterance, part, start, end, starts_word, ends_word)
    return _Token(token, utterance)


def _is_edge(text: str, position: int) -> bool:
    if not 0 < position < len(text):
        return True
    pair = text[position - 1 : position + 1]
    return not pair.isalnum() or max(pair) >= _FIRST_UNSPACED_SCRIPT
