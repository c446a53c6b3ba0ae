"""The speaker branch of SUP and LIMN, with its masked-speaker task."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqbench.models.blocks.encoder import Encoder
from dqbench.models.blocks.fusion import faint, match
from dqbench.models.blocks.pooling import same_speaker, utterance_vectors
from dqbench.spans.batches import Batch


class SpeakerBranch(nn.Module):
    """Copies of the backbone's top layers, fed the detached states that enter those layers.

    In training, one utterance's name is hidden from this branch, which must tell who else shares its speaker.
    """

    def __init__(self, encoder: Encoder, *, layers: int) -> None:
        super().__init__()
        self.layers = encoder.copy_top(layers)
        self.same = faint(nn.Linear(4 * encoder.width, 1))

    def forward(self, states: list[Tensor], batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The encoder's states, to H_S [B, T, D] and the speaker loss."""
        visible = batch.real & ~batch.question
        if batch.gold is None:
            return self._encode(states, visible), None
        same = same_speaker(batch)
        # A random utterance of the most frequent speaker, so that some pairs are positive.
        masked = (same.sum(-1) + 0.5 * torch.rand_like(batch.speaker, dtype=torch.float32)).argmax(1, keepdim=True)
        hidden = self._encode(states, visible & ~(batch.name & (batch.utterance == masked)))
        vectors = utterance_vectors(hidden, batch)
        unknown = vectors.gather(1, masked[..., None].expand(-1, -1, vectors.shape[2]))
        logits = self.same(match(vectors, unknown))[..., 0].float()
        target = batch.speaker == batch.speaker.gather(1, masked)
        pairs = (batch.speaker >= 0).scatter(1, masked, False)
        losses = F.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
        return hidden, (losses * pairs).sum() / pairs.sum().clamp(min=1)

    def _encode(self, states: list[Tensor], visible: Tensor) -> Tensor:
        hidden = states[-1 - len(self.layers)].detach()
        for layer in self.layers:
            hidden = layer(hidden, visible[:, None, None])
        return hidden
