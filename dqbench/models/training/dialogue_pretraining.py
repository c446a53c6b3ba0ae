"""Li and Choi's (2020) three stages: token MLM, utterance MLM and utterance order. Only the encoder is kept."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqbench.dialogue import Query
from dqbench.errors import UserError
from dqbench.files import digest
from dqbench.models.backbones import load_backbone
from dqbench.models.blocks.attention import Layer
from dqbench.models.blocks.encoder import Encoder
from dqbench.models.blocks.pooling import masked_mean
from dqbench.models.training.examples import count_steps
from dqbench.models.training.loop import Task
from dqbench.models.training.settings import Settings
from dqbench.models.training.stages import BATCH_SIZE, Stages
from dqbench.spans.batches import Batch, collate
from dqbench.spans.tokens import TEXT, Tokens
from dqbench.spans.windows import Featuriser, Window

_MASKED_SHARE = 0.15
_UTTERANCE_TOKENS, _UTTERANCES_IN_ORDER = 48, 6


@dataclass(frozen=True)
class Item:
    """Windows with no question. `masked` are positions in the first; `shuffled` is stage 3's label."""

    windows: list[Window]
    masked: Sequence[int] = ()
    shuffled: bool = False

    def __len__(self) -> int:
        return sum(map(len, self.windows))


@dataclass(frozen=True)
class Losses:
    losses: dict[str, Tensor]


class Stage(nn.Module):
    def __init__(self, encoder: Encoder, name: str) -> None:
        super().__init__()
        self.encoder, self.name, width = encoder, name, encoder.width
        if name == "order":
            self.positions = nn.Parameter(0.02 * torch.randn(_UTTERANCES_IN_ORDER, width))
            self.layers = nn.ModuleList(Layer(width, encoder.heads, dropout=0.1, residual=False) for _ in range(2))
            self.ordered = nn.Linear(width, 1)
        else:
            vocabulary, size = encoder.embeddings.word_embeddings.weight.shape
            self.transform = nn.Sequential(nn.Linear(width, size), nn.GELU(), nn.LayerNorm(size))
            self.bias = nn.Parameter(torch.zeros(vocabulary))

    def forward(self, batch: Batch) -> Losses:
        hidden, extra = self.encoder(batch)[-1], batch.extra
        if self.name == "order":
            real = extra["members"] >= 0
            states = hidden[:, 0][extra["members"]] + self.positions
            for layer in self.layers:
                states = layer(states, real[:, None])
            logits = self.ordered(masked_mean(states, real))[:, 0].float()
            return Losses({self.name: F.binary_cross_entropy_with_logits(logits, extra["shuffled"])})
        # Stage 2 predicts the masked token from [CLS], so that [CLS] learns to stand for its utterance.
        states = hidden[extra["rows"], extra["columns"] if self.name == "token MLM" else 0]
        logits = F.linear(self.transform(states), self.encoder.embeddings.word_embeddings.weight, self.bias)
        return Losses({self.name: F.cross_entropy(logits.float(), extra["targets"])})


def pretrained_encoder(stages: Stages) -> dict[str, Tensor]:
    """The encoder's weights after the three stages, on the training split's dialogues alone."""
    featuriser, dialogues = stages.featuriser, stages.data.dialogues
    featuriser = Featuriser(
        featuriser.tokenizer, featuriser.length, replace(featuriser.layout, markers=False, reserved=0)
    )
    weights: dict[str, Tensor] = {}
    shared = stages.stage_settings()

    def build(name: str, settings: Settings) -> tuple[nn.Module, Task]:
        encoder = Encoder(load_backbone(settings))
        encoder.load_state_dict(weights or encoder.state_dict())
        encoder.freeze(embeddings=settings.freeze_embeddings, layers=settings.frozen_layers)
        rng, length = random.Random(0), settings.train_window or featuriser.length
        scenes = [tokens for _, tokens in featuriser.prepare([Query("", "", dialogue) for dialogue in dialogues])]
        items = [item for tokens in scenes for item in _items(name, tokens, featuriser, length, rng)]
        if not items:
            raise UserError(f"These dialogues are too short for the {name} stage. Use --model bert.")
        steps = count_steps(len(items), BATCH_SIZE, settings.steps, settings.epochs)
        return Stage(encoder, name), Task(
            f"Pretraining ({name})", items, partial(_collate, featuriser=featuriser), steps
        )

    key = digest([str(dialogue) for dialogue in dialogues])
    for name, epochs in (("token MLM", 1), ("utterance MLM", 3), ("order", 3)):
        settings = replace(shared, epochs=shared.epochs * epochs)
        stage = stages.cached([name, key], settings, partial(build, name, settings))
        weights = {k.removeprefix("encoder."): value for k, value in stage.items() if k.startswith("encoder.")}
    return weights


def _items(name: str, tokens: Tokens, featuriser: Featuriser, length: int, rng: random.Random) -> list[Item]:
    def words(window: Window) -> list[int]:
        return [token + window.shift for token in window.span if tokens.part[token] == TEXT]

    if name == "token MLM":
        choices = [(window, words(window)) for window in featuriser.windows([], tokens, length)]
        return [Item([w], rng.sample(free, max(1, round(_MASKED_SHARE * len(free))))) for w, free in choices if free]
    bounds = tokens.bounds.tolist()
    spans = (range(first, end)[:_UTTERANCE_TOKENS] for first, end in pairwise(bounds))
    turns = [featuriser.window([], tokens, span) for span in spans if span]
    if name == "utterance MLM":
        return [Item([turn], [rng.choice(words(turn))]) for turn in turns if words(turn)]
    items = []
    for first in range(0, len(turns) - 3, _UTTERANCES_IN_ORDER):
        group = turns[first : first + _UTTERANCES_IN_ORDER]
        head, tail, shuffled = group[: len(group) // 2], group[len(group) // 2 :], rng.random() < 0.5
        while shuffled and head + tail == group:
            rng.shuffle(tail)
        items.append(Item(head + tail, shuffled=shuffled))
    return items


def _collate(items: Sequence[Item], featuriser: Featuriser) -> Batch:
    batch = collate([window for item in items for window in item.windows], featuriser)
    extra: dict[str, Any] = {"shuffled": torch.tensor([float(item.shuffled) for item in items])}
    if items[0].masked:
        rows, columns = torch.tensor([(row, column) for row, item in enumerate(items) for column in item.masked]).T
        extra |= {"rows": rows, "columns": columns, "targets": batch.input_ids[rows, columns]}
        batch.input_ids[rows, columns] = featuriser.tokenizer.mask_token_id
    else:
        members = torch.arange(_UTTERANCES_IN_ORDER) < torch.tensor([len(item.windows) for item in items])[:, None]
        extra["members"] = torch.where(members, members.flatten().cumsum(0).view_as(members) - 1, -1)
    return replace(batch, extra=extra)
