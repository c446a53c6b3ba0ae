"""A second conversation, by other people, is woven into the dialogue, as in a busy channel."""

import random
from collections.abc import Sequence

from dqbench.attacks.edit import insert
from dqbench.attacks.english.names import is_form, name_words, strangers
from dqbench.attacks.english.spelling import Spelling, words
from dqbench.attacks.validity import leak, may_speak
from dqbench.dialogue import NOT_PEOPLE, Dialogue, Example, Utterance

_FEWEST, _MOST = 2, 10
_TRIES = 20


class Crosstalk:
    """Adds one turn for every three, from another dialogue of the split. They keep their order, under new names."""

    settings = {"version": 1}

    def __init__(self) -> None:
        self._dialogues: list[tuple[str, Dialogue]] = []

    def survey(self, examples: Sequence[Example]) -> None:
        self._dialogues = sorted({example.cluster: example.dialogue for example in examples}.items())

    def __call__(self, example: Example, rng: random.Random) -> Example | None:
        size = len(example.dialogue.utterances)
        wanted = min(max(size // 3, _FEWEST), _MOST)
        for cluster, other in rng.sample(self._dialogues, min(_TRIES, len(self._dialogues))):
            turns = [] if cluster == example.cluster else _harmless(other, example)
            start = rng.randint(0, max(0, len(turns) - wanted))
            if len(turns := _under_new_names(turns[start : start + wanted], example, rng)) >= _FEWEST:
                places = sorted(rng.randint(0, size) for _ in turns)
                for earlier, (place, turn) in enumerate(zip(places, turns, strict=True)):
                    example = insert(example, place + earlier, turn)
                return example
        return None

    def skip_reason(self, example: Example) -> str:
        return "no other dialogue of the split has turns that leave the answer alone"

    def rules(self, original: Example, attacked: Example) -> str | None:
        added = [attacked.dialogue.utterances[index] for index in attacked.inserted]
        if {name for turn in added for name in turn.speakers} & set(original.dialogue.speakers):
            return "the added turns must be spoken by other people."
        if {turn.text for turn in added} & {turn.text for turn in original.dialogue.utterances}:
            return "an added turn must not repeat one of the dialogue's."
        return None


def _harmless(other: Dialogue, example: Example) -> list[Utterance]:
    """The spoken turns that name nobody of either dialogue, repeat nothing and hold no gold."""
    names = {word for person in (*other.speakers, *example.dialogue.speakers) for word in name_words(person)}
    said = {turn.text for turn in example.dialogue.utterances}
    named = {word for word in words(str(other)) if any(is_form(word, name) for name in names if name[0] == word[0])}
    return [
        turn
        for turn in other.utterances
        if NOT_PEOPLE.isdisjoint(turn.speakers)
        and turn.text.strip()
        and turn.text not in said
        and named.isdisjoint(words(turn.text))
        and not leak(example, turn.text)
    ]


def _under_new_names(turns: list[Utterance], example: Example, rng: random.Random) -> list[Utterance]:
    spare = (name for name in map(Spelling.of(example).write, strangers(example, rng)) if may_speak(example, name))
    new = dict(zip(dict.fromkeys(turn.speakers for turn in turns), spare, strict=False))
    return [
        Utterance((new[turn.speakers],) if turn.speakers else (), turn.text) for turn in turns if turn.speakers in new
    ]
