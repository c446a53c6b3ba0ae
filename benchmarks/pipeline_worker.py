"""Time the transformers 4.57 question-answering pipeline. `inference_speed.py` runs this in its own environment."""

import json
import sys
import time

import torch
import transformers


def main(model, device, mode):
    items = json.load(sys.stdin)
    tuned = mode == "tuned"
    dtype = torch.bfloat16 if tuned else torch.float32
    pipeline = transformers.pipeline("question-answering", model=model, device=device, dtype=dtype)
    options = {"max_seq_len": 512} if tuned else {}
    pipeline(**items[0], **options)
    began = time.perf_counter()
    answers = [pipeline(**item, **options)["answer"] for item in items]
    seconds = time.perf_counter() - began
    json.dump({"seconds": seconds, "answers": answers, "version": transformers.__version__}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
