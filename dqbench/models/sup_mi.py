"""`sup-mi`: SUP with key-utterance interaction. Neither its paper nor its code was found, so this is our reading."""

from dataclasses import dataclass

from dqbench.models.base import Stages
from dqbench.models.limn import Limn, LimnOptions


class SupMi(Limn):
    """LIMN with no memory encoder and no pretraining. Zhou et al. score that within 0.3 of SUP+MI."""

    @dataclass(frozen=True)
    class Options(LimnOptions):
        pretraining: str = "none"

    def pretrain(self, stages: Stages) -> None:
        if self.options.pretrained:  # Otherwise a trained reader is as fair a backbone here as for `sup`.
            super().pretrain(stages)
