"""On a CPU, lay out each large weight once for oneDNN, in bf16 or int8. It otherwise does so at every product.

The operators are those that torch.compile uses for frozen weights, without its compile time.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_SMALLEST_SIDE = 256
_LARGEST_WEIGHT = 63  # Without VNNI, two products with inputs up to 255 are added in 16 bits.


def pack(model: nn.Module, precision: str, tokens: int) -> None:
    """Replace the large products of a model on a CPU, for batches of about `tokens`. It then cannot be trained."""
    if precision == "int8":
        product = _int8_product
    elif precision == "bf16" and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        product = _bf16_product
    else:
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and min(layer.weight.shape) >= _SMALLEST_SIDE:
            layer.forward = product(layer.weight.detach(), layer.bias, tokens)  # type: ignore[assignment]


def _bf16_product(weight: Tensor, bias: Tensor | None, tokens: int) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, tokens)
    return lambda states: torch.ops.mkldnn._linear_pointwise(states.contiguous(), packed, bias, "none", [], "")


def _int8_product(weight: Tensor, bias: Tensor | None, tokens: int) -> Callable[[Tensor], Tensor]:
    """Each token is rounded on a scale of its own, so that it does not depend on the rest of its batch."""
    weight = weight.float()
    scales = weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
    rounded = (weight / scales[:, None]).round()
    packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), [tokens, weight.shape[1]])
    zeros = torch.zeros(len(weight), dtype=torch.int64)
    weight_sums = rounded.sum(1) * scales
    biases = zeros.float() if bias is None else bias.detach().float()

    def product(states: Tensor) -> Tensor:
        rows = states.reshape(-1, states.shape[-1]).to(torch.float32, copy=True)
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp(min=1e-12) / 255
        # states ≈ low + step * levels. torch converts twice as fast by way of int16.
        levels = rows.sub_(low - step / 2).div_(step).to(torch.int16).to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(biases, result, step, out=result).addcmul_(low, weight_sums)
        return result.to(states.dtype).view(*states.shape[:-1], len(weight))

    return product
