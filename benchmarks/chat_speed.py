"""Time `chat:` beside batched `generate`, on the same prompts in fp32, and check that the replies are the same.

python benchmarks/chat_speed.py --dataset molweni --dialogues 2
"""

import argparse
import time

import dqbench
from dqbench.adapters import load_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dataset", default="molweni")
    parser.add_argument(
        "--dialogues", type=int, default=2, help="the first of the test split, with all their questions"
    )
    parser.add_argument("--max-tokens", type=int, default=16)
    args = parser.parse_args()
    data = dqbench.load_dataset(args.dataset)
    queries = [query for query in data.queries if query.dialogue in data.dialogues[: args.dialogues]]
    adapter = load_model(
        dqbench.ModelSpec(f"chat:{args.model}", {"max_tokens": args.max_tokens}, precision="fp32")
    ).adapter
    adapter.predict(queries[:1])
    seconds, replies = {}, {}
    for shared in (True, False):
        adapter.shares_prefixes, began = shared, time.perf_counter()
        replies[shared] = [prediction.raw for prediction in adapter.predict(queries)]
        seconds[shared] = time.perf_counter() - began
    same = sum(ours == theirs for ours, theirs in zip(*replies.values(), strict=True))
    print(f"{args.dataset}, {len(queries)} questions, {adapter.runtime.hardware}: {same} replies are the same")
    print(
        f"  {len(queries) / seconds[True]:.2f} a second, against {len(queries) / seconds[False]:.2f} for generate:",
        end=" ",
    )
    print(f"{seconds[False] / seconds[True]:.1f} times as fast")
