"""Compiles a model's description to native code, and calls it on NumPy arrays or torch tensors."""

import json
import mmap
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._compiler import Error, run_compiler, write_state_dict
from ._hub import resolve_model
from ._model import Model

__all__ = ["Error", "Model", "compile"]

_Source = str | os.PathLike[str] | Mapping[str, Any]


def compile(
    description: _Source,
    weights: _Source | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    weights_prefix: str | None = None,
    seed: int | None = None,
    target: str = "cpu",
    precision: str = "f32",
    threads: int = 0,
) -> Model:
    """Builds a model for this machine. Builds are cached, and do not depend on the weights.

    `description` is a dict, a JSON file, a model directory or a Hub name; `settings` overrides its keys.
    `weights` is a checkpoint or a state_dict. A model directory has its own weights, and `seed` selects
    random ones. `threads=0` uses every core available to the process.
    """
    if isinstance(description, str):
        description = resolve_model(description, needs_weights=weights is None and seed is None)
    with tempfile.TemporaryDirectory() as directory:
        description_path, weights_path = Path(directory, "model.json"), Path(directory, "state_dict.npz")
        packed_path = Path(directory, "packed")
        if isinstance(description, Mapping):
            description_path.write_text(json.dumps(dict(description), indent=2))
            description = description_path
        if isinstance(weights, Mapping):
            write_state_dict(weights_path, weights)
            weights = weights_path
        arguments = [os.path.abspath(description), "--target", target, "--precision", precision]
        arguments += [f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items()]
        for option, value in (("--weights", weights), ("--weights-prefix", weights_prefix), ("--seed", seed)):
            arguments += [] if value is None else [option, str(value)]

        try:
            run_compiler("pack", *arguments, "-o", packed_path)
            stack = run_compiler("expand", *arguments)
        except Error as error:
            # The caller knows the temporary files by their parameter names.
            message = re.sub(re.escape(str(description_path)) + r"(:\d+)*", "description", str(error))
            raise Error(message.replace(str(weights_path), "weights")) from None
        with open(packed_path, "rb") as file:
            packed = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | mmap.MAP_POPULATE, mmap.PROT_READ)
    return Model(stack, target, precision, threads, packed)
