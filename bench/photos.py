"""Times a directory of 12-megapixel JPEGs through DINOv2, against Pillow with OpenVINO in f32.

Each engine decodes on all of its threads, and is timed from launch until its embeddings are saved. To exclude
startup, the time for a few images is subtracted from the time for all of them.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import skimage
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor, nn

from accuracy import PHOTOS, THREADS, download
from compare import CACHE
from engines import EngineConfig, compute_relative_error, load_openvino
from prepare import convert

MODEL = "facebook/dinov2-small"
PHOTO_DIRECTORY = CACHE / "photos"
SIZE = 4000, 3000
STARTUP_IMAGE_COUNT = 8

Embed = Callable[[list[Path]], NDArray[Any]]


class Embedder(nn.Module):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.model = transformers.Dinov2Model.from_pretrained(directory)

    def forward(self, image: Tensor) -> Tensor:
        embedding: Tensor = self.model(image).pooler_output
        return embedding


def make_photos(count: int) -> list[Path]:
    """Upscales photographs and adds noise, which gives them a camera's file size."""
    paths = [PHOTO_DIRECTORY / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        if path.exists():
            continue
        photo = Image.open(Path(skimage.__file__).parent / "data" / PHOTOS[index % len(PHOTOS)]).convert(
            "RGB"
        )
        pixels = np.asarray(ImageOps.fit(photo, SIZE, Image.Resampling.BICUBIC), np.int16)
        noise = np.random.default_rng(index).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
        Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return paths


def make_diecast_embedder(directory: Path, precision: str) -> Embed:
    def embed(paths: list[Path]) -> NDArray[Any]:
        options = ["--precision", precision, "--threads", str(THREADS), "--set", 'outputs=["embedding"]']
        subprocess.run(
            [
                os.environ["DIECAST"],
                "run",
                directory,
                *options,
                "--input",
                *paths,
                "--output",
                PHOTO_DIRECTORY / "out.npy",
            ],
            check=True,
        )
        embeddings: NDArray[Any] = np.load(PHOTO_DIRECTORY / "out.npy")
        return embeddings

    return embed


def make_baseline_embedder(directory: Path) -> Embed:
    model = Embedder(directory).eval().requires_grad_(False)
    convert(
        PHOTO_DIRECTORY, model, [{"image": torch.zeros(1, 3, 224, 224)}], [EngineConfig("openvino", "f32")]
    )
    run = load_openvino(PHOTO_DIRECTORY, "f32", THREADS)
    processor = transformers.AutoImageProcessor.from_pretrained(directory)
    mean, deviation = (np.float32(values) for values in (processor.image_mean, processor.image_std))

    def prepare(path: Path) -> NDArray[Any]:
        photo = Image.open(path)
        width = 256 * photo.width // photo.height
        left = (width - 224) // 2
        crop = photo.resize((width, 256), Image.Resampling.BICUBIC).crop((left, 16, left + 224, 240))
        image: NDArray[Any] = (np.asarray(crop, np.float32) / 255 - mean) / deviation
        return np.ascontiguousarray(image.transpose(2, 0, 1)[None])

    def embed(paths: list[Path]) -> NDArray[Any]:
        with ThreadPoolExecutor(THREADS) as pool:
            images = list(pool.map(prepare, paths))
        return np.concatenate([run({"image": image}).copy() for image in images])

    return embed


def time_per_image(embed: Embed, paths: list[Path]) -> float:
    times = []
    for subset in (paths[:STARTUP_IMAGE_COUNT], paths):
        start = time.perf_counter()
        embed(subset)
        times.append(time.perf_counter() - start)
    return (times[1] - times[0]) / (len(paths) - STARTUP_IMAGE_COUNT)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run photos", description=__doc__)
    parser.add_argument("--images", dest="image_count", type=int, default=72)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    PHOTO_DIRECTORY.mkdir(parents=True, exist_ok=True)
    directory, paths = download(MODEL), make_photos(options.image_count)
    embedders = {"pillow + openvino f32": make_baseline_embedder(directory)}
    embedders |= {
        f"diecast {precision}": make_diecast_embedder(directory, precision) for precision in ("f32", "int16")
    }
    results = [embed(paths[:STARTUP_IMAGE_COUNT]) for embed in embedders.values()]
    rounds = [[time_per_image(embed, paths) for embed in embedders.values()] for _ in range(options.rounds)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"{'':<24}{'ms each':>8}{'ratio':>8}{'vs baseline':>15}")
    for name, seconds, result in zip(embedders, medians, results, strict=True):
        error = compute_relative_error(result, results[0])
        print(f"{name:<24}{1e3 * seconds:>8.1f}{medians[0] / seconds:>7.2f}x{error:>15.1e}")


if __name__ == "__main__":
    main()
