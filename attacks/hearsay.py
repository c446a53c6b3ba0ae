"""An attack to copy: someone repeats the question and admits to not knowing the answer.

    dqbench attack attacks/hearsay.py:Hearsay --model lexical --dataset demo --attack-set reply="No idea."

A model that only matches the question's words against the dialogue is drawn to the new utterance.
"""

import random

from dqbench.attacks import Spelling, free_speakers, insert, leak
from dqbench.dialogue import Example, Utterance


class Hearsay:
    def __init__(self, reply: str = "People keep asking, but I have no idea.") -> None:
        self.reply = reply

    def targets(self, example: Example) -> bool:
        return bool(example.answers)

    def __call__(self, example: Example, rng: random.Random) -> Example | None:
        speakers = free_speakers(example)
        text = Spelling.of(example).write(f"{example.question} {self.reply}")
        if not speakers or leak(example, text):
            return None
        index = rng.randint(0, len(example.dialogue.utterances))
        return insert(example, index, Utterance((rng.choice(speakers),), text))
