"""From knowledge to edges between tokens. A batch is one graph, whose node b·T + t is token t of window b."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from dqbench.dialogue import NOT_PEOPLE
from dqbench.knowledge.relations import TYPES
from dqbench.spans.tokens import Ints, Tokens
from dqbench.spans.windows import Window

COREFERENCE = 0
EDGE_TYPES = 1 + len(TYPES)
"""Besides the self-loop that every token has."""
_RELATION_INDEX = {name: index for index, name in enumerate(TYPES, 1)}


def typed_edges(windows: Sequence[Window], length: int, *, coreference: bool, relations: bool) -> Ints:
    """[3, E]: source, target and type. An endpoint outside its window is dropped."""
    parts = [np.zeros((3, 0), np.int64)]
    for row, window in enumerate(windows):
        nodes = {
            entity: [token + window.shift + row * length for token in tokens if token in window.span]
            for entity, tokens in anchors(window.tokens).items()
        }
        pairs = [(entity, entity, COREFERENCE) for entity in nodes] if coreference else []
        if relations:
            known = window.tokens.dialogue.knowledge.relations
            pairs += [(r.subject, r.object, _RELATION_INDEX[r.type]) for r in known if r.type in _RELATION_INDEX]
        edges = {(a, b, kind) for x, y, kind in pairs for a, b in product(nodes.get(x, ()), nodes.get(y, ())) if a != b}
        parts.append(np.array(sorted(edges), np.int64).reshape(-1, 3).T)
    return np.concatenate(parts, 1)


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
    slots, slot_of, sizes = np.unique(edges[1] * EDGE_TYPES + edges[2], return_inverse=True, return_counts=True)
    return {
        "edges": torch.from_numpy(np.stack([edges[0], slot_of])),
        "weights": torch.from_numpy(1 / sizes[slot_of]).float(),
        "slot_nodes": torch.from_numpy(slots // EDGE_TYPES),
        "slot_types": torch.from_numpy(slots % EDGE_TYPES),
    }


def untyped(edges: Ints, nodes: int) -> dict[str, Tensor]:
    """For the GCN and the GAT: symmetric edges with self-loops, and symmetric degree weights."""
    keys = np.concatenate([edges[0] * nodes + edges[1], edges[1] * nodes + edges[0], np.arange(nodes) * (nodes + 1)])
    pairs = np.stack(np.divmod(np.unique(keys), nodes))
    degrees = np.bincount(pairs[1])
    return {"edges": torch.from_numpy(pairs), "weights": torch.from_numpy(degrees[pairs].prod(0) ** -0.5).float()}
