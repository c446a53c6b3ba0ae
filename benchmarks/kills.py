"""Kill evaluation and training at random moments, repeat the command, and compare with a run left alone.

    python benchmarks/kills.py

Each try of an evaluation has one process or two. Training is of a tiny random BERT, and saves every five steps so
that many kills land inside a save. Exits 1 if anything was lost.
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
        print(query.id, file=log)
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
options = {"backbone": "tiny", "steps": 100, "validations": 5, "dev_tokens": 600, "train_window": 64, "dropout": 0.1}
dqbench.train("bert", "demo", options=options, out=sys.argv[1], device="cpu", precision="fp32")
"""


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


def evaluation(kills, rng):
    Path("adapter.py").write_text(ADAPTER)
    command = ["-m", "dqbench", "eval", "--model", "adapter.py:answer", "--dataset", "molweni", "--out"]
    two = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    attempt([*command, "whole"])
    done = runs = most = 0
    while done < kills:
        runs, asked, killed = runs + 1, set(), True
        while killed:
            killed = attempt(
                [*rng.choice([[], two]), *command, f"run{runs}"], rng.uniform(0, 1.5) if done < kills else None
            )
            most, done = max(most, len(asked.intersection(progress()))), done + killed
            asked.update(progress())
        if dqbench.load_run(f"run{runs}").rows != dqbench.load_run("whole").rows or most > MOST_ASKED_AGAIN:
            sys.exit(f"Evaluation {runs} differs from the one left alone, or asked too much again ({most}).")
    print(f"Evaluation: {done} kills in {runs} runs, all with the same answers; at most {most} questions asked again")


def training(kills, rng):
    from transformers import BertConfig, BertForQuestionAnswering, BertTokenizer

    texts = map(str, dqbench.load_dataset("demo", "train").dialogues)
    BertTokenizer().train_new_from_iterator(texts, 1500, show_progress=False).save_pretrained("tiny")
    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertForQuestionAnswering(BertConfig(vocab_size=1500, **size)).save_pretrained("tiny")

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
    print(f"Training: {done} kills in {runs} runs, all with the same weights, bit for bit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--evaluation", type=int, default=30, help="how many kills")
    parser.add_argument("--training", type=int, default=20, help="how many kills")
    args = parser.parse_args()
    if folder := os.environ.get("DQBENCH_DATA"):
        os.environ["DQBENCH_DATA"] = os.path.abspath(folder)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        evaluation(args.evaluation, random.Random(0))
        training(args.training, random.Random(0))
