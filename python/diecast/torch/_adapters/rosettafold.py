"""RoseTTAFold's axial Encoder, Templ_emb and DistanceNetwork."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..._compiler import import_description
from .._adapter import (
    Adapter,
    Candidate,
    Description,
    Module,
    Outputs,
    RunCompiled,
    UnsupportedError,
    has_attributes,
)


def describe_performer(*attentions: Module) -> Description | None:
    """Returns the `performer_opts` of the first Performer in `attentions`, or None."""
    features = next((each.fast_attention for each in attentions if hasattr(each, "fast_attention")), None)
    if features is None:
        return None
    if features.no_projection:
        return {"no_projection": True}
    return {
        "nb_features": len(features.projection_matrix),
        "generalized_attention": features.generalized_attention,
        "kernel_fn": getattr(features.kernel_fn, "__name__", type(features.kernel_fn).__name__).lower(),
    }


class AxialEncoderAdapter(Adapter):
    input_axes = (("batch", "rows", "columns", None),)

    def matches(self, module: Module) -> bool:
        layers = module._modules.get("layers")
        return (
            type(module).forward is not nn.Module.forward
            and isinstance(layers, nn.ModuleList | nn.Sequential)
            and len(layers) > 0
            and all(has_attributes(layer, "attn_L", "attn_N") for layer in layers)
        )

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        layer = module.layers[0]
        options = {flag: getattr(layer, flag) for flag in ("use_tied_row", "use_tied_col", "use_soft_row")}
        options |= {
            "heads": layer.attn_L.heads,
            "performer_opts": describe_performer(layer.attn_L, layer.attn_N),
        }
        return [Candidate(import_description(checkpoint) | options, {"output": "y"})]


class TemplateEmbeddingAdapter(Adapter):
    input_axes = (
        ("batch", "templates", "residues", None),
        ("batch", "templates", "residues", "residues", None),
        ("batch", "residues"),
    )
    index_inputs = (2,)

    def matches(self, module: Module) -> bool:
        return has_attributes(module, "encoder_L", "to_attn")

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        layer = module.encoder_L.layers[0]
        options = {
            "d_t1d": inputs[0].shape[-1],
            "d_t2d": inputs[1].shape[-1],
            "n_att_head": layer.attn_L.heads,
            "performer_opts": describe_performer(layer.attn_L, layer.attn_N),
        }
        return [Candidate(import_description(checkpoint) | options, {"output": "embedding"})]

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        t1d, t2d, idx = self.bind_inputs(module, args, kwargs)
        if isinstance(t1d, Tensor) and t1d.ndim == 4 and min(t1d.shape[:2]) > 1:
            # The original adds the position encoding to the first sample's templates only.
            raise UnsupportedError(
                "the batch has several samples with several templates; expected one sample"
            )
        return run(t1d, t2d, idx)["output"]


class DistanceNetworkAdapter(Adapter):
    input_axes = (("batch", "residues", "residues", None),)
    _OUTPUT_NAMES = "dist", "omega", "theta", "phi"

    def matches(self, module: Module) -> bool:
        return has_attributes(module, "resnet_dist", "proj")

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        return [Candidate(import_description(checkpoint), {name: name for name in self._OUTPUT_NAMES})]

    def run_reference(self, module: Module, *inputs: Tensor, **options: Any) -> Outputs:
        return dict(zip(self._OUTPUT_NAMES, module.forward(*inputs), strict=True))

    def convert_output(self, output: Tensor) -> Tensor:
        return output.permute(0, 3, 1, 2).contiguous()

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return tuple(run(*self.bind_inputs(module, args, kwargs)).values())
