"""Classifies preprocessed images with Ray Data, here or on the cluster that RAY_ADDRESS names.

The model travels to the workers as a pickle. Each node needs the diecast package, and no model files.
"""

import argparse
from collections import Counter
from typing import Any

import ray

import diecast


class Classifier:
    def __init__(self, model: diecast.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"class": self.model(batch["data"]).argmax(1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model directory or a description")
    parser.add_argument("images", help=".npy files of [images, channels, height, width]: one, or a directory")
    parser.add_argument("--weights")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()

    # Ray gives each actor one CPU. The last batch may be short, so its size is a bound.
    settings = {"batch": {"max": options.batch}}
    model = diecast.compile(options.model, options.weights, seed=options.seed, settings=settings, threads=1)
    results = ray.data.read_numpy(options.images).map_batches(
        Classifier, fn_constructor_args=(model,), batch_size=options.batch, num_cpus=1
    )
    for label, count in Counter(row["class"] for row in results.iter_rows()).most_common():
        print(f"class {label}: {count} images")


if __name__ == "__main__":
    main()
