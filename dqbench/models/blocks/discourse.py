"""Discourse links between a window's utterances."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from dqbench.dialogue import Link
from dqbench.spans.batches import Batch
from dqbench.spans.windows import Window

# Molweni's types. Checkpoints depend on the order. Any other type takes the number after the last.
_TYPES = """comment clarification_question qap continuation acknowledgement q-elab result elaboration explanation
correction contrast conditional background narration alternation parallel""".split()  # noqa: SIM905
_NUMBERS = {name: number for number, name in enumerate(_TYPES, 1)}
LINK_TYPES = len(_TYPES) + 1


def link_matrix(windows: Sequence[Window], batch: Batch, counts: Counter[str]) -> Tensor:
    """[B, dependent, head]: a link's type from 1, or 0. With no links, each utterance depends on the one before."""
    size = batch.speaker.shape[1]
    matrix = torch.zeros(len(windows), size, size, dtype=torch.long)
    for row, window in enumerate(windows):
        first, last = window.tokens.utterance[[window.span[0], window.span[-1]]].tolist()
        known = window.tokens.dialogue.knowledge.links
        links = known or [Link(index, index + 1, "previous") for index in range(first, last)]
        inside = [link for link in links if first <= link.source <= last and first <= link.target <= last]
        for link in inside:
            matrix[row, link.target - first, link.source - first] = _NUMBERS.get(link.type.lower(), LINK_TYPES)
        counts["discourse links" if known else "previous-utterance links, for want of discourse links"] += len(inside)
    return matrix


def ancestors(links: Tensor, hops: int) -> Tensor:
    """[B, U, U]: is column j row i itself, or at most `hops` links above it?"""
    step = (links > 0) + torch.eye(links.shape[1])
    return torch.linalg.matrix_power(step, hops) > 0  # type: ignore[no-any-return]
