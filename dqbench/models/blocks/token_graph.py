"""From knowledge to edges between tokens. A batch is one graph, whose node b·T + t is token t of window b."""

import random
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from dqbench.dialogue import NOT_PEOPLE
from dqbench.knowledge.relations import TYPES
from dqbench.spans.tokens import Ints, Question, Tokens
from dqbench.spans.windows import Window

COREFERENCE = 0
EDGE_TYPES = 1 + len(TYPES)
"""Coreference and the relations, besides the self-loop that every token has."""
ASKED = EDGE_TYPES
"""One more type: from an entity's name in the question to its mentions in the dialogue."""
_RELATION_INDEX = {name: index for index, name in enumerate(TYPES, 1)}
_TITLES = frozenset({"a", "an", "the", "mr", "mrs", "ms", "miss", "dr"})


@dataclass(frozen=True)
class Nodes:
    """Each entity's positions in one window: in the dialogue, and in the question."""

    said: dict[str, list[int]]
    asked: dict[str, list[int]]


def window_nodes(window: Window, *, question: bool = False, shuffled: bool = False) -> Nodes:
    """`shuffled` deals the dialogue's positions out to the entities at random, which keeps the number of edges."""
    said = {
        entity: sorted({token + window.shift for token in tokens if token in window.span})
        for entity, tokens in anchors(window.tokens).items()
    }
    if shuffled:
        positions = [position for own in said.values() for position in own]
        random.Random(f"{window.asked.text} {window.span}").shuffle(positions)
        said = {entity: [positions.pop() for _ in own] for entity, own in said.items()}
    named = {entity: _named_at(entity, window.asked) for entity in said} if question else {}
    return Nodes(said, {entity: [window.question[at] for at in tokens] for entity, tokens in named.items()})


def typed_edges(
    windows: Sequence[Window], nodes: Sequence[Nodes], length: int, *, coreference: bool, relations: bool
) -> Ints:
    """[3, E]: source, target and type. An endpoint outside its window is dropped."""
    parts = [np.zeros((3, 0), np.int64)]
    for row, (window, own) in enumerate(zip(windows, nodes, strict=True)):
        groups: list[tuple[list[int], list[int], int]] = []  # sources, targets and their type
        if coreference:
            for entity, said in own.said.items():
                asked = own.asked.get(entity, [])
                groups += [(said, said + asked, COREFERENCE), (asked, said, ASKED)]
        for relation in window.tokens.dialogue.knowledge.relations if relations else ():
            if relation.type in _RELATION_INDEX:
                subject, object_ = (
                    own.said.get(entity, []) + own.asked.get(entity, [])
                    for entity in (relation.subject, relation.object)
                )
                groups.append((subject, object_, _RELATION_INDEX[relation.type]))
        edges = {
            (source + row * length, target + row * length, kind)
            for sources, targets, kind in groups
            for source, target in product(sources, targets)
            if source != target
        }
        parts.append(np.array(sorted(edges), np.int64).reshape(-1, 3).T)
    return np.concatenate(parts, 1)


def _named_at(entity: str, question: Question) -> list[int]:
    """The question's tokens that begin the entity's first name, or else the first word after its title."""
    words = [word for word in re.findall(r"\w+", entity) if word.lower() not in _TITLES]
    found = re.finditer(rf"\b{words[0]}\b", question.text, re.IGNORECASE) if words else ()
    tokens = [bisect_right(question.end_chars, match.start()) for match in found]
    return [token for token in tokens if token < len(question.ids)]


@lru_cache(maxsize=256)
def anchors(tokens: Tokens) -> dict[str, list[int]]:
    """Each entity's tokens: the leading subword of its mentions, and of its label wherever it speaks."""
    found: dict[str, list[int]] = defaultdict(list)
    for index, utterance in enumerate(tokens.dialogue.utterances):
        for part, name in enumerate(utterance.speakers):
            if name not in NOT_PEOPLE:
                found[name] += tokens.covering(index, 0, len(name), part)[:1]
    for mention in tokens.dialogue.knowledge.mentions:
        for entity in mention.entities:
            found[entity] += tokens.covering(mention.utterance, mention.start, mention.end)[:1]
    return dict(found)


def relational(edges: Ints) -> dict[str, Tensor]:
    """For the R-GCN. Edges lead into slots, one for each pair of a target and a type, which take their mean."""
    types = ASKED + 1
    slots, slot_of, sizes = np.unique(edges[1] * types + edges[2], return_inverse=True, return_counts=True)
    return {
        "edges": torch.from_numpy(np.stack([edges[0], slot_of])),
        "weights": torch.from_numpy(1 / sizes[slot_of]).float(),
        "slot_nodes": torch.from_numpy(slots // types),
        "slot_types": torch.from_numpy(slots % types),
    }


def untyped(edges: Ints, nodes: int) -> dict[str, Tensor]:
    """For the GCN and the GAT: symmetric edges with self-loops, and symmetric degree weights."""
    keys = np.concatenate([edges[0] * nodes + edges[1], edges[1] * nodes + edges[0], np.arange(nodes) * (nodes + 1)])
    pairs = np.stack(np.divmod(np.unique(keys), nodes))
    degrees = np.bincount(pairs[1])
    return {"edges": torch.from_numpy(pairs), "weights": torch.from_numpy(degrees[pairs].prod(0) ** -0.5).float()}
