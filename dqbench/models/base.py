"""What every architecture has in common."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from dqbench.models.blocks.encoder import Encoder
from dqbench.models.training.settings import Settings
from dqbench.spans.batches import Batch, collate
from dqbench.spans.decode import SpanScores
from dqbench.spans.windows import Featuriser, Layout, Window

if TYPE_CHECKING:
    from dqbench.models.training.stages import Stages


@dataclass(frozen=True)
class Output:
    """`losses` are weighted, to be summed. One without a target is None."""

    spans: SpanScores
    no_answer: Tensor  # [B] logits
    losses: dict[str, Tensor | None]


class Architecture(nn.Module):
    """A subclass has an `Options` dataclass, a constructor and `forward(batch) -> Output`.

    `presets` adds to the shared presets. The key "paper:molweni" applies on top of "paper", on Molweni.
    """

    Options: ClassVar[type[Any]]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __init__(self, backbone: Any, options: Any, settings: Settings) -> None:
        """`backbone` is a transformers question-answering model, whose `qa_outputs` a head may take over."""
        super().__init__()
        self.options, self.settings = options, settings
        self.encoder = self.make_encoder(backbone)
        self.counts: Counter[str] = Counter()  # what `collate` wants reported, such as edges

    @staticmethod
    def reads_knowledge(options: Any) -> bool:
        return False

    def make_encoder(self, backbone: Any) -> Encoder:
        return Encoder(backbone)

    @property
    def layout(self) -> Layout:
        return Layout(self.settings.layout == "dialogue-first", self.settings.separators)

    def collate(self, windows: Sequence[Window], featuriser: Featuriser) -> Batch:
        return collate(windows, featuriser)

    def pretrain(self, stages: "Stages") -> None:
        """Run, or load, whatever precedes training on the data set."""

    def freeze(self) -> None:
        """Fix the weights that training on the data set must not change."""
        self.encoder.freeze(embeddings=self.settings.freeze_embeddings, layers=self.settings.frozen_layers)
