"""How long training will take on this machine, from a count of operations and a timed matrix product."""

import copy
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
    operations = (forward + backward) * train_tokens + forward * dev_tokens
    recurrent = sum(_seconds_per_token(layer, runtime) for layer in model.modules() if isinstance(layer, nn.GRU))
    return operations / (_EFFICIENCY * operations_per_second(runtime)) + recurrent * train_tokens


def _seconds_per_token(layer: nn.GRU, runtime: Runtime) -> float:
    """A GRU takes one token at a time, far below a matrix product's speed, so it is timed instead."""
    layer = copy.deepcopy(layer).to(runtime.device).requires_grad_()
    states = torch.ones(8, 64, layer.input_size, device=runtime.device, requires_grad=True)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        with torch.autocast(runtime.device.type, runtime.dtype, enabled=runtime.dtype != torch.float32):
            output = layer(states)[0]
        torch.autograd.grad(output.sum(), [states, *layer.parameters()])[0][0, 0, 0].item()
        times.append(time.perf_counter() - began)
    return min(times) / (8 * 64)


def operations_per_second(runtime: Runtime, rows: int = 1024) -> float:
    a, b = (torch.ones(size, 768, device=runtime.device, dtype=runtime.dtype) for size in (rows, 1536))
    times = []
    for _ in range(20):
        began = time.perf_counter()
        (a @ b.T)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 768 * 1536 / min(times)
