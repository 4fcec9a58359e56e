"""Small random models, and a test case that runs `diecast` on them. DIECAST names the compiler."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

IMAGE = torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
SIZES = {
    "image_size": 16,
    "patch_size": 4,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TIMM_SIZES = {"img_size": 16, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "mlp_ratio": 2}
DESCRIPTION = {
    "architecture": "vit",
    "name": "model",
    "image_size": 16,
    "patch_size": 4,
    "dim": 16,
    "depth": 2,
    "heads": 2,
    "dim_head": 8,
    "mlp_dim": 32,
    "qkv_bias": True,
    "activation": "gelu",
    "epsilon": 1e-6,
    "final_norm": "before_pool",
}


def perturb_weights(model):
    """Moves every weight off its default, so that none can be left out unnoticed."""
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def make_transformers_model(name, **config):
    model_class = getattr(transformers, name)
    sizes = SIZES | {"intermediate_size": 32, "layer_norm_eps": 1e-6, "num_labels": 5}
    return perturb_weights(model_class(model_class.config_class(**sizes | config)))


def make_timm_model(name="vit_tiny_patch16_224", **arguments):
    return perturb_weights(timm.create_model(name, **TIMM_SIZES | {"num_classes": 5} | arguments))


def describe(**changes):
    Path("model.json").write_text(json.dumps(DESCRIPTION | changes))
    return "model.json"


def update_json(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def save_checkpoint(state):
    torch.save(state.state_dict() if isinstance(state, torch.nn.Module) else state, "weights.pt")
    return "--weights", "weights.pt"


def image(height=37, width=58, mode="RGB"):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save("a.png")
    return Image.open("a.png")


class CliTestCase(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        torch.manual_seed(0)
        np.save("image.npy", IMAGE)

    def diecast(self, *arguments, status=0):
        done = subprocess.run([os.environ["DIECAST"], *arguments], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def import_description(self, **answers):
        text = self.diecast("import", "weights.pt")
        keys = json.loads(re.sub(r"(?m)^//.*", "", text))
        known = {"heads": 2, "dim_head": 8, "image_size": 16, "name": "model"}
        Path("imported.json").write_text(json.dumps(keys | known | answers))
        return "imported.json"

    def expect_close(self, actual, expected, tolerance=1e-5):
        self.assertEqual(actual.shape, expected.shape)
        self.assertLess((torch.from_numpy(actual) - expected).norm() / expected.norm(), tolerance)

    def expect_outputs(self, expected, image, *arguments):
        np.save("given.npy", image)
        settings = {"outputs": list(expected), "image_size": image.shape[2:]}
        options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        self.diecast("run", *arguments, *options, "--input", "given.npy", "--output", "out.npz")
        for name, values in expected.items():
            self.expect_close(np.load("out.npz")[name], values)

    def expect(self, expected, *arguments, given="image.npy", tolerance=1e-5):
        self.diecast("run", *arguments, "--input", given, "--output", "out.npy")
        self.expect_close(np.load("out.npy"), expected, tolerance)

    def expect_rejection(self, cause, *arguments, given="image.npy"):
        self.assertRegex(self.diecast("run", *arguments, "--input", given, status=1), cause)
