"""Runs the `diecast` executable, and writes its input files."""

import json
import os
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

BUNDLED_COMPILER = Path(__file__).parent / "bin" / "diecast"


class Error(Exception):
    """Diecast rejected a description, weights or an input."""


def run_compiler(*arguments: object) -> str:
    """Returns its standard output."""
    executable = os.environ.get("DIECAST", BUNDLED_COMPILER)
    try:
        process = subprocess.run(
            [executable, *map(str, arguments)], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise Error(
            f'cannot run "{executable}": {error.strerror}; install the diecast wheel, or set DIECAST to the '
            "compiler's path"
        ) from None
    if process.returncode:
        message = process.stderr.strip().removeprefix("diecast: ")
        raise Error(message or f'"{executable}" exited with status {process.returncode}')
    return process.stdout


def write_state_dict(path: Path, state_dict: Mapping[str, Any]) -> None:
    """Writes a .npz checkpoint. Tensors are converted one at a time, to bound peak memory."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in state_dict.items():
            array = value.detach().cpu().float().numpy() if hasattr(value, "detach") else value
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def import_description(path: Path) -> dict[str, Any]:
    """Describes a model directory or a checkpoint. Options that cannot be inferred are None."""
    lines = run_compiler("import", path).splitlines()
    description: dict[str, Any] = json.loads("".join(line for line in lines if not line.startswith("//")))
    return description | {"name": "model"}
