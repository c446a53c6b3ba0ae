"""An R-GCN over a window's utterances. They are few, so the graph is a dense tensor."""

import torch
from torch import Tensor, nn

from dqbench.models.blocks.pooling import membership, same_speaker
from dqbench.spans.batches import Batch

TURN_EDGE_TYPES = 4


def turn_edges(batch: Batch) -> Tensor:
    """[B, 4, U, U]: does row i hear column j as itself, the turn before, the turn after, or its own speaker?"""
    real = membership(batch).any(-1)
    index = torch.arange(real.shape[1], device=real.device)
    distance = (index - index[:, None]).expand(len(real), -1, -1)
    edges = [distance == 0, distance == -1, distance == 1, same_speaker(batch) & (distance != 0)]
    return torch.stack(edges, 1) & real[:, None, None]


class DenseRgcn(nn.Module):
    """h'_i = ReLU(Σ_r mean over the neighbours j by r of W_r h_j). With `gated`, h_j is scaled by σ(g_r · h_j)."""

    def __init__(self, width: int, edge_types: int, *, gated: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(edge_types * width, width)
        self.gates = nn.Linear(width, edge_types) if gated else None

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        """Nodes [B, N, D] and edges [B, types, N, N]."""
        weights = (edges / edges.sum(-1, keepdim=True).clamp(min=1)).to(nodes.dtype)
        if self.gates is not None:
            weights = weights * self.gates(nodes).sigmoid().mT[:, :, None]
        result: Tensor = self.linear((weights @ nodes[:, None]).transpose(1, 2).flatten(2))
        return result.relu()
