"""Make a statement be about someone or something else, as Jia and Liang (2017) do."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from dqbench.attacks.english import lexicon as lx
from dqbench.attacks.english.names import TITLES, is_form, is_personal, name_words, strangers
from dqbench.attacks.english.repairs import GAP
from dqbench.attacks.english.statements import Statement
from dqbench.dialogue import Example

_NOUNS = sorted(lx.word_set("tractor greenhouse telescope canoe trombone lighthouse kettle sled harp windmill"))
_STORIES = ("in the novel I am reading", "in a play I saw", "in my cousin 's screenplay", "in this dream I keep having")
_OTHER_SUBJECTS = lx.word_set("i you he she we they")
# Swapping one of these would not change what the statement is about.
_VAGUE = lx.word_set("thing things kind type sort way time one scene person name reason opinion dialogue")


def redirect(statement: Statement, example: Example, rng: random.Random, version: int) -> Statement | None:
    """Swap every person for a stranger. If none is named, set the statement in a story.

    Version 1 swapped a noun there, which was often absurd, and gave None if there was none.
    """
    words = [*statement.before, GAP, *statement.after]
    swapped = _swap_people(words, example, strangers(example, rng))
    if swapped == words and version > 1:
        swapped = [*rng.choice(_STORIES).split(), ",", *words]
    if swapped == words:
        swapped = _swap_noun(words, strangers(example, rng, _NOUNS))
    if swapped == words:
        return None
    gap = swapped.index(GAP)
    return replace(statement, before=tuple(swapped[:gap]), after=tuple(swapped[gap + 1 :]))


def _swap_people(words: Sequence[str], example: Example, spare: Iterator[str]) -> list[str]:
    known = {word for speaker in example.dialogue.speakers for word in name_words(speaker) if is_personal(speaker)}
    chosen: dict[str, str] = {}
    swapped: list[str] = []
    in_name = False
    for i, word in enumerate(words):
        is_name = _is_name(word, known, after_article=i > 0 and words[i - 1] in ("the", "a", "an"))
        if not is_name:
            swapped.append(word)
        elif not in_name:
            if swapped and swapped[-1].lower().rstrip(".") in TITLES:
                swapped.pop()
            if word.lower() not in chosen:
                chosen[word.lower()] = next(spare, "somebody else")
            swapped.append(chosen[word.lower()])
        in_name = is_name
    return swapped


def _is_name(word: str, known: Collection[str], *, after_article: bool) -> bool:
    key = "".join(name_words(word))
    if not key or after_article:
        return False
    if any(is_form(key, name) for name in known):
        return not word.islower() or not lx.classes(key) - {"NOUN"}
    return word.istitle() and not lx.is_ordinary(key)


def _swap_noun(words: Sequence[str], spare: Iterator[str]) -> list[str]:
    first = words[0].lower()
    if first in _OTHER_SUBJECTS and words[1] not in ("am", "'m"):
        plural = first in ("i", "you", "we", "they") and words[1] != "was"
        return ["my", "cousins" if plural else "cousin", *words[1:]]
    if first in ("the", "my", "your", "his", "her", "their"):
        return ["my", "cousin", "'s", *words[1:]]
    if first == "it" and words[1] not in lx.BE:
        return ["the", next(spare, "other one"), *words[1:]]
    for i, word in enumerate(words):
        previous = words[i - 1] if i else ""
        following = words[i + 1] if i + 1 < len(words) else ""
        determined = previous in lx.DETERMINERS
        classes = lx.classes(word.lower())
        unknown = word[0].isalpha() and not lx.is_ordinary(word.lower()) and not word.endswith(("ed", "ing"))
        is_noun = classes == {"NOUN"} or unknown or (determined and "NOUN" in classes and "ADJ" not in classes)
        if not is_noun or word.lower() in _VAGUE or following == "of" or not (noun := next(spare, None)):
            continue
        phrase = [f"{noun}s" if lx.is_plural(word) else noun]
        if previous == "an":
            return [*words[: i - 1], "a", *phrase, *words[i + 1 :]]
        bare = not determined and (not i or previous in lx.FUNCTION_WORDS or bool(lx.verb_tags(previous)))
        article = ["the"] if bare and not set(words[max(i - 2, 0) : i]) & lx.DETERMINERS else []
        return [*words[:i], *article, *phrase, *words[i + 1 :]]
    return list(words)
