"""`--augment distractor`: attacked copies of the training questions."""

from dataclasses import replace

from dqbench import attacks
from dqbench.console import notice
from dqbench.data import Dataset
from dqbench.dialogue import Example
from dqbench.errors import UserError

# A cautious count, so that the answer and the distractor fit in one training window beside the question.
_CHARACTERS_PER_TOKEN = 2.5


def with_distractors(data: Dataset, seed: int, window: int) -> Dataset:
    """Only `conflict` is used, so that `decoy` remains a test of what the model has not seen."""
    attacked = attacks.build(attacks.load_attack("distractor"), data, seed=seed, train=data.examples)
    copies = [
        replace(example, query=replace(example.query, id=f"{example.id}+distractor"), answers=near)
        for example in attacked.data.examples
        if example.id in attacked.changed
        and (
            near := tuple(a for a in example.answers if _reach(example, a.utterance) <= _CHARACTERS_PER_TOKEN * window)
        )
    ]
    if not copies:
        raise UserError(f"No question of {data.name} could be given a distractor. Leave out --augment.")
    notice(f"Adding {len(copies):,} attacked copies to {len(data):,} training questions.")
    return data.with_examples([*data.examples, *copies])


def _reach(example: Example, utterance: int) -> int:
    """The characters from the distractor to an utterance, both included."""
    first, last = sorted((utterance, example.inserted[0]))
    return sum(len(str(turn)) for turn in example.dialogue.utterances[first : last + 1])
