"""torchvision's VisionTransformer."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ..._compiler import import_description
from .._adapter import Candidate, Module, Outputs, find_library_class, has_attributes
from .backbone import BackboneAdapter
from .layers import get_activation_name


class TorchvisionAdapter(BackboneAdapter):
    head_name = "heads"

    def matches(self, module: Module) -> bool:
        return bool(find_library_class(module, "torchvision")) and has_attributes(
            module, "conv_proj", "encoder"
        )

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        block = module.encoder.layers[0]
        description = import_description(checkpoint) | {
            "image_size": inputs[0].shape[2:],
            "heads": block.num_heads,
            "dim_head": module.hidden_dim // block.num_heads,
            "activation": get_activation_name(block.mlp[1]),
            "epsilon": block.ln_1.eps,
            "pool": "cls",
            "outputs": ["embedding"],
        }
        return [Candidate(description, {"output": "embedding"})]
