"""Time `hf:` beside the transformers 4.57 question-answering pipeline, on the same questions.

    python -m venv /tmp/reference
    /tmp/reference/bin/pip install torch==2.13.0 "transformers==4.57.*"
    python benchmarks/inference_speed.py --reference /tmp/reference/bin/python

transformers 5 has no such pipeline, hence the second environment. Loading and a first question are not timed.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import dqbench
from dqbench.adapters import load_model
from dqbench.scoring import means, score_row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--reference", required=True, help="a Python that has transformers 4.57")
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--every", type=int, default=10, help="use every Nth dialogue of FriendsQA test")
    parser.add_argument("--tuned", action="store_true", help="also time the pipeline in bf16 with 512 tokens")
    args = parser.parse_args()

    data = dqbench.load_dataset("friendsqa")
    chosen = {dialogue.id for dialogue in data.dialogues[:: args.every]}
    examples = [example for example in data.examples if example.dialogue.id in chosen]
    queries = [example.query for example in examples]
    model = load_model(f"hf:{args.model}")
    runtime = model.adapter.runtime
    print(f"{len(queries)} questions, {args.model}, {runtime.hardware}")

    def report(name, seconds, predictions):
        f1 = means([score_row(e, p) for e, p in zip(examples, predictions, strict=True)])["f1"]
        print(f"{name:<28}{len(queries) / seconds:6.1f} questions/s   F1 {f1:.1f}", flush=True)

    model.predict(queries[:1])
    began = time.perf_counter()
    predictions = model.predict(queries)
    ours = time.perf_counter() - began
    report(f"dqbench, {runtime.precision}", ours, predictions)

    items = [{"question": q.question, "context": " ".join(map(str, q.dialogue.utterances))} for q in queries]
    for mode in ("default", "tuned")[: 1 + args.tuned]:
        worker = [args.reference, Path(__file__).with_name("pipeline_worker.py"), args.model, str(runtime.device), mode]
        output = subprocess.run(worker, input=json.dumps(items), stdout=subprocess.PIPE, text=True, check=True)
        result = json.loads(output.stdout)
        report(f"pipeline {result['version']}, {mode}", result["seconds"], map(dqbench.Prediction, result["answers"]))
        print(f"dqbench is {result['seconds'] / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
