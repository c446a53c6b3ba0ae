"""Logistic regression on named features, stored as plain JSON."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_SMALLEST_WEIGHT = 0.01
BIAS = "bias"


@dataclass(frozen=True)
class Classifier:
    """`weights` maps a feature to its weight for each label."""

    weights: dict[str, dict[str, float]]

    def probabilities(self, features: Iterable[str]) -> dict[str, float]:
        scores = dict(self.weights[BIAS])
        for feature in dict.fromkeys(features):
            for label, weight in self.weights.get(feature, {}).items():
                scores[label] += weight
        top = max(scores.values())
        total = sum(math.exp(score - top) for score in scores.values())
        return {label: math.exp(score - top) / total for label, score in scores.items()}

    @staticmethod
    def fit(cases: Sequence[tuple[list[str], str, float]], strength: float) -> "Classifier":
        """Each case is features, a label and a weight. A feature seen once is dropped."""
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        counts = Counter(feature for features, _, _ in cases for feature in set(features))
        vectorizer = DictVectorizer()
        matrix = vectorizer.fit_transform({f: 1 for f in features if counts[f] > 1} for features, _, _ in cases)
        _, labels, case_weights = zip(*cases, strict=True)
        model = LogisticRegression(C=strength, max_iter=300).fit(matrix, labels, sample_weight=case_weights)
        # With two labels there is one row of weights: the second label's, against zero for the first.
        scored = [str(label) for label in model.classes_[-len(model.coef_) :]]
        weights = {
            BIAS: dict.fromkeys(map(str, model.classes_), 0.0)
            | dict(zip(scored, model.intercept_.tolist(), strict=True))
        }
        for feature, column in zip(vectorizer.feature_names_, model.coef_.T.tolist(), strict=True):
            if kept := {
                label: round(w, 3) for label, w in zip(scored, column, strict=True) if abs(w) > _SMALLEST_WEIGHT
            }:
                weights[feature] = kept
        return Classifier(weights)
