"""A small trained linker for the mentions that rules cannot resolve: "she", "them", "my brother"."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dqbench.dialogue import Dialogue, Mention
from dqbench.knowledge.linear import Classifier
from dqbench.knowledge.rules import Word, read_words

_CANDIDATES = 12
_LEAST_PROBABILITY = 0.1


@dataclass(frozen=True)
class Linker:
    """`rates` says how often a word is a mention of one person, which decides what is linked at all."""

    rates: dict[str, float]
    classifier: Classifier

    def link(self, dialogue: Dialogue, words: Sequence[Word], *, given: bool = False) -> list[Mention]:
        """With `given`, every one of `words` is known to be a mention."""
        history = _History(dialogue)
        mentions = []
        for word in words:
            likely = self.rates.get(word.text.lower(), float(word.kind != "other")) >= 0.5
            if not (given or likely or word.kind == "speaker"):
                continue
            if word.kind == "other" or (given and not word.entities):
                options = [(self.classifier.probabilities(f)["yes"], entity) for entity, f in history.candidates(word)]
                probability, entity = max(options, default=(0.0, ""))
                if probability < _LEAST_PROBABILITY:
                    entity = f"{word.text.lower()} ({word.utterance})"
                word = replace(word, entities=(entity,))
            if word.entities:
                history.add(word)
                mentions.append(Mention(word.utterance, word.start, word.end, word.entities))
        return mentions

    @staticmethod
    def fit(dialogues: Sequence[Dialogue]) -> "Linker":
        seen, marked = Counter[str](), Counter[str]()
        cases = []
        for dialogue in dialogues:
            gold = single_mentions(dialogue)
            history, chains = _History(dialogue), {name: name for name in dialogue.speakers}
            for word in read_words(dialogue):
                seen[word.text.lower()] += 1
                if (entity := gold.get((word.utterance, word.end))) is None:
                    continue
                marked[word.text.lower()] += 1
                # Call a chain what it would be called at prediction time: by the first name seen for it.
                chain = chains.setdefault(
                    entity, word.text if word.kind == "name" else f"{word.text.lower()} ({word.utterance})"
                )
                if word.kind == "other":
                    cases += [(f, "yes" if option == chain else "no", 1.0) for option, f in history.candidates(word)]
                history.add(replace(word, entities=(chain,)))
        rates = {word: round(marked[word] / n, 2) for word, n in seen.items() if n > 1}
        return Linker(rates, Classifier.fit(cases, strength=0.3))


def single_mentions(dialogue: Dialogue) -> dict[tuple[int, int], str]:
    """The entity of each mention of one person, by utterance and end offset."""
    return {(m.utterance, m.end): m.entities[0] for m in reversed(dialogue.knowledge.mentions) if len(m.entities) == 1}


class _History:
    """What has been said of each entity so far."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.dialogue, self.speakers = dialogue, dialogue.speakers
        self.last: dict[str, Word] = {}  # in order of recency, and only in the third person
        self.called: dict[str, set[str]] = defaultdict(set)

    def add(self, word: Word) -> None:
        if word.kind not in ("first", "second"):
            for entity in word.entities:
                self.last.pop(entity, None)
                self.last[entity] = word
                self.called[entity].add(word.text.lower())

    def candidates(self, word: Word) -> Iterator[tuple[str, list[str]]]:
        turns, text = self.dialogue.utterances, word.text.lower()
        recent = [entity for entity, _ in zip(reversed(self.last), range(_CANDIDATES), strict=False)]
        near = {step: turns[i].speakers for step in (0, -1, 1, -2) if 0 <= (i := word.utterance + step) < len(turns)}
        for entity in dict.fromkeys([*recent, *self.speakers[:_CANDIDATES]]):
            role = next((f"turn{step}" for step, names in near.items() if entity in names), entity in self.speakers)
            traits = [f"role={role}", f"name={entity.split()[0].lower()}"]
            traits.append(f"rank={min(recent.index(entity), 4) if entity in recent else None}")
            if last := self.last.get(entity):
                distance = min(word.utterance - last.utterance, 8).bit_length()
                traits += [f"distance={distance}", f"last={last.text.lower()}", f"kind={last.kind}"]
                traits += [f"again={text in self.called[entity]}", f"{traits[0]},{traits[2]}"]
                traits += [f"called={other}" for other in sorted(self.called[entity])]
            yield entity, [*traits, *(f"{text}|{trait}" for trait in traits)]
