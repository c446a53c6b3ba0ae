"""Span heads, and the heads for answerability and the key utterance, each with its loss."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqbench.models.blocks.fusion import faint, match
from dqbench.models.blocks.pooling import MASKED, membership, to_tokens, utterance_vectors
from dqbench.spans.batches import Batch
from dqbench.spans.decode import SpanScores


@dataclass(frozen=True)
class Spans:
    """`loss` is None without gold. `null` [B] is how far a trained reader's own layer favours [CLS]."""

    scores: SpanScores
    loss: Tensor | None
    null: Tensor | float


class LinearHead(nn.Module):
    """A start and an end logit per token. `layer` is the backbone's own, trained or not."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, states: Tensor, batch: Batch, prior: Tensor | float = 0.0) -> Spans:
        """`prior` [B, T] is added to the start scores for decoding, and has no part in the loss."""
        return independent_spans(self.layer(states), batch, prior)


def independent_spans(logits: Tensor, batch: Batch, prior: Tensor | float = 0.0) -> Spans:
    """From start and end logits [B, T, 2]."""
    logits = logits.float()
    start, end = (_selectable(side, batch) for side in logits.unbind(-1))
    return Spans(SpanScores(start + prior, end[:, None]), _span_loss(start, end, batch), _null_margin(logits, batch))


class ConditionalHead(nn.Module):
    """SUP's head: the start reads a guiding vector, and the end reads the start.

    Given `layer`, it starts from that linear head and learns a correction to it.
    """

    def __init__(self, width: int, layer: nn.Linear | None, *, beam: int) -> None:
        super().__init__()
        self.layer, self.beam = layer, beam
        start_logit, end_logit = nn.Linear(width, 1), nn.Linear(width, 1)
        if layer is not None:
            start_logit, end_logit = faint(start_logit), faint(end_logit)
        self.start = nn.Sequential(nn.Linear(3 * width, width), nn.ReLU(), start_logit)
        # Linear([F; F_start]) in two halves, so that each candidate start does not repeat the first.
        self.end_token, self.end_start = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.end = nn.Sequential(nn.Tanh(), nn.LayerNorm(width), end_logit)

    def forward(self, states: Tensor, guide: Tensor, batch: Batch, prior: Tensor | float = 0.0) -> Spans:
        """States [B, T, D] and guide [B, D]. `prior` is as in `LinearHead`."""
        base = states.new_zeros(*states.shape[:2], 2) if self.layer is None else self.layer(states)
        base = base.float()
        start = _selectable(base[..., 0] + self.start(guided(states, guide))[..., 0], batch)
        if batch.gold is None:
            ranking = (start + prior).masked_fill(~batch.starts_word, MASKED)
            candidates = ranking.topk(min(self.beam, start.shape[1])).indices
        else:
            candidates = batch.gold[:, :1].clamp(min=0)
        chosen = states.gather(1, candidates[..., None].expand(-1, -1, states.shape[2]))  # [B, K, D]
        correction = self.end(self.end_token(states)[:, None] + self.end_start(chosen)[:, :, None])[..., 0]
        end = (base[:, None, :, 1] + correction).masked_fill(batch.segment[:, None] < 0, MASKED)  # [B, K, T]
        # Each start's ends become log-probabilities. One constant a window is kept, to rank the windows.
        total = end.logsumexp(-1, keepdim=True)
        scores = SpanScores((start + prior).gather(1, candidates), end - total + total[:, :1], candidates)
        null = 0.0 if self.layer is None else _null_margin(base, batch)
        return Spans(scores, _span_loss(start, end[:, 0], batch), null)


class Answerability(nn.Module):
    """The logit of "no answer". With `residual`, it starts from the trained reader's own opinion."""

    def __init__(self, width: int, *, residual: bool) -> None:
        super().__init__()
        self.linear, self.residual = faint(nn.Linear(width, 1)), residual

    def forward(self, vector: Tensor, spans: Spans, batch: Batch) -> tuple[Tensor, Tensor | None]:
        logit = self.linear(vector)[:, 0].float() + (spans.null if self.residual else 0.0)
        if batch.gold is None:
            return logit, None
        return logit, F.binary_cross_entropy_with_logits(logit, (batch.gold[:, 0] < 0).float())


class StreamsHead(nn.Module):
    """A linear head over the encoder's states and further streams, concatenated. The first part is `layer`."""

    def __init__(self, layer: nn.Linear, *, streams: int, residual: bool) -> None:
        super().__init__()
        added = nn.Linear(streams * layer.in_features, 2)
        self.layer, self.added = layer, faint(added) if residual else added
        self.answerability = Answerability((1 + streams) * layer.in_features, residual=residual)

    def forward(self, hidden: Tensor, streams: list[Tensor], batch: Batch) -> tuple[Spans, Tensor, Tensor | None]:
        """The spans, and the logit of "no answer" with its loss."""
        spans = independent_spans(self.layer(hidden) + self.added(torch.cat(streams, -1)), batch)
        logit, loss = self.answerability(torch.cat([part[:, 0] for part in (hidden, *streams)], -1), spans, batch)
        return spans, logit, loss


@dataclass(frozen=True)
class KeyUtterance:
    log_weights: Tensor  # [B, U]
    loss: Tensor | None

    def prior(self, batch: Batch) -> Tensor:
        """[B, T]: the log-probability of each token's utterance."""
        return to_tokens(self.log_weights[..., None], batch)[..., 0]

    def tokens(self, batch: Batch) -> Tensor:
        """[B, T]: is the token in the predicted key utterance? The gold never selects it."""
        return batch.utterance == self.log_weights.argmax(1, keepdim=True)


class KeyUtteranceHead(nn.Module):
    """Which utterance holds the answer: softmax of Linear(Match(utterance, guide))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = faint(nn.Linear(4 * width, 1))

    def forward(self, states: Tensor, guide: Tensor, batch: Batch) -> KeyUtterance:
        logits = self.linear(match(utterance_vectors(states, batch), guide[:, None]))[..., 0].float()
        logits = logits.masked_fill(~membership(batch).any(-1), MASKED)
        key = KeyUtterance(logits.log_softmax(1), None)
        if batch.gold is None:
            return key
        start = batch.gold[:, :1]
        target = torch.where(start < 0, -1, batch.utterance.gather(1, start.clamp(min=0)))[:, 0]
        return replace(key, loss=_cross_entropy(logits, target))


def guided(states: Tensor, guide: Tensor) -> Tensor:
    """[F; q; F ⊙ q], three times as wide."""
    guide = guide[:, None].expand_as(states)
    return torch.cat([states, guide, states * guide], -1)


def _selectable(logits: Tensor, batch: Batch) -> Tensor:
    return logits.masked_fill(batch.segment < 0, MASKED)


def _null_margin(logits: Tensor, batch: Batch) -> Tensor:
    spans = logits.masked_fill(batch.segment[..., None] < 0, MASKED).logsumexp(1)
    return (logits[:, 0] - spans).sum(-1)


def _span_loss(start: Tensor, end: Tensor, batch: Batch) -> Tensor | None:
    if batch.gold is None:
        return None
    return (_cross_entropy(start, batch.gold[:, 0]) + _cross_entropy(end, batch.gold[:, 1])) / 2


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """The mean over answerable windows (target ≥ 0), and zero in a batch with none."""
    return F.cross_entropy(logits, target, ignore_index=-1, reduction="sum") / (target >= 0).sum().clamp(min=1)
