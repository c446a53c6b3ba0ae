"""What the harness itself costs: `evaluate` with an adapter that does nothing, as the input grows tenfold.

    python benchmarks/harness_speed.py [TRIES]

Evaluating covers asking, scoring, the slices and saving the run. Each try has its own process, and a case's
figures are medians over its tries.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import dqbench


class FirstWord:
    def predict(self, queries):
        return [query.dialogue.utterances[0].text.partition(" ")[0] for query in queries]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(file, attempt):
    dqbench.evaluate(FirstWord(), "demo", out=file.with_suffix(f".warm{attempt}"))
    before, began = peak_megabytes(), time.perf_counter()
    data = dqbench.load_dataset(file, abstain=True)
    read = time.perf_counter()
    run = dqbench.evaluate(FirstWord(), data, out=file.with_suffix(f".run{attempt}"))
    return run.n, read - began, time.perf_counter() - read, peak_megabytes() - before


def copies(examples, times, length):
    """`times` copies of each dialogue with its questions, each `length` times as long."""
    for copy in range(times):
        dialogues = {}
        for example in examples:
            old = example.dialogue
            if old.id not in dialogues:
                dialogues[old.id] = replace(old, id=f"{old.id}/{copy}", utterances=old.utterances * length)
            yield replace(example, query=replace(example.query, id=f"{example.id}/{copy}", dialogue=dialogues[old.id]))


def write(file, name, times, length):
    data = dqbench.load_dataset(name, "train")
    longest = max(data.dialogues, key=lambda dialogue: len(str(dialogue)))
    examples = [example for example in data.examples if name == "molweni" or example.dialogue is longest]
    data.with_examples(copies(examples, times, length)).save(file)


TRIES = int(sys.argv[1]) if len(sys.argv) > 1 else 3
CASES = {
    "Molweni train": ("molweni", 1, 1),
    "  ten times as many": ("molweni", 10, 1),
    "FriendsQA's longest dialogue, 100 copies": ("friendsqa", 100, 1),
    "  ten times as long": ("friendsqa", 100, 10),
}

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for number, (title, case) in enumerate(CASES.items()):
            file = Path(folder, f"{number}.jsonl")
            fresh.submit(write, file, *case).result()
            tries = [fresh.submit(measure, file, attempt).result() for attempt in range(TRIES)]
            n, reading, seconds, megabytes = map(median, zip(*tries, strict=True))
            print(f"{title}: {n:,} questions, read in {reading:.1f} s, evaluated in {seconds:.1f} s", end=" ")
            print(f"({n / seconds:,.0f} a second), {megabytes:.0f} MB above start-up")
