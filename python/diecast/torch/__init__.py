"""Runs the supported parts of a PyTorch module as compiled code."""

import logging
from typing import NamedTuple

from torch import nn

from .._compiler import Error
from ._adapter import UnsupportedError
from ._adapters import ADAPTERS
from ._builder import PRECISIONS, BuildOptions
from ._copy import copy_module
from ._interception import find_override
from ._mapped_tensors import copy_to_file
from ._method import CompiledMethod, FallbackWarning, MethodGroup
from ._traversal import find_tensors

__all__ = ["FallbackWarning", "MethodReport", "get_report", "replace"]


class MethodReport(NamedTuple):
    name: str  # such as "backbone.forward_features"
    status: str  # of the latest call: "compiled", "fallback", or "pending" if there was none
    reason: str  # for a fallback


def replace(module: nn.Module, *, precision: str = "f32", threads: int = 0) -> nn.Module:
    """Returns a copy of `module` in which each supported submodule compiles at its first call.

    A call that compiled code cannot serve runs in PyTorch, with a `FallbackWarning`.
    Raises `diecast.Error` if no submodule is supported.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module; got {type(module).__name__}")
    if not any(precision in precisions for precisions in PRECISIONS.values()):
        raise Error(f"precision must be one of {PRECISIONS}; got {precision!r}")
    if not isinstance(threads, int) or threads < 0:
        raise Error(f"threads must be a non-negative integer; got {threads!r}")

    supported, reasons = [], []
    for path, submodule in module.named_modules():
        for adapter in ADAPTERS:
            if not adapter.matches(submodule):
                continue
            try:
                if find_override(submodule, adapter.method_name):
                    raise UnsupportedError("it is overridden on the instance; wrap it after replace()")
                adapter.check_supported(submodule)
                supported.append((path, adapter))
            except UnsupportedError as error:
                reasons.append(f"{type(submodule).__name__}.{adapter.method_name}: {error}")
    if not supported:
        raise Error(
            f"cannot replace a {type(module).__name__}: "
            + (
                "; ".join(dict.fromkeys(reasons))
                or "no submodule is supported; expected a vision transformer of transformers, timm, "
                "torchvision or vit-pytorch, or a part of RoseTTAFold's three-track network"
            )
        )

    result = copy_module(module, copy_to_file(find_tensors(module)))
    group = MethodGroup(BuildOptions(precision, threads))
    for path, adapter in supported:
        submodule = result.get_submodule(path)
        setattr(submodule, adapter.method_name, CompiledMethod(submodule, path, adapter, group))
    logging.getLogger("diecast").info("replaced %s", ", ".join(each.name for each in get_report(result)))
    return result


def get_report(module: nn.Module) -> list[MethodReport]:
    """Lists the methods that `replace` took over in `module`, outermost first."""
    return [
        MethodReport(f"{path}.{name}".lstrip("."), method.status, method.reason)
        for path, submodule in module.named_modules()
        for name, method in CompiledMethod.get_installed(submodule).items()
    ]
