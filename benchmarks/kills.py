"""Kill eval, attack, train and run at random moments, repeat each, and compare with a command left alone.

    python benchmarks/kills.py

One try in five of eval and attack has two processes. Training is of a tiny random BERT, and saves at every chance so
that many kills land inside a save. Exits 1 if anything was lost or blended.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil

import dqbench

MOST_ASKED_AGAIN = 300
ADAPTER = """
import time

def answer(query):
    with open("progress", "a") as log:
        print(query.id, query.dialogue.id, file=log)
    time.sleep(0.002)
    return query.dialogue.utterances[len(query.question) % len(query.dialogue.utterances)].text
"""
TRAINING = """
import sys
import dqbench
from dqbench.training import loop

def report(monitor, step, report=loop._Monitor._report):
    with open("progress", "a") as log:
        print(step, file=log)
    report(monitor, step)

loop._Monitor._report, loop._SECONDS_BETWEEN_SAVES = report, 0
options = {"backbone": "tiny", "steps": 100, "validations": 5, "dev_tokens": 600, "train_window": 64}
options |= {"dropout": 0.1, "frozen_layers": 0}
dqbench.train("bert", "demo", options=options, out=sys.argv[1], device="cpu", precision="fp32")
"""
EXPERIMENT = """
datasets = "molweni"
attacks = ["rename"]
models = ["lexical", "adapter.py:answer"]
"""
MODEL = ["--model", "adapter.py:answer", "--dataset", "molweni"]
COMMANDS = {
    "eval": ["eval", *MODEL],
    "attack": ["attack", "rename", *MODEL, "--limit", "600"],
    "run": ["run", "experiment.toml", "--limit", "600"],
}
TWO_PROCESSES = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def progress():
    return Path("progress").read_text().splitlines()


def attempt(arguments, kill_after=None):
    """Run, or kill `kill_after` seconds into the work. True if it was killed."""
    Path("progress").write_text("")
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *arguments], stdout=log, stderr=log)
        while process.poll() is None and not progress():
            time.sleep(0.01)
        with suppress(psutil.TimeoutExpired):
            if process.wait(kill_after):
                log.seek(0)
                sys.exit(f"The command failed:\n{log.read()}")
            return False
        victims = [process, *process.children(recursive=True)]
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        psutil.wait_procs(victims, timeout=2)
        return True


def answers(folder):
    """The rows of every run in a folder, each checked against its record."""
    return {path.relative_to(folder): dqbench.load_run(path).rows for path in Path(folder).rglob("run.json")}


def answering(name, kills, rng):
    Path("adapter.py").write_text(ADAPTER)
    Path("experiment.toml").write_text(EXPERIMENT)
    command = ["-m", "dqbench", *COMMANDS[name], "--out"]
    attempt([*command, name])
    done = runs = most = 0
    while done < kills:
        runs, asked, killed = runs + 1, set(), True
        while killed:
            launcher = TWO_PROCESSES if name != "run" and rng.random() < 0.2 else []
            killed = attempt([*launcher, *command, f"{name}{runs}"], rng.uniform(0, 1.5) if done < kills else None)
            most, done = max(most, len(asked.intersection(progress()))), done + killed
            asked.update(progress())
        if answers(f"{name}{runs}") != answers(name) or most > MOST_ASKED_AGAIN:
            sys.exit(f"{name} {runs} differs from the one left alone, or asked too much again ({most}).")
    print(f"{name}: {done} kills in {runs} runs, all with the same answers; at most {most} questions asked again")


def training(kills, rng):
    from dqbench.training.checks import save_tiny_backbone

    save_tiny_backbone(Path("tiny"))

    def weights(folder):  # The file's name is its digest.
        return [file.name for file in Path(folder).glob("model-*.safetensors")]

    attempt(["-c", TRAINING, "trained"])
    done = runs = 0
    while done < kills:
        runs += 1
        while attempt(["-c", TRAINING, f"trained{runs}"], rng.uniform(0, 0.8) if done < kills else None):
            done += 1
        if weights(f"trained{runs}") != weights("trained"):
            sys.exit(f"Training {runs} ended with other weights than the one left alone.")
    print(f"train: {done} kills in {runs} runs, all with the same weights, bit for bit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag, kills in {"--evaluation": 60, "--attack": 60, "--run": 60, "--training": 20}.items():
        parser.add_argument(flag, type=int, default=kills, help="how many kills")
    args = parser.parse_args()
    if folder := os.environ.get("DQBENCH_DATA"):
        os.environ["DQBENCH_DATA"] = os.path.abspath(folder)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, kills in {"eval": args.evaluation, "attack": args.attack, "run": args.run}.items():
            answering(name, kills, random.Random(0))
        training(args.training, random.Random(0))
