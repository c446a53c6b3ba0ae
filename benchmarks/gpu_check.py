"""Run the CUDA tests, then measure each model's training and inference speed and peak memory.

    python benchmarks/gpu_check.py --out gpu.json

It needs no network and no data: the backbones have BERT's base and large shapes with random weights, and the text
is the sample's longest dialogue. `--device cpu --sizes tiny` rehearses it without a GPU.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForQuestionAnswering, BertConfig, BertTokenizer

import dqbench
from dqbench.knowledge import KnowledgeChoice
from dqbench.models.catalog import REFERENCE
from dqbench.spans.attention import implementation
from dqbench.spans.runtime import choose_runtime
from dqbench.spans.windows import Featuriser
from dqbench.training.architectures import load_architecture
from dqbench.training.lessons import collate_lessons, training_lessons
from dqbench.training.loop import Task, fit
from dqbench.training.reader import TrainedReader, snapshot
from dqbench.training.recipe import make_recipe

SIZES = {"tiny": (32, 3, 2), "base": (768, 12, 12), "large": (1024, 24, 16)}  # width, layers, heads


def peak_gib(device):
    """The peak since the last call."""
    if device.type != "cuda":
        return None
    peak = torch.cuda.max_memory_allocated(device) / 2**30
    torch.cuda.reset_peak_memory_stats(device)
    return round(peak, 2)


def measure(name, size, examples, tokenizer, runtime, args):
    architecture = load_architecture(name)
    # With one validation, at the end, no training state is written.
    recipe = make_recipe(architecture, "paper", "demo", 0, {"batch_size": args.batch_size, "validations": 1})
    settings, (width, layers, heads) = recipe.settings, SIZES[size]
    config = BertConfig(
        hidden_size=width, num_hidden_layers=layers, num_attention_heads=heads, intermediate_size=4 * width
    )
    backbone = AutoModelForQuestionAnswering.from_config(config, attn_implementation=implementation(config))
    model = architecture.target(backbone, recipe.options, settings)
    model.freeze()
    featuriser = Featuriser(tokenizer, 512, model.layout)
    examples = (examples * args.steps * args.batch_size)[: args.steps * args.batch_size]
    lessons = training_lessons(examples, featuriser, settings, 0, len(examples))
    collate = partial(collate_lessons, collate=model.collate, featuriser=featuriser)
    task = Task(f"{name}, {size}", lessons, collate, args.steps, model.inherited())
    tokens = sum(len(window) for lesson in lessons for window in lesson.windows)
    peak_gib(runtime.device)
    with tempfile.TemporaryDirectory() as folder:
        effort = fit(model, task, settings, runtime, 0, Path(folder))
    result = {
        "model": name,
        "size": size,
        "training_tokens_per_second": round(tokens / args.steps / effort.seconds_per_step),
        "training_peak_gib": peak_gib(runtime.device),
    }
    reader = TrainedReader(snapshot(model.cpu()), featuriser, runtime)
    queries = [example.query for example in examples]
    reader.predict(queries[:64])
    peak_gib(runtime.device)
    began = time.perf_counter()
    reader.predict(queries)
    speed = round(len(queries) / (time.perf_counter() - began), 1)
    return result | {"questions_per_second": speed, "inference_peak_gib": peak_gib(runtime.device)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["base", "large"])
    parser.add_argument("--models", nargs="+", choices=REFERENCE, default=list(REFERENCE))
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--out", type=Path, help="write the results here, as JSON")
    args = parser.parse_args()
    try:
        runtime = choose_runtime(args.device)
    except dqbench.UserError as error:
        parser.error(str(error))
    if runtime.device.type == "cuda":
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], cwd=Path(__file__).parents[1], check=True)

    data = KnowledgeChoice(("gold",)).attach(dqbench.load_dataset("demo"))
    longest = max(data.dialogues, key=lambda dialogue: len(dialogue.utterances))
    examples = [example for example in data.examples if example.dialogue is longest]
    tokenizer = BertTokenizer().train_new_from_iterator(map(str, data.dialogues), 4000, show_progress=False)
    report = {"hardware": runtime.hardware, "precision": runtime.precision, "torch": torch.__version__, "results": []}
    for size in args.sizes:
        for name in args.models:
            report["results"].append(measure(name, size, examples, tokenizer, runtime, args))
            print(json.dumps(report["results"][-1]), flush=True)
            if args.out:
                args.out.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
