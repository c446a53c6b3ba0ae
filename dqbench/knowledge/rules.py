"""Coreference by rule: names, and first- and second-person mentions."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dqbench.dialogue import NOT_PEOPLE, Dialogue

FIRST_PERSON = frozenset({"i", "me", "my", "mine", "myself"})
SECOND_PERSON = frozenset({"you", "your", "yours", "yourself", "ya"})

_WORD = re.compile(r"\w+(?:-\w+)*")
_OPENERS = tuple('.!?:"“([')
_TITLES = frozenset({"mr", "mrs", "ms", "dr", "the", "a"})
_EXCLAMATIONS = frozenset({"god", "okay", "ok", "oh", "hey", "hi", "emoji", "filepath", "url", "scene"})


@dataclass(frozen=True, slots=True)
class Word:
    """`kind` is "first", "second", "speaker" (a speaker's name), "name" (another name) or "other"."""

    utterance: int
    start: int
    end: int
    text: str
    kind: str
    entities: tuple[str, ...]


def read_words(dialogue: Dialogue) -> list[Word]:
    """Every word, with the entities that the rules give it."""
    forms = _name_forms(dialogue)
    matches = [list(_WORD.finditer(utterance.text)) for utterance in dialogue.utterances]
    # A capital proves a name only inside a sentence. Elsewhere the same word is then that name too.
    names = {
        match[0]
        for row in matches
        for match in row
        if match[0].istitle() and len(match[0]) > 2 and match[0].lower() not in _TITLES | _EXCLAMATIONS
        if not ("." + match.string[max(0, match.start() - 3) : match.start()]).rstrip().endswith(_OPENERS)
    } - {match[0].title() for row in matches for match in row if match[0].islower()}
    words: list[Word] = []
    for index, row in enumerate(matches):
        speakers = tuple(name for name in dialogue.utterances[index].speakers if name not in NOT_PEOPLE)
        named = {match.start(): _speaker_named(match[0], forms) for match in row}
        called = [name for match in row if (name := named[match.start()]) and _is_vocative(match)]
        listener = next((name for name in [*called, *_neighbours(dialogue, index)] if name not in speakers), None)
        for match in row:
            lower, name = match[0].lower(), named[match.start()]
            kind, entities = "other", tuple[str, ...]()
            if lower in FIRST_PERSON:
                kind, entities = "first", speakers
            elif lower in SECOND_PERSON:
                kind, entities = "second", (listener,) if listener and speakers else ()
            elif name:
                kind, entities = "speaker", (name,)
            elif match[0] in names:
                kind, entities = "name", (match[0],)
            word = Word(index, *match.span(), match[0], kind, entities)
            previous = words[-1] if words else None
            if previous and _continues_name(previous, word, match.string):
                word = Word(index, previous.start, word.end, previous.text, previous.kind, previous.entities)
                words.pop()
            words.append(word)
    return words


def _continues_name(previous: Word, word: Word, text: str) -> bool:
    """The "Geller" of "Ross Geller" is no second mention."""
    adjacent = previous.utterance == word.utterance and text[previous.end : word.start] == " "
    same = word.kind == "name" or (word.kind == "speaker" and word.entities == previous.entities)
    return adjacent and previous.kind in ("speaker", "name") and same


def _name_forms(dialogue: Dialogue) -> dict[str, str]:
    """A speaker's whole label and first name, unless two speakers share it."""
    owners: dict[str, list[str]] = {}
    for name in dialogue.speakers:
        parts = [part for part in _WORD.findall(name) if part.lower() not in _TITLES and not part.isdigit()]
        for form in {name, *parts[:1]}:
            owners.setdefault(form, []).append(name)
    return {form: names[0] for form, names in owners.items() if len(names) == 1}


def _speaker_named(word: str, forms: Mapping[str, str]) -> str | None:
    if word in forms:
        return forms[word]
    for form, name in forms.items():
        # Chat logs lower-case a nick, and friends cut a name short, as in "Rach".
        if (word.lower() == name.lower() and len(word) > 3) or (
            len(word) > 2 and word.istitle() and form.startswith(word)
        ):
            return name
    return None


def _is_vocative(match: re.Match[str]) -> bool:
    before, after = match.string[: match.start()].rstrip()[-3:].lower(), match.string[match.end() :].lstrip()[:1]
    return after in ",.!?:" and (not before or before.endswith((",", ".", "!", "?", "hey", "hi", "oh")))


def _neighbours(dialogue: Dialogue, index: int) -> Iterator[str]:
    """Who spoke just before, and then who speaks next."""
    turns = dialogue.utterances
    for utterance in (*turns[max(0, index - 4) : index][::-1], *turns[index + 1 : index + 5]):
        yield from (name for name in utterance.speakers if name not in NOT_PEOPLE)
