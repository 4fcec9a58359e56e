"""Reads description options from the basic layers of PyTorch and timm."""

import torch
from torch import nn

from .._adapter import Description, Module, UnsupportedError

_ACTIVATIONS = {
    "GELU": "gelu",
    "GELUTanh": "gelu_tanh",
    "QuickGELU": "quick_gelu",
    "ReLU": "relu",
    "SiLU": "silu",
    "Swish": "silu",
    "SwishMe": "silu",
    "ELU": "elu",
    "Tanh": "tanh",
}


def is_present(layer: Module) -> bool:
    return layer is not None and not isinstance(layer, nn.Identity)


def get_activation_name(layer: Module) -> str:
    name = type(layer).__name__
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"its activation is {name}; expected one of {', '.join(_ACTIVATIONS)}")
    return "gelu_tanh" if getattr(layer, "approximate", None) == "tanh" else _ACTIVATIONS[name]


def describe_norm(layer: Module) -> Description:
    if isinstance(layer, nn.LayerNorm):
        kind = "layer" if layer.bias is not None else "layer_without_shift"
    elif "rmsnorm" in type(layer).__name__.lower():
        kind = "rms"
    else:
        raise UnsupportedError(f"its norm is {type(layer).__name__}; expected LayerNorm or RMSNorm")
    return {"norm_kind": kind, "epsilon": torch.finfo(torch.float32).eps if layer.eps is None else layer.eps}
