"""Coverage, build time and grammaticality of the built-in attacks on the test splits.

    python benchmarks/attack_quality.py            # the figures
    python benchmarks/attack_quality.py --sample   # and the sampled distractors, to label

The labels in attack_quality_labels.json are model-labelled. Each is kept with a digest of its statement,
so a label stops counting when a change to the rules changes the statement.
"""

import argparse
import json
import random
import time
from pathlib import Path

from dqbench.attacks import Attacked, build, load_attack
from dqbench.data import load_dataset
from dqbench.files import digest

LABELS = Path(__file__).with_name("attack_quality_labels.json")
ATTACKS = {
    "conflict": ("distractor", {}),
    "conflict, all types": ("distractor", {"types": "all"}),
    "decoy": ("distractor", {"style": "decoy"}),
    "rename": ("rename", {}),
}
SEED = 0
# Take a new sample after changing the rules, so that they are not judged on what prompted the change.
SAMPLE_SEED = 1
SAMPLE_SIZE = 100


def sample(attacked: Attacked) -> dict[str, str]:
    """Question id -> statement."""
    statements = {e.id: e.dialogue.utterances[e.inserted[0]].text for e in attacked.data.examples if e.inserted}
    return {key: statements[key] for key in random.Random(SAMPLE_SEED).sample(sorted(statements), SAMPLE_SIZE)}


def report_grammar(name: str, statements: dict[str, str], *, show: bool) -> None:
    labels = json.loads(LABELS.read_text()).get(name, {})
    verdicts = []
    for key, statement in statements.items():
        label = labels.get(key, {})
        verdicts.append(label["grammatical"] if label.get("digest") == digest(statement) else None)
        if show:
            print(f"    {key}\t{digest(statement)}\t{verdicts[-1]}\t{statement}")
    print(f"    grammatical: {verdicts.count(True)} of {len(verdicts)}; without a label: {verdicts.count(None)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", action="store_true", help="print the sampled distractors")
    show = parser.parse_args().sample
    for name in ("friendsqa", "molweni"):
        test, train = load_dataset(name, "test"), load_dataset(name, "train")
        for title, (attack, options) in ATTACKS.items():
            start = time.perf_counter()
            attacked = build(load_attack(attack, options), test, seed=SEED, train=train.examples)
            seconds = time.perf_counter() - start
            share = 100 * len(attacked.changed) / attacked.eligible
            print(f"{name}, {title}: {len(attacked.changed)} of {attacked.eligible} ({share:.1f}%), {seconds:.1f} s")
            for reason, count in attacked.skipped.items():
                print(f"    skipped {count}: {reason}")
            if title == "conflict":
                report_grammar(name, sample(attacked), show=show)


if __name__ == "__main__":
    main()
