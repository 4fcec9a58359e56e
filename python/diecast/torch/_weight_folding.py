"""Reduces adapted and reparametrized layers to plain ones, whose weights the compiler can read."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.nn.utils.weight_norm import WeightNorm

from ._adapter import find_library_class


def get_base_layer(layer: Any) -> Any:
    """Unwraps PEFT's adapter layers and `modules_to_save`."""
    for name in ("base_layer", "original_module"):
        if find_library_class(layer, "peft") and name in layer._modules:
            return get_base_layer(layer._modules[name])
    return layer


def _measure_affine_map(layer: nn.Module, base: nn.Linear | nn.Conv2d) -> nn.Module:
    """Evaluates `layer` on zero and on the unit vectors, which covers any linear adapter in any state."""
    output_size, *input_shape = base.weight.shape
    input_size = math.prod(input_shape)
    bias = layer(torch.zeros(1, *input_shape, dtype=torch.float32)).flatten()
    responses = layer(torch.eye(input_size, dtype=torch.float32).view(-1, *input_shape))
    result: nn.Module
    if isinstance(base, nn.Linear):
        result = nn.Linear(input_size, output_size, device="meta")
    else:
        result = nn.Conv2d(input_shape[0], output_size, (input_shape[1], input_shape[2]), device="meta")
    result.weight = nn.Parameter((responses.flatten(1) - bias).T.reshape(base.weight.shape).contiguous())
    result.register_parameter("bias", nn.Parameter(bias) if base.bias is not None or bias.any() else None)
    return result


def fold_weights(module: nn.Module) -> None:
    """Modifies `module` in place. Its tensors must be float32 and on the CPU."""
    for name, layer in module.named_children():
        base = get_base_layer(layer)
        has_weight_norm = any(isinstance(hook, WeightNorm) for hook in layer._forward_pre_hooks.values())
        is_derived = base is not layer or has_weight_norm or parametrize.is_parametrized(layer)
        is_affine = isinstance(base, nn.Linear) or (isinstance(base, nn.Conv2d) and base.padding == (0, 0))
        if is_derived and is_affine:
            module._modules[name] = _measure_affine_map(layer, base)
        else:
            fold_weights(layer)
