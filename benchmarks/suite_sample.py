"""The suite on a random sample of FriendsQA, for a model that is too slow for a whole split on a CPU.

    python benchmarks/suite_sample.py --checkpoint checkpoints/limn --out runs/limn-suite

The sample is drawn from the questions that have a `written` line, so that every attack meets it.
"""

import argparse
import random
from dataclasses import replace

import dqbench
from dqbench.attacks.written import SHIPPED, read_lines

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--model", "--checkpoint", "--out"):
        parser.add_argument(flag)
    parser.add_argument("--attack", default="suite")
    parser.add_argument("--split", default="test")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--size", type=int, default=150)
    args = parser.parse_args()
    whole, lines = dqbench.load_dataset("friendsqa", args.split), read_lines(SHIPPED)
    ids = sorted(example.id for example in whole.examples if example.id in lines)
    chosen = set(random.Random(0).sample(ids, min(args.size, len(ids))))
    sample = whole.with_examples(example for example in whole.examples if example.id in chosen)
    sample = replace(sample, note=f"a sample of {len(sample)} questions", cut_from=len(whole))
    model = dqbench.ModelSpec(args.model, checkpoint=args.checkpoint, precision=args.precision)
    dqbench.show(dqbench.attack(args.attack, model, sample, out=args.out))
