"""Measures the time that diecast.torch.replace adds to a call of diecast.compile's model, on ViT-Ti/16.

The two alternate call by call, so the median of the paired differences holds on a busy machine.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import timm
import torch

import diecast.torch


def time_call(model: Callable[[torch.Tensor], Any], image: torch.Tensor) -> float:
    """Returns milliseconds."""
    start = time.perf_counter()
    model(image)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="f32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--pairs", type=int, default=300, help="pairs of calls in each gradient mode")
    arguments = parser.parse_args()
    options = {"precision": arguments.precision, "threads": arguments.threads}

    module = timm.create_model("vit_tiny_patch16_224").eval()
    with tempfile.TemporaryDirectory() as directory:
        timm.models.save_for_hf(module, directory, safe_serialization=True)
        compiled = diecast.compile(directory, settings={"batch": {"max": 1}}, **options)
    replaced = diecast.torch.replace(module, **options)
    image = torch.randn(1, 3, 224, 224)
    replaced(image)

    for mode in (torch.no_grad, torch.enable_grad):
        with mode():
            times = [(time_call(compiled, image), time_call(replaced, image)) for _ in range(arguments.pairs)]
        baseline = statistics.median(first for first, _ in times)
        overhead = statistics.median(second - first for first, second in times)
        print(f"{mode.__name__:12} diecast.compile {baseline:.2f} ms, replace {overhead:+.2f} ms")


if __name__ == "__main__":
    main()
