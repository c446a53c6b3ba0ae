"""`bertpre`: `bert` after Li and Choi's (2020) three stages of pretraining on the training dialogues."""

from dataclasses import dataclass

from dqbench.models.bert import Bert, BertOptions


class BertPre(Bert):
    """The stages are in `dqbench/training/dialogue_pretraining.py`, and `graph` can start from them too."""

    @dataclass(frozen=True)
    class Options(BertOptions):
        dialogue_pretraining: bool = True
