"""The utterances in a random order. A model that follows the conversation should lose."""

import random
from collections import Counter

from dqbench.attacks.edit import rearrange
from dqbench.dialogue import Example


class Shuffle:
    """Each utterance keeps its speaker, its gold and its knowledge."""

    kind = "removal"
    settings = {"version": 1}

    def __call__(self, example: Example, rng: random.Random) -> Example | None:
        turns = example.dialogue.utterances
        if len(set(turns)) < 2:
            return None
        order = list(range(len(turns)))
        while tuple(turns[index] for index in order) == turns:
            rng.shuffle(order)
        return rearrange(example, order)

    def skip_reason(self, example: Example) -> str:
        return "the dialogue has only one utterance"

    def rules(self, original: Example, attacked: Example) -> str | None:
        if Counter(attacked.dialogue.utterances) != Counter(original.dialogue.utterances):
            return "every utterance must stay."
        return None
