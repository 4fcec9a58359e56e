"""Downloads from the Hugging Face Hub the files that transformers or timm would load."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from ._compiler import Error

_FILE_SUFFIXES = (".json", ".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".npz")
# Each list is in the library's order of preference.
_TRANSFORMERS_WEIGHTS = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
_TIMM_WEIGHTS = ["model.safetensors", "pytorch_model.bin"]
_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]


def _is_hub_name(model: str) -> bool:
    """False for anything that could be a mistyped path, which must not be sent to a server."""
    match = re.fullmatch(r"((\w[\w.-]*)/\w[\w.-]*)(@\S+)?", model)
    return bool(match and not os.path.lexists(match[2]) and not match[1].lower().endswith(_FILE_SUFFIXES))


def _read_json(path: Path) -> dict[str, Any]:
    value = json.loads(path.read_text("utf-8"))
    if not isinstance(value, dict):
        raise Error(f"{path.name} must hold a JSON object; got {type(value).__name__}")
    return value


class _Repository:
    """One revision of a repository. `paths` lists the files downloaded so far."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name = name
        self._revision = revision
        self.paths: list[Path] = []

    def download(self, filename: str) -> Path:
        import huggingface_hub

        path = Path(huggingface_hub.hf_hub_download(self._name, filename, revision=self._revision))
        if not self.paths:
            # The snapshot directory is named after the commit. Pinning it keeps all files consistent.
            self._revision = path.parent.name
        self.paths.append(path)
        return path

    def download_optional(self, filename: str) -> Path | None:
        """In offline mode, a file that is not cached counts as absent, as in transformers."""
        from huggingface_hub.errors import EntryNotFoundError

        with contextlib.suppress(EntryNotFoundError):
            return self.download(filename)
        return None

    def download_weights(self, candidates: list[str], is_required: bool) -> None:
        """Downloads the first of `candidates` that exists, with its shards if it is an index."""
        path = next(filter(None, map(self.download_optional, candidates)), None)
        if path is None and is_required:
            raise Error(f"{self._name} has no weights; expected {' or '.join(candidates)}")
        if path and path.name.endswith(".index.json"):
            for shard in sorted(set(_read_json(path).get("weight_map", {}).values())):
                self.download(shard)

    def download_model(self, needs_weights: bool) -> list[Path]:
        config = _read_json(self.download("config.json"))
        if "model_type" not in config:
            self.download_weights(_TIMM_WEIGHTS, needs_weights)
            return self.paths
        self.download_optional("processor_config.json")
        self.download_optional("preprocessor_config.json")
        explicit_name = config.get("transformers_weights")
        self.download_weights([explicit_name] if explicit_name else _TRANSFORMERS_WEIGHTS, needs_weights)
        return self.paths


def _download_files(name: str, revision: str | None, needs_weights: bool) -> list[Path]:
    repository = _Repository(name, revision)
    adapter_config_path = repository.download_optional("adapter_config.json")
    if adapter_config_path is None:
        return repository.download_model(needs_weights)
    repository.download_weights(_ADAPTER_WEIGHTS, is_required=True)
    adapter_config = _read_json(adapter_config_path)
    base = adapter_config.get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise Error(f'adapter_config.json: "base_model_name_or_path" must name a model; got {base!r}')
    if os.path.isdir(base):
        base_paths = [
            path for path in Path(base).absolute().iterdir() if not path.name.startswith("adapter_")
        ]
    else:
        base_paths = _Repository(base, adapter_config.get("revision")).download_model(needs_weights)
    return repository.paths + base_paths


def _link_into_directory(paths: list[Path], name: str) -> Path:
    """Returns a model directory of symlinks. Its path depends only on `paths`, so a job can resume."""
    import huggingface_hub

    digest = hashlib.sha256(b"\0".join(sorted(map(bytes, paths)))).hexdigest()[:16]
    directory = Path(huggingface_hub.cached_assets_path("diecast", digest, name.partition("/")[2]))
    for path in paths:
        with contextlib.suppress(FileExistsError):
            (directory / path.name).symlink_to(path.absolute())
    return directory


def resolve_model(model: str, *, needs_weights: bool) -> str:
    """Returns a local directory if `model` is a Hub name, `owner/name[@revision]`, and otherwise `model`."""
    if not _is_hub_name(model):
        return model
    name, _, revision = model.partition("@")
    try:
        paths = _download_files(name, revision or None, needs_weights)
        if len({path.parent for path in paths}) == 1:
            return str(paths[0].parent)
        return str(_link_into_directory(paths, name))
    except ImportError as error:
        raise Error(f'"{model}" is not a local path, and a Hub name needs huggingface_hub: {error}') from None
    except Exception as error:  # huggingface_hub's errors have no common base class
        raise Error(f'"{model}" is not a local path, and cannot be loaded from the Hub: {error}') from None
