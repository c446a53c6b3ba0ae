"""How much longer does `graph` take to answer than `bert`, with the knowledge already attached?

    python benchmarks/graph_overhead.py

Both are untrained, since the weights do not change the time. They take turns, and the best of each counts.
"""

import argparse
import time

import dqbench
from dqbench.knowledge import KnowledgeChoice
from dqbench.models.bert import Bert
from dqbench.models.graph import Graph
from dqbench.spans.runtime import choose_runtime
from dqbench.training.architectures import load_architecture
from dqbench.training.backbones import load_backbone, load_featuriser
from dqbench.training.reader import TrainedReader
from dqbench.training.recipe import make_recipe


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--every", type=int, default=15, help="use every Nth question of FriendsQA dev")
    args = parser.parse_args()

    queries = KnowledgeChoice(("gold",)).attach(dqbench.load_dataset("friendsqa", "dev")).queries[:: args.every]
    runtime, readers, seconds = choose_runtime(), {}, {}
    for name, architecture in (("bert", Bert), ("graph", Graph)):
        recipe = make_recipe(load_architecture(name), args.preset, "friendsqa", 0, {})
        model = architecture(load_backbone(recipe.settings), recipe.options, recipe.settings)
        readers[name] = TrainedReader(model, load_featuriser(recipe.settings.backbone, model), runtime)
    for name, reader in [*readers.items()] * 2:
        began = time.perf_counter()
        reader.predict(queries)
        seconds[name] = min(seconds.get(name, float("inf")), time.perf_counter() - began)
    print(f"{len(queries)} questions, {recipe.settings.backbone}, {runtime.hardware}, {runtime.precision}")
    print(
        f"bert {seconds['bert']:.1f} s, graph {seconds['graph']:.1f} s: {seconds['graph'] / seconds['bert'] - 1:+.1%}"
    )


if __name__ == "__main__":
    main()
