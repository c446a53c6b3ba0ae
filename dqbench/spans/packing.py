"""On a CPU in bf16, lay out each large weight once for oneDNN, which otherwise does so at every product."""

from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from dqbench.spans.runtime import Runtime

_SMALLEST_SIDE = 256
M = TypeVar("M", bound=nn.Module)


def for_inference(model: M, runtime: Runtime) -> M:
    """`model` on its device and in its precision. It cannot be trained afterwards."""
    model = model.to(runtime.device, runtime.dtype).eval()
    packable = runtime.device.type == "cpu" and runtime.precision == "bf16" and torch.backends.mkldnn.is_available()
    if packable and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        for layer in model.modules():
            if type(layer) is nn.Linear and min(layer.weight.shape) >= _SMALLEST_SIDE:
                # These are the operators that torch.compile uses for frozen weights.
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), runtime.batch_tokens)
                layer.forward = partial(_product, packed, layer.bias)  # type: ignore[method-assign]
    return model


def _product(packed: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(states.contiguous(), packed, bias, "none", [], "")
    return result
