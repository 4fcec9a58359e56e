"""The vision models of transformers, described by the compiler's importer from their configs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..._compiler import import_description
from .._adapter import (
    Adapter,
    Candidate,
    Module,
    Outputs,
    RunCompiled,
    UnsupportedError,
    find_library_class,
    get_parameter_defaults,
    has_attributes,
)
from .._builder import translate_errors
from .._weight_folding import get_base_layer

# Other classes, such as those for segmentation, hold one of these as a submodule.
_CLASS_SUFFIXES = "Model", "ForImageClassification", "WithProjection", "VisionTransformer"
_OUTPUT_NAMES = {
    "logits": "logits",
    "last_hidden_state": "tokens",
    "pooler_output": "embedding",
    "image_embeds": "embedding",
}
_OUTPUT_FLAGS = "output_attentions", "output_hidden_states"


def _get_class_name(module: Module) -> str:
    library_class = find_library_class(module, "transformers")
    return library_class.__name__ if library_class else ""


def _write_config(module: Module, directory: Path) -> None:
    config = json.loads(module.config.to_json_string()) | {"architectures": [_get_class_name(module)]}
    if isinstance(classifier := get_base_layer(module._modules.get("classifier")), nn.Linear):
        config["num_labels"] = classifier.out_features
    config.pop("id2label", None)
    (directory / "config.json").write_text(json.dumps(config))


class TransformersAdapter(Adapter):
    def matches(self, module: Module) -> bool:
        class_name = _get_class_name(module)
        return (
            class_name.endswith(_CLASS_SUFFIXES)
            and has_attributes(module, "config")
            and class_name != "PreTrainedModel"
            and not class_name.startswith("TimmWrapper")
            and not has_attributes(module, "text_model")
            and next(iter(get_parameter_defaults(type(module).forward)), None) == "pixel_values"
        )

    def check_supported(self, module: Module) -> None:
        classifier = get_base_layer(module._modules.get("classifier"))
        if classifier is not None and not (isinstance(classifier, nn.Linear) and classifier.bias is not None):
            raise UnsupportedError(
                f"its classifier is {type(classifier).__name__}; expected Linear with a bias"
            )
        with translate_errors() as directory:
            _write_config(module, directory)
            import_description(directory)

    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        if not expected.keys() <= _OUTPUT_NAMES.keys():
            raise UnsupportedError(f"it returns {list(expected)}; expected a subset of {list(_OUTPUT_NAMES)}")
        _write_config(module, checkpoint.parent)
        alternatives = [{field: _OUTPUT_NAMES[field] for field in expected}]
        if "last_hidden_state" in expected:  # in some families, it precedes the final norm
            last_block = f"hidden.{module.config.num_hidden_layers - 1}"
            alternatives.append(alternatives[0] | {"last_hidden_state": last_block})
        settings = {"name": "model", "image_size": inputs[0].shape[2:]}
        return [
            Candidate(checkpoint.parent, names, settings | {"outputs": list(dict.fromkeys(names.values()))})
            for names in alternatives
        ]

    def run_reference(self, module: Module, *inputs: Tensor, **options: Any) -> Outputs:
        flags = {flag: False for flag in _OUTPUT_FLAGS if getattr(module.config, flag, False)}
        result = module.forward(*inputs, **options, **flags, return_dict=True)
        if not isinstance(result, dict):
            raise UnsupportedError(f"it returns a {type(result).__name__}; expected a ModelOutput")
        return result

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        kwargs = {name: value for name, value in kwargs.items() if value is not None}
        for flag in _OUTPUT_FLAGS:
            if kwargs.pop(flag, getattr(module.config, flag, False)):
                raise UnsupportedError(f'"{flag}" is set')
        return_dict = kwargs.pop("return_dict", module.config.return_dict)
        options = {}
        interpolate = kwargs.pop("interpolate_pos_encoding", None)
        default = get_parameter_defaults(type(module).forward).get("interpolate_pos_encoding")
        if interpolate is not None and bool(interpolate) != bool(default):
            options["interpolate_pos_encoding"] = bool(interpolate)
        result: Any = run(*self.bind_inputs(module, args, kwargs), **options)
        return result if return_dict else result.to_tuple()
