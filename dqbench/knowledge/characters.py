"""Coreference from Character Identification (Zhou and Choi, 2018), placed in FriendsQA's text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from dqbench.data.records import Record
from dqbench.dialogue import Dialogue, Mention
from dqbench.knowledge.rules import FIRST_PERSON


def mentions(scene: Record, dialogue: Dialogue) -> tuple[Mention, ...]:
    """The scene's mentions, with an entity that speaks under its speaker label."""
    found = [mention for turn in scene.children("utterances") for mention in _placed(turn, dialogue)]
    labels = _speaker_labels(found, dialogue)
    return tuple(replace(m, entities=tuple(dict.fromkeys(labels.get(e, e) for e in m.entities))) for m in found)


def _placed(turn: Record, dialogue: Dialogue) -> Iterator[Mention]:
    """The corpus numbers utterances from 1, and counts tokens within a sentence, ends exclusive."""
    index = int(turn.get("utterance_id", str).rpartition("_u")[2]) - 1
    if index >= len(dialogue.utterances):
        return
    sentences = turn.get("tokens", list)
    words = list(re.finditer(r"\S+", dialogue.utterances[index].text))
    matcher = SequenceMatcher(None, [t for sentence in sentences for t in sentence], [w[0] for w in words], False)
    word_of = {a + k: words[b + k] for a, b, size in matcher.get_matching_blocks() for k in range(size)}
    offset = 0
    for sentence, labelled in zip(sentences, turn.get("character_entities", list), strict=True):
        for first, end, *names in labelled:
            # Labels such as #GENERAL# name nobody, and form no chain.
            entities = tuple(name for name in names if not name.startswith("#"))
            if entities and offset + first in word_of and offset + end - 1 in word_of:
                yield Mention(index, word_of[offset + first].start(), word_of[offset + end - 1].end(), entities)
        offset += len(sentence)


def _speaker_labels(found: list[Mention], dialogue: Dialogue) -> dict[str, str]:
    """Whoever calls an entity "I" is that entity: "Richard" may speak as "Richard Burke"."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for mention in found:
        utterance = dialogue.utterances[mention.utterance]
        first_person = utterance.text[mention.start : mention.end].lower() in FIRST_PERSON
        if first_person and len(utterance.speakers) == len(mention.entities) == 1:
            votes[utterance.speakers[0]][mention.entities[0]] += 1
    people = dialogue.speakers
    labels = {}
    for speaker, counts in sorted(votes.items(), key=lambda item: item[1].total()):
        entity = counts.most_common(1)[0][0]
        if speaker in people and entity not in people:
            labels[entity] = speaker
    return labels
