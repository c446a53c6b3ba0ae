"""The pretrained backbone, run layer by layer so that its lower states can be read."""

import copy
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from torch import Tensor, nn

from dqbench.errors import UserError
from dqbench.spans.attention import Bias
from dqbench.spans.batches import Batch


class Encoder(nn.Module):
    """The body of a transformers question-answering model."""

    def __init__(self, reader: Any) -> None:
        super().__init__()
        self.config, body = reader.config, reader.base_model
        self.width: int = self.config.hidden_size
        self.heads: int = self.config.num_attention_heads
        self.distilled = self.config.model_type == "distilbert"
        self.embeddings = body.embeddings
        self.projection = getattr(body, "embeddings_project", nn.Identity())  # small ELECTRAs have one
        self.layers = body.transformer.layer if self.distilled else body.encoder.layer

    def forward(self, batch: Batch, added: Tensor | None = None, biases: Sequence[Bias] = ()) -> list[Tensor]:
        """The states [B, T, D] that enter each layer, and last those that leave the top one.

        `added` is added to the word embeddings, and `biases` to each layer's attention scores.
        """
        segments = {} if self.distilled else {"token_type_ids": batch.token_type_ids}
        words = self.embeddings.word_embeddings(batch.input_ids)
        embedded = self.embeddings(input_ids=None, inputs_embeds=words if added is None else words + added, **segments)
        states = [self.projection(embedded)]
        for layer, bias in zip_longest(self.layers, biases):
            states.append(layer(states[-1], batch.real[:, None, None], pair_bias=bias))
        return states

    def copy_top(self, count: int) -> nn.ModuleList:
        """Copies of the top layers. Each takes states and a mask [B, 1, 1 or T, T] of the keys to attend to."""
        if not 1 <= count <= len(self.layers):
            raise UserError(f"Cannot copy {count} layers from a backbone of {len(self.layers)}. Lower the setting.")
        copies: nn.ModuleList = copy.deepcopy(self.layers[-count:])
        return copies

    def freeze(self, *, embeddings: bool, layers: int) -> None:
        if layers > len(self.layers):
            raise UserError(f"frozen_layers is {layers}, but the backbone has {len(self.layers)}. Lower it.")
        for module in [*([self.embeddings, self.projection] if embeddings else []), *self.layers[:layers]]:
            module.requires_grad_(False)
