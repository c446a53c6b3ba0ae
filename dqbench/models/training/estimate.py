"""How long training will take on this machine, from a count of operations and a timed matrix product."""

import time

import torch
from torch import nn

from dqbench.spans.runtime import Runtime

# The share of a bare matrix product's speed that whole steps reach, as measured on a CPU.
_EFFICIENCY = 0.7


def training_seconds(model: nn.Module, runtime: Runtime, train_tokens: float, dev_tokens: float) -> float:
    """A weight costs 2 operations a token forwards, and 4 more if it is trained."""
    weights = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)]
    forward = sum(2 * weight.numel() for weight in weights)
    backward = sum(4 * weight.numel() for weight in weights if weight.requires_grad)
    return ((forward + backward) * train_tokens + forward * dev_tokens) / (_EFFICIENCY * operations_per_second(runtime))


def operations_per_second(runtime: Runtime, rows: int = 1024) -> float:
    a, b = (torch.ones(size, 768, device=runtime.device, dtype=runtime.dtype) for size in (rows, 1536))
    times = []
    for _ in range(20):
        began = time.perf_counter()
        (a @ b.T)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 768 * 1536 / min(times)
