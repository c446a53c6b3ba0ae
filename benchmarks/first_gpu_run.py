"""A GPU's first half hour, in one command. Repeat it to go on: finished steps are skipped, and a cut one resumes.

    python benchmarks/first_gpu_run.py --out gpu --backbones deepset/roberta-large-squad2 deepset/roberta-base-squad2

It runs the CUDA tests, then the speed of the span reader, then bert, limn and graph with three seeds on the first of
the backbones that can be loaded. Each run is written to OUT/reference as a `ref:` file, to be copied into
dqbench/runs/reference. `--minutes` stops it between steps. Without a network, name folders and set DQBENCH_DATA.

    python benchmarks/first_gpu_run.py --out rehearsal --rehearse    # on a CPU, with a tiny backbone and the sample
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from transformers import AutoConfig

import dqbench
from dqbench.runs import references
from dqbench.spans import pretrained
from dqbench.training.checks import save_tiny_backbone

HERE = Path(__file__).parent
REHEARSAL = {"steps": 2, "pretraining_steps": 1, "frozen_layers": 0, "dev_tokens": 600, "train_window": 64}


def first_at_hand(backbones):
    for name in backbones:
        try:
            pretrained.load(AutoConfig, name)
            return name
        except dqbench.UserError as error:
            print(error)
    sys.exit("None of the backbones can be loaded.")


def script(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    if done.returncode:
        sys.exit(f"This failed: {' '.join(done.args)}")
    return done.stdout


def measure(model, seed, backbone, args):
    options, place = {"backbone": backbone}, {"device": args.device}
    options |= REHEARSAL if args.rehearse else {}
    checkpoint = dqbench.train(model, args.dataset, preset="base", seed=seed, options=options, **place)
    run = dqbench.evaluate(None, args.dataset, checkpoint=checkpoint.path, out=args.out / f"{model}-{seed}", **place)
    command = f"dqbench eval --model {model} --set preset=base --set seed={seed} --set backbone={backbone}"
    return f"{references.keep(run, command, args.out / 'reference')}, seed {seed}: F1 {run.metrics['f1']:.1f}\n"


def steps(backbone, args):
    """Seed by seed, so that the three models can be compared wherever the time runs out."""
    yield "cuda-tests", partial(script, "-m", "pytest", "-q", "-m", "cuda", HERE.parent / "tests")
    speed = [
        "--model",
        backbone,
        "--dataset",
        args.dataset,
        "--every",
        1,
        *(["--reference", args.reference] * bool(args.reference)),
    ]
    yield "speed", partial(script, HERE / "inference_speed.py", *speed)
    for seed in range(3):
        for model in ("bert", "limn", "graph"):
            yield f"{model}-{seed}", partial(measure, model, seed, backbone, args)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--backbones", nargs="+", default=["deepset/roberta-large-squad2", "deepset/roberta-base-squad2"]
    )
    parser.add_argument("--reference", help="a Python that has transformers 4.57, for its pipeline")
    parser.add_argument("--minutes", type=float, default=30, help="begin no step after this long")
    parser.add_argument("--rehearse", action="store_true")
    args, began = parser.parse_args(), time.monotonic()
    args.device, args.dataset = ("cpu", "demo") if args.rehearse else ("cuda", "friendsqa")
    args.out.mkdir(parents=True, exist_ok=True)
    if args.rehearse:
        args.backbones = [str(args.out / "tiny")]
        save_tiny_backbone(args.out / "tiny")
    for name, step in steps(first_at_hand(args.backbones), args):
        log = args.out / f"{name}.txt"
        if not log.exists():
            if time.monotonic() - began > 60 * args.minutes:
                sys.exit(f"The time is up before {name}. Repeat the command to go on.")
            log.write_text(step())
        print(f"{name}: {log.read_text().strip().splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    main()
