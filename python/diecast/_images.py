"""Image files and PIL images as a model's input."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from . import _abi
from ._compiler import Error
from ._signature import Signature, resolve_shape

_DECODE_CHUNK_SIZE = 32


def to_image_list(value: Any) -> Sequence[Any] | None:
    """Returns None unless `value` is a path, a PIL image, or a list of those."""
    items = value if isinstance(value, list | tuple) else [value]
    is_image = (isinstance(each, str | os.PathLike) or hasattr(each, "getbands") for each in items)
    return items if items and all(is_image) else None


def _decode_rgb(image: Any) -> Any:
    from PIL import Image, ImageOps

    if not isinstance(image, Image.Image):
        with Image.open(image) as opened:
            return _decode_rgb(opened)
    if image.mode.startswith(("I", "F")):
        raise Error(f'image mode is "{image.mode}"; expected 8 bits per channel. Convert it to RGB')
    return np.ascontiguousarray(ImageOps.exif_transpose(image).convert("RGB"))


def _preprocess_into(api: _abi.Api, image: Any, destination: Any) -> None:
    try:
        rgb = _decode_rgb(image)
        api.preprocess(rgb.ctypes.data, *rgb.shape[:2], destination.ctypes.data).check()
    except (OSError, Error) as error:
        raise Error(f"{image}: {error}") from None


def run_on_images(
    api: _abi.Api, signature: Signature, images: Sequence[Any], run: Callable[[list[Any]], list[Any]]
) -> list[Any]:
    """Runs any number of images in batches. Each output has one row per image."""
    if not api.preprocess:
        raise Error('an image input needs "preprocessing" in the description; add it, or pass an array')
    spec = signature.inputs[0]
    for output in signature.outputs:
        if output.shape[0] != spec.shape[0]:
            raise Error(
                f'output "{output.name}" has first axis {output.shape[0]!r}; image inputs need the batch '
                f"axis {spec.shape[0]!r}. Pass an array"
            )
    batch, *image_shape = resolve_shape(spec, signature.bounds)
    chunk_size = batch * max(_DECODE_CHUNK_SIZE // batch, 1)
    results: list[list[Any]] = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for start in range(0, len(images), chunk_size):
            chunk = images[start : start + chunk_size]
            # A fixed batch is padded with zeros.
            row_count = len(chunk) if signature.bounds else -(-len(chunk) // batch) * batch
            pixels = np.zeros((row_count, *image_shape), np.float32)
            list(pool.map(_preprocess_into, [api] * len(chunk), chunk, pixels))
            results += (run([pixels[first : first + batch]]) for first in range(0, row_count, batch))
    return [np.concatenate(batches)[: len(images)] for batches in zip(*results, strict=True)]
