"""An installable adapter. Whatever is asked, it names the person who speaks most."""

from collections import Counter
from collections.abc import Sequence

from dqbench import Prediction, Query


class Chattiest:
    def predict(self, queries: Sequence[Query]) -> list[Prediction | str]:
        return [self.answer(query) for query in queries]

    def answer(self, query: Query) -> Prediction | str:
        utterances, people = query.dialogue.utterances, query.dialogue.speakers
        if not people:
            return ""
        turns = Counter(name for utterance in utterances for name in utterance.speakers)
        name = max(people, key=lambda person: turns[person])
        first = next(index for index, utterance in enumerate(utterances) if name in utterance.speakers)
        return Prediction(name, utterance=first, start=0, speaker=True)
