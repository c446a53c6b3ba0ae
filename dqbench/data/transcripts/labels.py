"""Is what stands before a colon someone's name, or the start of a sentence?"""

import re
from functools import lru_cache

TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d{1,6})?(?:\s?[AaPp]\.?\s?[Mm]\.?)?"
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
STAMP = rf"[\[(]?(?:{DATE},?[ T])?{TIME}[\])]?"
_TURN = re.compile(
    rf"(?:{STAMP}\s+(?:[-–]\s+)?|[-*•]\s+|>>\s*)?(?P<bold>\*\*|__|\*)?(?P<name>[^\s:：\t(\[*][^:：\t(]{{0,59}}?)"
    rf"(?(bold)(?P=bold)?)(?:\s+{STAMP})?(?:\s*(?:\([^()]{{0,200}}\)|\[[^\[\]]{{0,200}}\]))?(?(bold)(?P=bold)?)"
    r" *(?::\t?(?!//)(?!(?<=\d:)\d)|：|\t)(?(bold)(?P=bold)?)(?P<text>.*)"
)
_PARTICLES = frozenset(
    "de del della di da das dos du la las le los van von der den ter bin ibn al el y e of the and &".split()  # noqa: SIM905
)
_SENTENCE_WORDS = frozenset("a an the is are was were it this that i you we to in on at for so and but my".split())  # noqa: SIM905
_HEADINGS = frozenset(
    """agenda attendees date duration edit error example fyi location meeting minutes note notes participants ps p.s
    source subject summary time title todo topic transcript update warning""".split()  # noqa: SIM905
)
_MOST_WORDS, _MOST_SMALL_WORDS = 8, 3


def split_label(line: str) -> tuple[str, str] | None:
    """The label and the words of a `Name: text` line, less any time, emphasis or direction in brackets."""
    turn = _TURN.fullmatch(line)
    return (turn["name"].strip(), turn["text"]) if turn else None


def is_heading(label: str) -> bool:
    words = label.lower().rstrip(".").split()
    return _HEADINGS.issuperset(words[:1]) or _HEADINGS.issuperset(words[-1:])


@lru_cache(maxsize=2**14)
def is_name(label: str) -> bool:
    """Capitalised throughout, as "Maria de la Cruz" is, or a nickname in lower case."""
    words = label.split()
    small = [word.lower().rstrip(".") for word in words]
    if len(words) > _MOST_WORDS or is_heading(label):
        return False
    if label.islower():
        return len(words) == 1 or (len(words) <= _MOST_SMALL_WORDS and _SENTENCE_WORDS.isdisjoint(small))
    if label.isupper() and len(words) > _MOST_SMALL_WORDS:
        return _SENTENCE_WORDS.isdisjoint(small)
    return len(words) == 1 or all(not word[0].islower() or word in _PARTICLES for word in words)
