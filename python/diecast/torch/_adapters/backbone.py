"""Base class for models whose backbone is compiled, and whose head runs in PyTorch and may be any module."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._adapter import Adapter, Module, Outputs, RunCompiled


class BackboneAdapter(Adapter):
    head_name: str  # if this attribute is None, the method returns the features

    def get_excluded_children(self, module: Module) -> tuple[str, ...]:
        return (self.head_name,)

    def run_reference(self, module: Module, *inputs: Tensor, **options: Any) -> Outputs:
        output = module.forward(*inputs)
        # In `module`, the head is an `ExcludedChild`, which negates its input.
        return {"output": output if getattr(module, self.head_name, None) is None else -output}

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        head = getattr(module, self.head_name, None)
        features = run(*self.bind_inputs(module, args, kwargs))["output"]
        return features if head is None else head(features)
