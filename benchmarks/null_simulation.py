"""How often do the paired tests reject a true null, on data shaped like Molweni's test split?

    python benchmarks/null_simulation.py

Two systems are equally good on average. Their difference on a question is the sum of a dialogue's effect, the
question's own, and, with seed variance, each seed's shift and noise.
"""

import numpy as np

from dqbench import load_dataset
from dqbench.scoring import statistics

REPLICATES = 5_000
# F1 points. The dialogue effect is sized so that the plain t-test rejects about as often as on real differences.
DIALOGUE_SD, QUESTION_SD, SEED_NOISE_SD = 6.5, 40.0, 15.0


def rejection_rates(clusters, seeds=1, seed_sd=0.0, replicates=REPLICATES):
    """The percentages of replicates that the clustered test and the plain t-test reject."""
    rng = np.random.default_rng(0)
    n, rejected = len(clusters), np.zeros(2)
    for _ in range(replicates):
        a, b = np.zeros((2, seeds, n))
        if seeds > 1:
            a, b = rng.normal(0, seed_sd, (2, seeds, 1)) + rng.normal(0, SEED_NOISE_SD, (2, seeds, n))
        b = b + rng.normal(0, DIALOGUE_SD, clusters.max() + 1)[clusters] + rng.normal(0, QUESTION_SD, n)
        tests = statistics.difference(a, b, clusters), statistics.plain(b.mean(0) - a.mean(0))
        rejected += [test.p < statistics.ALPHA for test in tests]
    return 100 * rejected / replicates


def rejected_drops(clusters, seeds=1, replicates=REPLICATES):
    """The percentage that the test of two drops rejects, where a better and a worse model lose 20 points alike.

    Answers are right or wrong. Both find the same dialogues hard, and each is hurt most in dialogues of its own.
    """
    rng = np.random.default_rng(0)
    dialogues, rejected = clusters.max() + 1, 0
    for _ in range(replicates):
        ease, drops = rng.uniform(-0.15, 0.15, dialogues)[clusters], []
        for level in (0.55, 0.7):
            harm = 0.2 + rng.uniform(-0.12, 0.12, dialogues)[clusters] + (seeds > 1) * rng.normal(0, 0.02, (seeds, 1))
            luck = rng.random((seeds, len(clusters)))
            drops.append(100.0 * (luck < level + ease - harm) - 100.0 * (luck < level + ease))
        rejected += statistics.difference(*drops, clusters).p < statistics.ALPHA
    return 100 * rejected / replicates


if __name__ == "__main__":
    molweni = statistics.cluster_indexes([example.cluster for example in load_dataset("molweni").examples])
    for seeds, seed_sd in ((1, 0.0), (3, 0.5), (3, 1.0), (3, 3.0), (5, 1.0), (2, 1.0), (2, 3.0)):
        clustered, plain = rejection_rates(molweni, seeds, seed_sd)
        print(f"{seeds} seeds, SD {seed_sd}: clustered rejects {clustered:.1f}%, plain t-test {plain:.1f}%")
    for seeds in (1, 3):
        print(f"Difference of drops, {seeds} seeds: rejects {rejected_drops(molweni, seeds):.1f}%")
