"""Liu et al.'s knowledge graph as one block, for `graph` and `rnet`: its options, its edges and its layers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from dqbench.errors import UserError
from dqbench.knowledge.relations import TYPES
from dqbench.models.blocks import token_graph
from dqbench.models.blocks.graph_layers import GAT_HEADS, GraphFusion
from dqbench.models.training.settings import Count, Share
from dqbench.spans.batches import Batch
from dqbench.spans.windows import Window


@dataclass(frozen=True)
class GraphOptions:
    edges: Literal["both", "coreference", "relations", "none"] = "both"  # Table 6
    layer: Literal["rgcn", "gcn", "gat"] = "rgcn"  # Table 7
    depth: Count = 3  # Figure 3
    graph_width: Count = 60
    alpha: Share = 0.5
    activation: Literal["relu", "sigmoid"] = "relu"
    backend: Literal["pyg", "dgl"] = "pyg"


def graph_fusion(width: int, options: GraphOptions, *, residual: bool) -> GraphFusion:
    if options.layer == "gat" and options.graph_width % GAT_HEADS:
        raise UserError(f"With layer=gat, graph_width must be a multiple of its {GAT_HEADS} heads.")
    sizes = {"depth": options.depth, "graph_width": options.graph_width}
    sigmoid = options.activation == "sigmoid"
    return GraphFusion(width, kind=options.layer, alpha=options.alpha, sigmoid=sigmoid, residual=residual, **sizes)


def with_edges(batch: Batch, windows: Sequence[Window], options: GraphOptions, counts: Counter[str]) -> Batch:
    """Add the batch's graph to `batch.extra`. Edges are counted, so that a graph with none is noticed."""
    coreference, relations = (options.edges in ("both", kind) for kind in ("coreference", "relations"))
    edges = token_graph.typed_edges(windows, batch.real.shape[1], coreference=coreference, relations=relations)
    chained = int((edges[2] == token_graph.COREFERENCE).sum())
    counts.update({"windows": len(windows), "coreference edges": chained, "relation edges": edges.shape[1] - chained})
    if unknown := sum(r.type not in TYPES for w in windows for r in w.tokens.dialogue.knowledge.relations):
        counts["relations left out, as not of DialogRE's types"] += unknown
    graph: dict[str, Tensor] = (
        token_graph.relational(edges) if options.layer == "rgcn" else token_graph.untyped(edges, batch.real.numel())
    )
    return replace(batch, extra=batch.extra | graph)
