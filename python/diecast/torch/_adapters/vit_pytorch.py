"""The ViT of lucidrains/vit-pytorch, in each of its generations."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from .._adapter import Candidate, Module, Outputs, has_attributes
from .backbone import BackboneAdapter
from .layers import get_activation_name


class VitPytorchAdapter(BackboneAdapter):
    head_name = "mlp_head"

    def matches(self, module: Module) -> bool:
        return has_attributes(module, "to_patch_embedding", "cls_token", "transformer", "pool")

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        blocks = module.transformer.layers
        layers = list(blocks[0].modules())
        attention = next(layer for layer in layers if hasattr(layer, "to_qkv"))
        net = next(layer.net for layer in layers if hasattr(layer, "net"))
        # Later generations start the MLP with its norm.
        linear, activation, *_ = (layer for layer in net if not hasattr(layer, "normalized_shape"))
        dim_head = attention.to_qkv.out_features // (3 * attention.heads)
        patch = module.to_patch_embedding[0].axes_lengths
        output_name = "tokens" if expected["output"].ndim == 3 else "embedding"
        description = {
            "architecture": "vit",
            "channels": inputs[0].shape[1],
            "image_size": inputs[0].shape[2:],
            "patch_size": [patch["p1"], patch["p2"]],
            "dim": attention.to_qkv.in_features,
            "depth": len(blocks),
            "heads": attention.heads,
            "dim_head": dim_head,
            "attention_scale": getattr(attention, "scale", dim_head**-0.5),
            "mlp_dim": linear.out_features,
            "activation": get_activation_name(activation),
            "pool": module.pool,
            "epsilon": next(layer.eps for layer in layers if hasattr(layer, "eps")),
            "patch_norm": len(module.to_patch_embedding) == 4,
            "class_token": module.cls_token.numel() > 0,
            # In earlier generations, the final norm is part of the head.
            "final_norm": "before_pool" if hasattr(module.transformer, "norm") else "none",
            "outputs": [output_name],
        }
        return [Candidate(description, {"output": output_name})]
