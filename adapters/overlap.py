"""The smallest adapter: a function from one query to one answer."""

from dqbench import Prediction, Query


def answer(query: Query) -> Prediction:
    """Answer with the utterance that shares the most words with the question."""
    asked = set(query.question.lower().split())
    utterances = query.dialogue.utterances
    best = max(range(len(utterances)), key=lambda i: len(asked & set(utterances[i].text.lower().split())))
    return Prediction(utterances[best].text, utterance=best)
