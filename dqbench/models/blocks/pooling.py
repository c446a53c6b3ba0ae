"""Between tokens, utterances and single vectors. Padding never enters a mean."""

import torch
from torch import Tensor

from dqbench.spans.batches import Batch

MASKED = -1e4
"""The logit of what must not be chosen. It is finite, so that a row with no choice gives no NaN."""


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """[B, T, D] over the tokens in `mask` [B, T], to [B, D]."""
    return _means(states, mask[:, None])[:, 0]


def membership(batch: Batch) -> Tensor:
    """[B, U, T]: is the token in the utterance?"""
    indexes = torch.arange(batch.speaker.shape[1], device=batch.utterance.device)
    return batch.utterance[:, None] == indexes[:, None]


def utterance_vectors(states: Tensor, batch: Batch) -> Tensor:
    """[B, U, D]: each utterance's closing separator or, in a layout without them, its mean."""
    return utterance_means(states, batch.summary, batch)


def utterance_means(states: Tensor, chosen: Tensor, batch: Batch) -> Tensor:
    """[B, U, D]: the mean over each utterance's `chosen` [B, T] tokens, and zeros where it has none."""
    return _means(states, membership(batch) & chosen[:, None])


def gold_utterance(batch: Batch) -> Tensor:
    """[B], in training: the utterance that holds the answer, or -1."""
    assert batch.gold is not None
    start = batch.gold[:, :1]
    return torch.where(start < 0, -1, batch.utterance.gather(1, start.clamp(min=0)))[:, 0]


def to_tokens(values: Tensor, batch: Batch) -> Tensor:
    """Give each token its utterance's value: [B, U, D] to [B, T, D], with zeros outside the dialogue."""
    index = batch.utterance[..., None]
    return values.gather(1, index.clamp(min=0).expand(-1, -1, values.shape[2])) * (index >= 0)


def to_token_pairs(pairs: Tensor, batch: Batch) -> Tensor:
    """A mask over utterances [B, U, U] to one over tokens [B, T, T], false outside the dialogue."""
    return to_tokens(to_tokens(pairs, batch).mT, batch).mT


def same_speaker(batch: Batch) -> Tensor:
    """[B, U, U]: do the two utterances have the same speaker? Stage directions have none."""
    return (batch.speaker[:, :, None] == batch.speaker[:, None]) & (batch.speaker >= 0)[:, None]


def _means(states: Tensor, groups: Tensor) -> Tensor:
    weights = groups / groups.sum(-1, keepdim=True).clamp(min=1)
    return weights.to(states.dtype) @ states
