"""`sup`: speaker and key-utterance prediction (Li and Zhao, 2021)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from dqbench.models.base import Architecture, Output
from dqbench.models.blocks.fusion import Fuse
from dqbench.models.blocks.heads import Answerability, ConditionalHead, KeyUtteranceHead, guided
from dqbench.models.blocks.pooling import MASKED, masked_mean
from dqbench.models.blocks.speaker import SpeakerBranch
from dqbench.models.training.settings import Count, Settings
from dqbench.spans.batches import Batch


class Sup(Architecture):
    @dataclass(frozen=True)
    class Options:
        speaker_layers: Count = 3
        beam: Count = 5

    presets = {
        "quick": {"speaker_layers": 1},
        "base": {"speaker_layers": 2},
        "paper": {
            "backbone": "google/electra-large-discriminator",
            "layout": "dialogue-first",
            "separators": True,
            "learning_rate": 4e-6,
            "batch_size": 4,
            "epochs": 3,
        },
        "paper:molweni": {"learning_rate": 1.2e-5, "batch_size": 8, "epochs": 5, "window": 384, "train_window": 384},
    }

    def __init__(self, backbone: Any, options: Options, settings: Settings) -> None:
        super().__init__(backbone, options, settings)
        width, residual = self.encoder.width, settings.residual
        self.speaker = SpeakerBranch(self.encoder, layers=options.speaker_layers)
        self.fuse = Fuse(width, residual=residual)
        self.key = KeyUtteranceHead(width)
        self.head = ConditionalHead(width, backbone.qa_outputs if residual else None, beam=options.beam)
        self.pool = nn.Linear(3 * width, 1)
        self.answerability = Answerability(width, residual=residual)

    def forward(self, batch: Batch) -> Output:
        states = self.encoder(batch)
        speaker_aware, speaker_loss = self.speaker(states, batch)
        fused = self.fuse(self.context(states[-1], batch), speaker_aware)
        question = masked_mean(fused, batch.question)
        key = self.key(fused, question, batch)
        spans = self.head(fused, question, batch, key.prior(batch))
        attention = self.pool(guided(fused, question))[..., 0].masked_fill(~batch.real, MASKED).softmax(1)
        no_answer, answerable_loss = self.answerability((attention[:, None] @ fused)[:, 0], spans, batch)
        losses = {"span": spans.loss, "answerable": answerable_loss, "utterance": key.loss, "speaker": speaker_loss}
        return Output(spans.scores, no_answer, losses)

    def context(self, hidden: Tensor, batch: Batch) -> Tensor:
        """What is fused with the speaker branch. `sup-biden` adds to it."""
        return hidden
