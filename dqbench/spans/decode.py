"""The one decoder: the best span of each window, by tensor operations."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dqbench.spans.batches import Batch

MAX_ANSWER_TOKENS = 40
# A span that splits a word loses to every other, but is still an answer where there is no other.
_SPLIT_WORD_PENALTY = 1e4


@dataclass(frozen=True)
class SpanScores:
    """A span scores `start + end`. Scores must compare across the windows of one question.

    Where the end does not depend on the start, `candidates` is None, every token is a candidate (K = T),
    and `end` is [B, 1, T].
    """

    start: Tensor  # [B, K]
    end: Tensor  # [B, K, T]
    candidates: Tensor | None = None  # [B, K] the tokens that `start` scores


class BestSpans(NamedTuple):
    """Each is [B, count], the best first. `mass` is [B]: the logsumexp of all the window's span scores."""

    score: Tensor
    first_token: Tensor
    last_token: Tensor
    mass: Tensor


def best_spans(scores: SpanScores, batch: Batch, max_tokens: int, count: int = 1) -> BestSpans:
    """The `count` best spans of each window, within one name or one utterance's words."""
    size, length = batch.segment.shape
    device = batch.segment.device
    first = scores.candidates
    if first is None:
        first = torch.arange(length, device=device).expand(size, -1)
    last = first[..., None] + torch.arange(min(max_tokens, length), device=device)  # [B, K, max_tokens]
    inside = last < length
    last = last.clamp(max=length - 1)

    def at_last(values: Tensor) -> Tensor:
        return values.expand(-1, first.shape[1], -1).gather(2, last)

    segment = batch.segment.gather(1, first)[..., None]
    legal = inside & (segment >= 0) & (at_last(batch.segment[:, None]) == segment)
    whole = batch.starts_word.gather(1, first)[..., None] & at_last(batch.ends_word[:, None])
    total = scores.start.float()[..., None] + at_last(scores.end.float()) - _SPLIT_WORD_PENALTY * ~whole
    total = total.masked_fill(~legal, -torch.inf).flatten(1)
    mass, found = total.logsumexp(1), []
    for _ in range(count):  # Unlike topk, this breaks ties in one way on every device.
        found.append(total.max(1, keepdim=True))
        total = total.scatter(1, found[-1].indices, -torch.inf)
    score, best = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
    return BestSpans(
        score=score,
        first_token=first.gather(1, best // last.shape[2]),
        last_token=last.flatten(1).gather(1, best),
        mass=mass,
    )
