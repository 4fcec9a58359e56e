"""timm's VisionTransformer, Eva and Beit, described from their layers and not from their names."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from .._adapter import (
    Adapter,
    Candidate,
    Description,
    Module,
    Outputs,
    UnsupportedError,
    find_library_class,
    has_attributes,
)
from .._builder import translate_errors
from .._weight_folding import get_base_layer
from .layers import describe_norm, get_activation_name, is_present

_MODEL_CLASSES = "VisionTransformer", "VisionTransformerDistilled", "Eva", "Beit"
_POOLS = {"token": "cls", "avg": "mean_patches"}


def _has(module: Module, name: str) -> bool:
    return is_present(getattr(module, name, None))


def _describe_rotary(rope: Module) -> Description:
    kind = type(rope).__name__
    if kind not in ("RotaryEmbeddingCat", "RotaryEmbeddingDinoV3"):
        raise UnsupportedError(f"its rope is {kind}; expected RotaryEmbeddingCat or RotaryEmbeddingDinoV3")
    rotary = {
        "layout": "halves" if rope.rotate_half else "interleaved",
        "base": rope.temperature,
        "offset": rope.grid_offset,
        "coordinates": "index" if kind == "RotaryEmbeddingCat" else "centered",
        "order": "rows_first" if rope.grid_indexing == "ij" else "columns_first",
    }
    return rotary | ({"reference_grid": rope.ref_feat_shape} if _has(rope, "ref_feat_shape") else {})


def _describe_embedding(module: Module) -> Description:
    patches = module.patch_embed
    projection = get_base_layer(patches.proj)
    if not isinstance(projection, nn.Conv2d) or _has(patches, "backbone"):
        raise UnsupportedError(f"its patch_embed is {type(patches).__name__}; expected PatchEmbed")
    description = {
        "channels": projection.in_channels,
        "dim": projection.out_channels,
        "patch_size": projection.kernel_size,
        "drop_partial_patches": True,
        "patch_bias": projection.bias is not None,
        "projection_norm": _has(patches, "norm"),
        "pre_norm": _has(module, "norm_pre"),
        "class_token": _has(module, "cls_token"),
        "distillation_token": _has(module, "dist_token"),
        "registers": module.reg_token.shape[1] if _has(module, "reg_token") else 0,
        "positions": "learned" if _has(module, "pos_embed") else "none",
        "position_tokens": "patches" if getattr(module, "no_embed_class", False) else "all",
        "rotary": _describe_rotary(module.rope) if _has(module, "rope") else False,
    }
    if getattr(module, "dynamic_img_size", False) and _has(module, "pos_embed"):
        description |= {"trained_image_size": patches.img_size, "position_resize": "bicubic_antialias"}
    return description


def _get_qkv_bias(attention: Module) -> list[bool]:
    if _has(attention, "q_bias"):
        return [True, False, True]
    layers = (
        [attention.qkv] * 3
        if _has(attention, "qkv")
        else [attention.q_proj, attention.k_proj, attention.v_proj]
    )
    return [layer.bias is not None for layer in layers]


def _describe_blocks(module: Module) -> Description:
    block = module.blocks[0]
    attention, mlp = block.attn, block.mlp
    relative_positions = _has(attention, "relative_position_bias_table") + 2 * _has(module, "rel_pos_bias")
    return describe_norm(block.norm1) | {
        "depth": len(module.blocks),
        "heads": attention.num_heads,
        "dim_head": attention.proj.in_features // attention.num_heads,
        "qkv_bias": _get_qkv_bias(attention),
        "qk_norm": _has(attention, "q_norm"),
        "attention_inner_norm": _has(attention, "norm"),
        "relative_positions": ("none", "per_block", "shared", "both")[relative_positions],
        "output_projection": True,
        "output_bias": attention.proj.bias is not None,
        "mlp_dim": mlp.fc2.in_features,
        "mlp_bias": mlp.fc2.bias is not None,
        "mlp_inner_norm": _has(mlp, "norm"),
        "gated_mlp": _has(mlp, "fc1_g") or mlp.fc1.out_features == 2 * mlp.fc2.in_features,
        "activation": get_activation_name(mlp.act),
        "layer_scale": _has(block, "ls1") or _has(block, "gamma_1"),
        "post_norm": type(block).__name__ in ("ResPostBlock", "EvaBlockPostNorm"),
        "final_norm": "before_pool" if _has(module, "norm") else "none",
    }


def _describe_pool(module: Module) -> Description:
    includes_prefix = getattr(module, "pool_include_prefix", None)
    if _has(module, "dist_token"):
        return {"pool": "mean_cls_distillation"}
    if _has(module, "attn_pool"):
        pool = module.attn_pool
        options = {"heads": pool.num_heads, "mlp_dim": pool.mlp.fc2.in_features}
        options["activation"] = get_activation_name(pool.mlp.act)
        return {
            "pool": "attention_patches" if includes_prefix is False else "attention",
            "attention_pool": options,
        }
    if module.global_pool not in _POOLS:
        raise UnsupportedError(f'its global_pool is {module.global_pool!r}; expected "token", "avg" or "map"')
    return {"pool": "mean" if module.global_pool == "avg" and includes_prefix else _POOLS[module.global_pool]}


class TimmFeaturesAdapter(Adapter):
    """If the model's `forward` is not compiled, it still calls this method."""

    method_name = "forward_features"

    def get_excluded_children(self, module: Module) -> tuple[str, ...]:
        return "attn_pool", "fc_norm", "head_drop", "head", "head_dist"

    def matches(self, module: Module) -> bool:
        library_class = find_library_class(module, "timm")
        is_known = library_class is not None and library_class.__name__ in _MODEL_CLASSES
        return is_known and has_attributes(module, "patch_embed", "blocks")

    def describe_head(self, module: Module) -> Description:
        return {"pool": "mean", "outputs": ["tokens"]}

    def describe_module(self, module: Module) -> Description:
        """Omits the image size."""
        return (
            {"architecture": "vit"}
            | _describe_embedding(module)
            | _describe_blocks(module)
            | self.describe_head(module)
        )

    def check_supported(self, module: Module) -> None:
        with translate_errors():
            self.describe_module(module)

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        description = self.describe_module(module)
        description["image_size"] = inputs[0].shape[2:]
        return [Candidate(description, {"output": description["outputs"][0]})]


class TimmForwardAdapter(TimmFeaturesAdapter):
    method_name = "forward"

    def get_excluded_children(self, module: Module) -> tuple[str, ...]:
        return ()

    def describe_head(self, module: Module) -> Description:
        head = get_base_layer(module.head)
        if not isinstance(head, nn.Linear | nn.Identity):
            raise UnsupportedError(f"its head is {type(head).__name__}; expected Linear or Identity")
        description: Description = _describe_pool(module) | {"pool_norm": _has(module, "fc_norm")}
        if isinstance(head, nn.Identity):
            return description | {"outputs": ["embedding"]}
        if head.bias is None:
            raise UnsupportedError("its head has no bias")
        description.update(num_classes=head.out_features, distilled_head=_has(module, "head_dist"))
        return description | {"outputs": ["logits"]}
