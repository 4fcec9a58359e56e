"""Every name in timm's lists of vision transformers is rejected, or computed as timm computes it."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

import timm
import torch
from support import CliTestCase, perturb_weights
from timm.models import save_for_hf

COUNTED = ["vit_*", "deit*", "eva*", "beit*"]
TARGETS = [("cpu", precision) for precision in ("f32", "int16", "bf16", "int8")]
TARGETS += [("cuda", precision) for precision in ("f32", "f16", "bf16")]
SMALL = {
    "img_size": (12, 20),
    "patch_size": 4,
    "embed_dim": 32,
    "depth": 2,
    "num_heads": 2,
    "num_classes": 5,
}


def import_description(name):
    """The description from the config of the name's first release; None if it is rejected."""
    settings = timm.get_pretrained_cfg(name).to_dict()
    Path("config").mkdir(exist_ok=True)
    Path("config/config.json").write_text(json.dumps({"architecture": name, "pretrained_cfg": settings}))
    done = subprocess.run([os.environ["DIECAST"], "import", "config"], capture_output=True, text=True)
    assert done.returncode == 0 or f'does not compute "{name}"' in done.stderr, done.stderr
    return json.loads(re.sub(r"(?m)^//.*", "", done.stdout)) if done.returncode == 0 else None


def import_supported_names():
    names = timm.list_models([*COUNTED, "aimv2*", "flexivit*"])
    return {name: description for name in names if (description := import_description(name))}


class Sources(CliTestCase):
    def test_every_name_generates_source_at_its_real_size(self):
        names = {
            json.dumps(keys | {"name": "model"}): name for name, keys in import_supported_names().items()
        }
        self.assertGreater(len(names), 100)
        for text, name in names.items():
            Path("model.json").write_text(text)
            for target, precision in TARGETS:
                with self.subTest(name, target=target, precision=precision):
                    self.diecast(
                        "compile", "model.json", "--target", target, "--precision", precision, "-o", target
                    )


class Names(CliTestCase):
    def test_70_percent_of_pretrained_names_are_supported(self):
        names = {name.split(".")[0] for name in timm.list_models(COUNTED, pretrained=True)}
        supported = names & set(import_supported_names())
        print(f"{len(supported)} of {len(names)} are supported. Rejected:", *sorted(names - supported))
        self.assertGreaterEqual(len(supported), 0.7 * len(names))

    def test_real_sizes(self):
        for name, description in import_supported_names().items():
            with self.subTest(name):
                model = timm.create_model(name, device="meta")
                block = model.blocks[0]
                expected = {
                    "trained_image_size": list(model.patch_embed.img_size),
                    "patch_size": list(model.patch_embed.patch_size),
                    "dim": model.embed_dim,
                    "depth": len(model.blocks),
                    "heads": block.attn.num_heads,
                    "mlp_dim": block.mlp.fc2.in_features,
                }
                self.assertEqual({key: description[key] for key in expected}, expected)

    def test_small_models(self):
        image = torch.randn(1, 3, *SMALL["img_size"])
        for name in import_supported_names():
            with self.subTest(name):
                model = perturb_weights(timm.create_model(name, **SMALL))
                save_for_hf(model, "model", safe_serialization=True)
                self.expect_outputs(
                    {"logits": model(image), "tokens": model.forward_features(image)}, image, "model"
                )


if __name__ == "__main__":
    unittest.main()
