"""diecast.torch.replace against the PyTorch models of bench/, and the Python examples."""

import os
import pickle
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import torch
import vit_pytorch
from torch.nn.utils import prune

import diecast.torch
from axial import TemplateEmbedding
from prepare import seeded_model
from trunk import Block, Distances, PairToPair

EXAMPLES = Path(__file__).parents[2] / "examples"
TEMPLATES = {
    "architecture": "template_embedding",
    "templates": 3,
    "residues": 7,
    "d_templ": 16,
    "performer_opts": {},
}
AXIAL = {"architecture": "axial_encoder", "rows": 3, "columns": 5, "d_model": 16, "d_ff": 24, "heads": 2}
VIT = {"architecture": "vit", "image_size": [8, 12], "patch_size": 4, "num_classes": 5, "dim": 24, "depth": 2}
BLOCK = {
    "architecture": "rosettafold_block",
    "sequences": 3,
    "residues": 7,
    "d_msa": 8,
    "d_pair": 12,
    "r_ff": 2,
}
BLOCK |= {"n_head_msa": 2, "n_head_pair": 3, "n_resblock": 2, "performer_L_opts": {"nb_features": 9}}
RAY_ON_LOOPBACK = {
    "RAY_ADDRESS": "local",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class BatchedTemplateEmbedding(TemplateEmbedding):
    def forward(self, t1d, t2d, idx):
        samples = zip(t1d.split(1), t2d.split(1), idx.split(1), strict=True)
        return torch.cat([TemplateEmbedding.forward(self, *sample) for sample in samples])


class TanhLinear(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh()


class BlockWithGraphLayer(Block):
    def __init__(self) -> None:
        super().__init__(BLOCK)
        self.str2str = torch.nn.Linear(BLOCK["d_msa"], 3)

    def forward(self, msa, pair, scale):
        msa, pair = super().forward(msa, pair)
        return scale * self.str2str(msa), pair


class ThreeTrack(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        parts = {"initial": PairToPair(BLOCK), "iter_block_1": Block(BLOCK), "final": BlockWithGraphLayer()}
        self.feat_extractor = torch.nn.ModuleDict(parts)
        self.c6d_predictor = Distances(BLOCK)

    def forward(self, msa, pair):
        trunk = self.feat_extractor
        xyz, pair = trunk.final(*trunk.iter_block_1(msa, trunk.initial(pair)), scale=2)
        return xyz, *self.c6d_predictor(pair)


class BlockWithResidual(Block):
    def forward(self, msa, pair):
        new_msa, attention = self.msa2msa(msa)
        pair = self.pair2pair(self.msa2pair(new_msa + msa, pair, attention))
        return self.pair2msa(pair, new_msa), pair


def get_statuses(module):
    return {entry.name: entry.status for entry in diecast.torch.get_report(module)}


class DropIns(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", diecast.torch.FallbackWarning)
        torch.manual_seed(0)

    def assert_close(self, actual, expected):
        torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)

    def check_description(self, description):
        module = seeded_model(description)
        inputs = module.random_inputs().values()
        replaced = diecast.torch.replace(module)
        self.assert_close(replaced(*inputs), module(*inputs))
        torch.testing.assert_close(pickle.loads(pickle.dumps(replaced))(*inputs), replaced(*inputs))

    def test_vit(self):
        self.check_description(VIT | {"heads": 2, "dim_head": 8, "mlp_dim": 32, "batch": 3})

    def test_vit_pytorch_with_any_head_and_pruned_weights(self):
        sizes = {key: value for key, value in VIT.items() if key != "architecture"} | {"image_size": (8, 12)}
        module = vit_pytorch.ViT(**sizes, heads=2, dim_head=8, mlp_dim=32, pool="mean", dropout=0.5).eval()
        images = torch.randn(2, 3, 8, 12)
        self.assert_close(diecast.torch.replace(module)(img=images), module(images))
        module.mlp_head = torch.nn.Sequential(module.mlp_head, torch.nn.Tanh())
        prune.l1_unstructured(module.transformer.layers[0][0].to_qkv, "weight", 0.5)
        self.assert_close(diecast.torch.replace(module)(images), module(images))

    def test_rejects_a_module_with_the_same_attributes_and_another_result(self):
        module = seeded_model(AXIAL)
        module.layers[0].ff["linear1"].__class__ = TanhLinear
        replaced = diecast.torch.replace(module)
        for _ in range(2):
            with self.assertRaisesRegex(
                diecast.Error, "cannot compile AxialEncoder.forward: .*relative error"
            ):
                replaced(module.random_inputs()["x"])

    def test_axial_encoder(self):
        self.check_description(AXIAL | {"use_soft_row": True, "n_layer": 2})

    def test_template_embedding(self):
        self.check_description(TEMPLATES)

    def test_a_batch_of_templates_runs_in_pytorch(self):
        module = BatchedTemplateEmbedding(TEMPLATES).eval()
        batch = [torch.cat([x, x]) for x in module.random_inputs().values()]
        with self.assertWarnsRegex(diecast.torch.FallbackWarning, "several samples"):
            self.assert_close(diecast.torch.replace(module)(*batch), module(*batch))

    def test_a_fractional_index_runs_in_pytorch(self):
        module = seeded_model(TEMPLATES)
        t1d, t2d, idx = module.random_inputs().values()
        replaced = diecast.torch.replace(module)
        torch.testing.assert_close(replaced(t1d, t2d, idx.float()), replaced(t1d, t2d, idx), atol=0, rtol=0)
        with self.assertWarnsRegex(diecast.torch.FallbackWarning, '"idx" contains 0.5; expected integers'):
            self.assert_close(replaced(t1d, t2d, idx + 0.5), module(t1d, t2d, idx + 0.5))

    def test_saves_and_loads_its_state_dict(self):
        module = seeded_model(TEMPLATES)
        inputs = module.random_inputs().values()
        network = torch.nn.ModuleDict({"part": diecast.torch.replace(module)})
        expected = torch.nn.ModuleDict({"part": module}).state_dict()
        torch.testing.assert_close(network.state_dict(), expected, atol=0, rtol=0)
        before = network["part"](*inputs)

        for each in (module, network["part"]):
            each.proj.weight.data.mul_(2)
        self.assert_close(network["part"](*inputs), module(*inputs))
        module.proj.weight.div_(2)
        network.load_state_dict(expected)
        torch.testing.assert_close(network["part"](*inputs), before, atol=0, rtol=0)

    def test_rejects_a_module_with_nothing_to_compile(self):
        with self.assertRaisesRegex(diecast.Error, "cannot replace a Linear: no submodule is supported"):
            diecast.torch.replace(torch.nn.Linear(2, 2))

    def test_recompiles_when_a_dimension_exceeds_its_bound(self):
        original = seeded_model(TEMPLATES)
        replaced = diecast.torch.replace(original)
        for residues in (7, 5, 11):
            inputs = seeded_model(TEMPLATES | {"residues": residues}).random_inputs().values()
            self.assert_close(replaced(*inputs), original(*inputs))

    def test_a_block_with_another_data_flow_runs_in_pytorch(self):
        block = BlockWithResidual(BLOCK).eval().requires_grad_(False)
        inputs = block.random_inputs().values()
        replaced = diecast.torch.replace(block)
        with self.assertWarnsRegex(diecast.torch.FallbackWarning, "does not chain msa2msa"):
            self.assert_close(replaced(*inputs), block(*inputs))
        self.assertEqual(
            get_statuses(replaced), {"forward": "fallback", "pair2pair.encoder.forward": "compiled"}
        )

    def test_rosettafold_example(self):
        sys.path.append(str(EXAMPLES))
        from rosettafold import speed_up

        network = ThreeTrack().eval().requires_grad_(False)
        msa, pair = Block(BLOCK).random_inputs().values()
        replaced = speed_up(network)
        torch.testing.assert_close(replaced.state_dict(), network.state_dict(), atol=0, rtol=0)
        torch.testing.assert_close(replaced(msa, pair), network(msa, pair), atol=1e-4, rtol=0)
        self.assertEqual(
            [name for name, status in get_statuses(replaced).items() if status == "compiled"],
            [
                "feat_extractor.initial.encoder.forward",
                "feat_extractor.iter_block_1.forward",
                "feat_extractor.final.forward",
                "c6d_predictor.forward",
            ],
        )

        # The graph layer is outside the compiled code, so its hook causes no fallback.
        hook_calls = []
        replaced.feat_extractor.final.str2str.register_forward_hook(lambda *_: hook_calls.append(None))
        replaced.load_state_dict(ThreeTrack().state_dict())
        network.load_state_dict(replaced.state_dict())
        torch.testing.assert_close(replaced(msa, pair), network(msa, pair), atol=1e-4, rtol=0)
        self.assertEqual(len(hook_calls), 1)

        # Each step is still callable by itself.
        self.assert_close(
            replaced.feat_extractor.final.msa2msa(msa), network.feat_extractor.final.msa2msa(msa)
        )


class Ray(unittest.TestCase):
    def test_example(self) -> None:
        model = Path(__file__).parent / "host" / "vit.json"
        images = np.random.default_rng(0).standard_normal((3, 3, 16, 16), np.float32)
        with tempfile.TemporaryDirectory() as directory:
            np.save(f"{directory}/images.npy", images)
            command = [sys.executable, str(EXAMPLES / "ray_data.py"), str(model), f"{directory}/images.npy"]
            # Without a cluster's description in its home, Ray asks cloud metadata servers where it runs.
            Path(directory, "ray_bootstrap_config.yaml").write_text("{}")
            environment = os.environ | RAY_ON_LOOPBACK | {"HOME": directory}
            stdout = subprocess.check_output(
                [*command, "--seed", "1", "--batch", "3"], text=True, env=environment
            )
        classes = diecast.compile(model, seed=1)(images).argmax(1)
        for label, count in zip(*np.unique(classes, return_counts=True), strict=True):
            self.assertIn(f"class {label}: {count} images", stdout)


if __name__ == "__main__":
    unittest.main()
