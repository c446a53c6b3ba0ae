"""Give everyone another name, to tell a model that reads from one that remembers."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from dqbench.attacks.english import lexicon as lx
from dqbench.attacks.english.names import FIRST_NAMES, SURNAMES, TITLES, is_form, is_personal, strangers
from dqbench.attacks.english.spelling import Spelling
from dqbench.dialogue import UNSPACED, Answer, Example, Knowledge, Utterance, fold

_WORD = re.compile(r"\w+")
# Train speakers who appear this seldom are too often roles or mistakes to be looked for in other dialogues.
_RECURRING = 2


class Rename:
    """Swap first names, nicknames and surnames through the dialogue, question, answers and knowledge."""

    changes_gold = True

    def __init__(self) -> None:
        self._cast: tuple[str, ...] = ()

    @property
    def settings(self) -> dict[str, str]:
        return {}

    def prepare(self, train_examples: Sequence[Example]) -> None:
        """Learn the recurring people, who are often spoken of in dialogues where they do not speak."""
        seen: dict[str, set[str]] = {}
        for example in {example.cluster: example for example in train_examples}.values():
            if not Spelling.of(example).lower_case:
                for speaker in example.dialogue.speakers:
                    seen.setdefault(speaker, set()).add(example.cluster)
        recurring = (speaker for speaker in seen if len(seen[speaker]) >= _RECURRING)
        self._cast = tuple(sorted(recurring, key=lambda speaker: (-len(seen[speaker]), speaker)))

    def __call__(self, example: Example, rng: random.Random) -> Example | None:
        if _is_unspaced(example):
            return None
        swap = _choose_names(example, self._cast, rng)
        old = example.dialogue
        utterances = tuple(Utterance(tuple(map(swap, u.speakers)), swap(u.text)) for u in old.utterances)
        if utterances == old.utterances:
            return None
        dialogue = replace(old, utterances=utterances, knowledge=_knowledge(example, swap))
        return replace(
            example,
            query=replace(example.query, question=swap(example.question), dialogue=dialogue),
            answers=tuple(_answer(answer, old.utterances[answer.utterance], swap) for answer in example.answers),
        )

    def skip_reason(self, example: Example) -> str:
        if _is_unspaced(example):
            return "rename cannot find names in a script without spaces, such as Chinese"
        return "nobody has a name to swap"


def _is_unspaced(example: Example) -> bool:
    """A stray word in such a script does no harm, but a name in it does, and so does a text of it."""
    text = f"{example.dialogue} {example.question}"
    if text.isascii():
        return False
    return 5 * len(UNSPACED.findall(text)) > len(text) or any(map(UNSPACED.search, example.dialogue.speakers))


@dataclass(frozen=True)
class _Swap:
    """`new` maps each lower-cased form of a name to its replacement."""

    new: dict[str, str]
    pattern: re.Pattern[str]

    def edits(self, text: str) -> list[tuple[int, int, str]]:
        edits = []
        for match in self.pattern.finditer(fold(text)):
            written, new = text[match.start() : match.end()], self.new[match[0]]
            if written.islower() and _is_word(written, text[max(match.start() - 5, 0) : match.start()]):
                continue
            if written.islower():
                new = new.lower()
            elif written.isupper() and len(written) > 2:
                new = new.upper()
            edits.append((match.start(), match.end(), new))
        return edits

    def __call__(self, text: str) -> str:
        for start, end, new in reversed(self.edits(text)):
            text = text[:start] + new + text[end:]
        return text

    def span(self, text: str, start: int, end: int) -> tuple[int, int]:
        """Where a span of `text` lies after the swap. One that cuts a name grows to hold all of it."""
        edits = self.edits(text)
        start = next((a for a, b, _ in edits if a < start < b), start)
        end = next((b for a, b, _ in edits if a < end < b), end)
        shifts = [(b, len(new) - (b - a)) for a, b, new in edits]
        return start + sum(s for b, s in shifts if b <= start), end + sum(s for b, s in shifts if b <= end)


def _is_word(written: str, before: str) -> bool:
    """Is a name in lower case rather a word: "mark", or "robin" in "a robin"?"""
    if lx.classes(written) == {"NOUN"}:
        return bool(re.search(r"(?i)\b(?:an?|the) $", before))
    return lx.is_ordinary(written)


def _choose_names(example: Example, cast: Iterable[str], rng: random.Random) -> _Swap:
    text = f"{example.dialogue}\n{example.question}"
    written = dict.fromkeys(_WORD.findall(text))
    folded = fold(text)
    # "Dan" is no nickname of Daniel's where a Dan speaks too.
    taken = {name for speaker in example.dialogue.speakers for name, _ in _parts(speaker)}
    capitals = [fold(word) for word in written if word[0].isupper() and fold(word) not in taken]
    lower_case = Spelling.of(example).lower_case
    spare = {True: strangers(example, rng, FIRST_NAMES), False: strangers(example, rng, SURNAMES)}
    new: dict[str, str] = {}
    for person in (*example.dialogue.speakers, *(() if lower_case else cast)):
        speaks = person in example.dialogue.speakers
        for name, is_first in _parts(person):
            if lx.is_ordinary(name) and (lower_case or not (speaks or is_first or fold(person) in folded)):
                continue  # Nothing tells "silent" the person from "silent" the word.
            forms = [name] if name in folded and (speaks or name.capitalize() in written) else []
            if not lower_case and is_first:
                forms += [word for word in capitals if _is_nickname(word, name)]
            if forms and name not in new:
                replacement = next(spare[is_first], None) or f"{rng.choice(FIRST_NAMES)}{len(new)}"
                new = dict.fromkeys([name, *forms], replacement) | new
    for name, replacement in list(new.items()):
        if f"{name}s" in capitals or (f"{name}s" in folded and not lx.is_ordinary(f"{name}s")):
            new.setdefault(f"{name}s", f"{replacement}s")  # "the Gellers", "Rachels room"
    choices = "|".join(map(re.escape, sorted(new, key=len, reverse=True))) or "(?!)"
    return _Swap(new, re.compile(rf"(?<!\w)(?:{choices})(?!\w|['’]t\b)"))


@lru_cache(maxsize=2**12)
def _parts(person: str) -> tuple[tuple[str, bool], ...]:
    """The lower-cased parts of a name, and whether each is the first name."""
    if not is_personal(person):
        return ()
    parts = fold(person).partition("(")[0].partition(" the ")[0].split()
    names = [(p, i == 0) for i, p in enumerate(parts) if p.rstrip(".") not in TITLES and len(p.rstrip(".")) > 1]
    return tuple((name, is_first) for name, is_first in names if name not in lx.FUNCTION_WORDS)


@lru_cache(maxsize=2**18)
def _is_nickname(word: str, name: str) -> bool:
    """A longer word is rather another name ("Rosselini"), unless it is a pet form ("Rossie")."""
    longer = word.startswith(name) and word[len(name) :] not in ("", "ie", "y")
    return not longer and is_form(word, name)


def _answer(answer: Answer, utterance: Utterance, swap: _Swap) -> Answer:
    source = utterance.text
    if answer.speaker:
        holders = (n for n in utterance.speakers if fold(n[answer.start : answer.end]) == fold(answer.text))
        source = next(holders)
    start, end = swap.span(source, answer.start, answer.end)
    text = swap(source)[start:end]
    if fold(text) == fold(answer.text):
        text = answer.text
    return replace(answer, text=fold(text) if answer.text.islower() else text, start=start)


def _knowledge(example: Example, swap: _Swap) -> Knowledge:
    old = example.dialogue.knowledge
    mentions = []
    for mention in old.mentions:
        start, end = swap.span(example.dialogue.utterances[mention.utterance].text, mention.start, mention.end)
        mentions.append(replace(mention, start=start, end=end, entities=tuple(map(swap, mention.entities))))
    relations = tuple(replace(r, subject=swap(r.subject), object=swap(r.object)) for r in old.relations)
    return replace(old, mentions=tuple(mentions), relations=relations)
