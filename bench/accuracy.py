"""Compares result engine and precision with transformers in f32, on trained models.

The images are crops of photographs, some of them dark or letterboxed, and flat colors. Columns: the
relative L2 error of the median image and of the worst; and for logits, the fraction of images with the
same top class. Baselines run on the classifier, and NNCF is calibrated on other images of the same kinds.
"""

import argparse
import copy
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import skimage
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor, nn

import diecast
import engines
from compare import CACHE, PRECISIONS
from engines import EngineConfig, Run, compute_relative_error
from prepare import convert

CLASSIFIER = "google/vit-base-patch16-224"
ENCODERS = {"facebook/dinov2-small": "Dinov2Model", "google/siglip-base-patch16-224": "SiglipVisionModel"}
# These ship in scikit-image's wheel, so nothing is downloaded.
PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png")
FLAT_COLORS = ("white", "black", "gray", "red", "lime", "blue", "yellow", "skyblue")
CALIBRATION_IMAGES = 64
THREADS = 2


class Classifier(nn.Module):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.model = transformers.ViTForImageClassification.from_pretrained(directory)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.model(image).logits
        return logits


def download(name: str) -> Path:
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=["*config.json", "*.safetensors"]))


def make_images(directory: Path, count: int, seed: int) -> list[Tensor]:
    processor = transformers.AutoImageProcessor.from_pretrained(directory)
    photos = [Image.open(Path(skimage.__file__).parent / "data" / name).convert("RGB") for name in PHOTOS]
    random = np.random.default_rng(seed)
    images = [Image.new("RGB", (256, 256), color) for color in FLAT_COLORS]
    for index in range(count - len(images)):
        photo = photos[index % len(photos)]
        side = int(random.uniform(0.5, 1) * min(photo.size))
        left, top = (int(random.integers(length - side + 1)) for length in photo.size)
        crop = photo.crop((left, top, left + side, top + side))
        if index % 7 == 1:
            crop = crop.point(lambda level: level // 12)
        if index % 7 == 2:
            crop = ImageOps.pad(crop.resize((300, 120)), (300, 300), color=FLAT_COLORS[index % 2])
        images.append(crop)
    return [processor(image, return_tensors="pt")["pixel_values"] for image in images]


def format_errors(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> str:
    errors = list(map(compute_relative_error, actual, expected))
    return f"{np.median(errors):>9.1e}{max(errors):>9.1e}"


def compare_classifier(count: int, precisions: list[str], baselines: list[str]) -> None:
    directory = download(CLASSIFIER)
    converted = CACHE / f"accuracy-{directory.name[:12]}"
    converted.mkdir(parents=True, exist_ok=True)
    model = Classifier(directory).eval().requires_grad_(False)
    configs = engines.list_engine_configs(precisions, baselines)
    convert(
        converted,
        model,
        [{"image": image} for image in make_images(directory, CALIBRATION_IMAGES, 1)],
        configs,
    )
    images = make_images(directory, count, 0)

    def load(engine_config: EngineConfig) -> Run:
        if engine_config.engine == "diecast":
            return engines.load_diecast(directory, None, engine_config.precision, THREADS)
        if engine_config.engine == "torch":
            return engines.load_torch(copy.deepcopy(model), engine_config, THREADS)
        return engines.load(engine_config, converted, THREADS)

    expected = [model(image).double().numpy() for image in images]
    print(f"{CLASSIFIER}, logits\n{'':<20}{'median':>9}{'worst':>9}{'same top':>10}")
    for engine_config in configs:
        if engine_config == ("torch", "f32"):
            continue
        run = load(engine_config)
        actual = [run({"image": image.numpy()}).copy() for image in images]
        same = np.mean(np.argmax(actual, -1) == np.argmax(expected, -1))
        print(f"{engine_config!s:<20}{format_errors(actual, expected)}{same:>10.1%}", flush=True)


def compare_encoder(name: str, count: int, precisions: list[str]) -> None:
    directory = download(name)
    model = getattr(transformers, ENCODERS[name]).from_pretrained(directory).eval().requires_grad_(False)
    images = make_images(directory, count, 0)
    expected = [model(image) for image in images]
    outputs = {"embedding": "pooler_output", "tokens": "last_hidden_state"}
    print(f"\n{name}, embedding and tokens\n{'':<20}" + f"{'median':>9}{'worst':>9}" * 2)
    for precision in precisions:
        compiled = diecast.compile(
            directory, precision=precision, threads=THREADS, settings={"outputs": list(outputs)}
        )
        actual = [compiled(image.numpy()) for image in images]
        columns = (
            format_errors(
                [result[name_in_diecast] for result in actual],
                [result[name_in_transformers].double().numpy() for result in expected],
            )
            for name_in_diecast, name_in_transformers in outputs.items()
        )
        print(f"{'diecast ' + precision:<20}{''.join(columns)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run accuracy", description=__doc__)
    parser.add_argument("--images", dest="image_count", type=int, default=100)
    parser.add_argument("--precision", nargs="+", action="extend", choices=PRECISIONS, help="default: all")
    baselines = ["openvino", "onnxruntime", "torch"]
    parser.add_argument("--peers", dest="baselines", nargs="*", choices=baselines, default=baselines)
    options = parser.parse_args()
    precisions = options.precision or list(PRECISIONS)
    compare_classifier(options.image_count, precisions, options.baselines)
    for name in ENCODERS:
        compare_encoder(name, options.image_count, precisions)


if __name__ == "__main__":
    main()
