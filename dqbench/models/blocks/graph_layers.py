"""R-GCN, GCN and GAT layers over tokens.

The weights are ours and the back end only passes messages, so one checkpoint runs on either. Messages are summed
in fp32, since a long chain has more neighbours than bf16 can count.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqbench.models.blocks.graph_backends import Backend
from dqbench.models.blocks.token_graph import EDGE_TYPES

Edges = Mapping[str, Tensor]
GAT_HEADS = 4


def _linear(width: int) -> nn.Linear:
    """With He's initialisation. Under torch's default, three layers shrink the signal until edges change nothing."""
    layer = nn.Linear(width, width, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return layer


class Rgcn(nn.Module):
    """Liu et al., Eq. 2, before σ: W_self h_i + Σ_r mean over j in N_r(i) of W_r h_j."""

    def __init__(self, width: int, edge_types: int = EDGE_TYPES) -> None:
        super().__init__()
        self.loop = _linear(width)
        self.relations = nn.Parameter(torch.randn(edge_types, width, width) / width**0.5)

    def forward(self, nodes: Tensor, graph: Edges, backend: Backend) -> Tensor:
        slots = len(graph["slot_nodes"])
        means = backend.gather_sum(nodes.float()[:, None], graph["edges"], graph["weights"][:, None], slots)
        messages = (means.to(nodes.dtype) @ self.relations[graph["slot_types"]])[:, 0]
        own: Tensor = self.loop(nodes)
        return own.index_add(0, graph["slot_nodes"], messages.to(own.dtype))


class Gcn(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = _linear(width)

    def forward(self, nodes: Tensor, graph: Edges, backend: Backend) -> Tensor:
        values = self.linear(nodes).float()[:, None]
        return backend.gather_sum(values, graph["edges"], graph["weights"][:, None], len(nodes))[:, 0].to(nodes.dtype)


class Gat(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = _linear(width)
        self.attention = nn.Parameter(torch.randn(2, GAT_HEADS, width // GAT_HEADS) / width**0.5)  # source, target

    def forward(self, nodes: Tensor, graph: Edges, backend: Backend) -> Tensor:
        values, edges = self.linear(nodes).float().unflatten(1, (GAT_HEADS, -1)), graph["edges"]
        source, target = (values * self.attention[:, None]).sum(-1)
        weights = backend.softmax(F.leaky_relu(source[edges[0]] + target[edges[1]], 0.2), edges, len(nodes))
        return backend.gather_sum(values, edges, weights, len(nodes)).flatten(1).to(nodes.dtype)
