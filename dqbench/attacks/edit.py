"""Edits that keep gold answers and knowledge pointing at the same words."""

from dataclasses import replace

from dqbench.dialogue import Example, Utterance
from dqbench.errors import UserError


def insert(example: Example, index: int, utterance: Utterance) -> Example:
    """A copy of `example` in which `utterance` stands at `index`, and later ones have moved down."""
    dialogue, knowledge = example.dialogue, example.dialogue.knowledge
    if not 0 <= index <= len(dialogue.utterances):
        raise UserError(
            f"Cannot insert at {index} for question {example.id!r}. Use an index from 0 to {len(dialogue.utterances)}."
        )

    def moved(old: int) -> int:
        return old + (old >= index)

    knowledge = replace(
        knowledge,
        mentions=tuple(replace(m, utterance=moved(m.utterance)) for m in knowledge.mentions),
        links=tuple(replace(k, source=moved(k.source), target=moved(k.target)) for k in knowledge.links),
    )
    utterances = (*dialogue.utterances[:index], utterance, *dialogue.utterances[index:])
    return replace(
        example,
        query=replace(example.query, dialogue=replace(dialogue, utterances=utterances, knowledge=knowledge)),
        answers=tuple(replace(answer, utterance=moved(answer.utterance)) for answer in example.answers),
        inserted=tuple(sorted([*map(moved, example.inserted), index])),
    )
