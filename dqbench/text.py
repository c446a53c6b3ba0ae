"""How answers are normalised and questions are typed, for the scorer, the audit and the attacks."""

import re
import string
from functools import lru_cache

from dqbench.dialogue import Example

QUESTION_TYPES = ("who", "where", "when", "what", "how", "why", "other")

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_QUESTION_WORD = re.compile(r"\b(who|whom|whose|where|when|what|which|how|why)\b", re.IGNORECASE)
_SYNONYMS = {"whom": "who", "whose": "who", "which": "what"}


@lru_cache(maxsize=2**16)
def normalize(text: str) -> str:
    """SQuAD's normal form: lower case, without ASCII punctuation, articles or extra spaces."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split())


def question_type(example: Example) -> str:
    """The `question_type` tag, which FriendsQA's ids supply, or else the first question word."""
    if tagged := example.tags.get("question_type"):
        return tagged.lower()
    match = _QUESTION_WORD.search(example.question)
    word = match[1].lower() if match else "other"
    return _SYNONYMS.get(word, word)
