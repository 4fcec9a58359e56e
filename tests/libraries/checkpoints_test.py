"""State dicts as people save them, with a description or a model directory."""

import json
import re
import sys
import types
import unittest
import zipfile
from pathlib import Path
from unittest import mock

import open_clip
import safetensors.torch
import torch
import torchvision
import transformers
from support import (
    IMAGE,
    CliTestCase,
    describe,
    make_timm_model,
    make_transformers_model,
    perturb_weights,
    save_checkpoint,
)
from torch import nn
from torch.distributed.tensor import DeviceMesh, DTensor, Shard
from torch.nn.utils import prune


def to_dinov2_keys(model):
    """The keys that the original DINOv2 code uses for a timm model, with one block per chunk."""
    state = {"mask_token": torch.zeros(1, 16)}
    for key, value in model.state_dict().items():
        key = re.sub(r"^blocks\.(\d+)", r"blocks.\1.\1", key)
        state[key.replace("reg_token", "register_tokens")] = value
    return state


def to_dinov3_keys(model):
    """The keys that Meta's DINOv3 code has for one of timm's models, with a masked key bias."""
    state = {"mask_token": torch.zeros(1, 16), "rope_embed.periods": model.rope.periods.bfloat16()}
    state |= {"local_cls_norm.weight": torch.ones(16), "local_cls_norm.bias": torch.ones(16)}
    renames = {"reg_token": "storage_tokens", "gamma_1": "ls1.gamma", "gamma_2": "ls2.gamma"}
    renames |= {"fc1_g": "w1", "fc1_x": "w2", "fc2": "w3"}
    for key, value in model.state_dict().items():
        if not key.endswith(("q_bias", "v_bias")):
            state[".".join(renames.get(part, part) for part in key.split("."))] = value
    for index, block in enumerate(model.blocks):
        bias = torch.cat([block.attn.q_bias, torch.randn(16), block.attn.v_bias])
        state[f"blocks.{index}.attn.qkv.bias"] = bias
        state[f"blocks.{index}.attn.qkv.bias_mask"] = torch.tensor([1.0, 0, 1]).repeat_interleave(16)
    return state


def save_as_torchscript(model, path):
    """The data.pkl of torch.jit.save, which PyTorch no longer has: a module's state is one flat dict."""
    script_class = type("Module", (), {"__module__": "__torch__"})

    def convert_module(module):
        converted = script_class()
        vars(converted).update(
            training=False, **{name: p.data for name, p in module.named_parameters(recurse=False)}
        )
        vars(converted).update({name: convert_module(child) for name, child in module.named_children()})
        return converted

    with mock.patch.dict(sys.modules, {"__torch__": types.SimpleNamespace(Module=script_class)}):
        torch.save(convert_module(model), path)


class Checkpoints(CliTestCase):
    def test_rms_norm_standalone_and_before_a_linear(self):
        model = perturb_weights(
            nn.Sequential(nn.RMSNorm(16, eps=1e-6), nn.Linear(16, 40), nn.RMSNorm(40, eps=0.1))
        )
        layers = [
            {"layer": "rms_norm", "weights": "0"},
            {"layer": "linear", "width": 40, "weights": "1"},
            {"layer": "rms_norm", "weights": "2", "epsilon": 0.1, "as": "y"},
        ]
        stack = {"inputs": [{"name": "x", "shape": IMAGE.shape}], "layers": layers, "outputs": ["y"]}
        Path("stack.json").write_text(json.dumps({"architecture": "stack"} | stack))
        for target in ("cpu", "cuda-sim"):
            with self.subTest(target):
                self.expect(model(IMAGE), "stack.json", *save_checkpoint(model), "--target", target)

    def test_names_that_transformers_has_in_memory(self):
        for name, config in (
            ("ViTForImageClassification", {}),
            ("DeiTForImageClassificationWithTeacher", {}),
            ("Dinov2WithRegistersForImageClassification", {"use_swiglu_ffn": True}),
        ):
            with self.subTest(name):
                model = make_transformers_model(name, **config)
                model.config.save_pretrained("model")
                self.expect(model(IMAGE).logits, "model", *save_checkpoint(model))

    def test_torchvision(self):
        model = perturb_weights(torchvision.models.VisionTransformer(16, 4, 2, 2, 16, 32, num_classes=5))
        self.expect(model(IMAGE), describe(num_classes=5), *save_checkpoint(model))
        released = {
            key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): value
            for key, value in model.state_dict().items()
        }
        weights = save_checkpoint(released)
        self.expect(model(IMAGE), self.import_description(pool="cls", epsilon=1e-6), *weights)
        model.heads = nn.Linear(16, 5)
        self.expect(model(IMAGE), describe(num_classes=5), *save_checkpoint(model))

    def test_open_clip(self):
        text = {"context_length": 4, "vocab_size": 9, "width": 16, "heads": 2, "layers": 2}
        vision = {
            "image_size": 16,
            "patch_size": 4,
            "width": 16,
            "head_width": 8,
            "layers": 2,
            "mlp_ratio": 2,
        }
        for after_pool in (False, True):
            options = {"pool_type": "avg", "final_ln_after_pool": after_pool, "ls_init_value": 0.1}
            model = perturb_weights(open_clip.CLIP(12, vision | options, text))
            weights = save_checkpoint({"state_dict": nn.DataParallel(model).state_dict()})
            final_norm = "after_pool" if after_pool else "before_pool"
            description = self.import_description(
                pool="mean_patches", activation="gelu", final_norm=final_norm
            )
            self.expect(model.encode_image(IMAGE), description, *weights)

    def test_dinov2_spaces_positions_with_its_offset(self):
        trained = make_timm_model(num_classes=0, init_values=0.1, img_size=28)
        grid = trained.pos_embed[:, 1:].unflatten(1, (7, 7)).permute(0, 3, 1, 2)
        grid = nn.functional.interpolate(grid, scale_factor=4.1 / 7, mode="bicubic").flatten(2).mT
        resized = make_timm_model(num_classes=0, init_values=0.1)
        resized.load_state_dict(
            trained.state_dict() | {"pos_embed": torch.cat([trained.pos_embed[:, :1], grid], 1)}
        )
        description = describe(layer_scale=True, trained_image_size=28, position_resize="bicubic")
        weights = save_checkpoint(to_dinov2_keys(trained))
        self.expect_rejection('"position_offset" varies', description, *weights)
        self.expect(resized(IMAGE), description, *weights, "--set", "position_offset=0.1")

    def test_dinov2_registers(self):
        model = make_timm_model(num_classes=0, init_values=0.1, reg_tokens=2)
        model.pos_embed[:, 1:3] = 0
        state = to_dinov2_keys(model) | {"pos_embed": model.pos_embed[:, [0, *range(3, 19)]]}
        self.expect_rejection(
            "not_registers", describe(layer_scale=True, registers=2), *save_checkpoint(state)
        )
        description = self.import_description(pool="cls", activation="gelu", epsilon=1e-6)
        self.expect(model(IMAGE), description, *save_checkpoint(state))

    def test_pruning_masks_and_compiled_blocks(self):
        model = make_timm_model()
        prune.l1_unstructured(model.head, "weight", 0.5)
        prune.l1_unstructured(model.blocks[0].attn.qkv, "weight", 0.5)
        expected = model(IMAGE)
        model.blocks[1] = torch.compile(model.blocks[1])
        self.expect(expected, describe(num_classes=5), *save_checkpoint(model))

    def test_weight_norm_in_both_key_styles(self):
        for weight_norm in (nn.utils.weight_norm, nn.utils.parametrizations.weight_norm):
            model = make_timm_model()
            for layer, dim in ((model.head, 0), (model.patch_embed.proj, 1), (model.blocks[0].mlp.fc1, None)):
                weight_norm(layer, dim=dim)
            self.expect(perturb_weights(model)(IMAGE), describe(num_classes=5), *save_checkpoint(model))

    def test_torchscript(self):
        model = make_timm_model()
        arguments = describe(num_classes=5), "--weights", "archive.pt"
        save_as_torchscript(model, "archive.pt")
        self.expect(model(IMAGE), *arguments)
        save_as_torchscript(nn.Identity(), "archive.pt")
        with zipfile.ZipFile("archive.pt", "a") as archive:
            archive.writestr("archive/constants/0", bytes(4))
        self.expect_rejection("frozen TorchScript archive", *arguments)

    def test_dinov3_uses_its_stored_periods_and_bias_mask(self):
        model = make_timm_model(
            "vit_small_plus_patch16_dinov3_qkvb", num_classes=0, num_heads=1, global_pool="token"
        )
        model.rope.periods = model.rope.periods.bfloat16().float()
        weights = save_checkpoint(to_dinov3_keys(model))
        rotary = {"layout": "halves", "coordinates": "centered", "base": 100}
        options = {"pool": "cls", "activation": "silu", "epsilon": 1e-5, "rotary": rotary}
        self.expect(
            model(IMAGE), self.import_description(heads=1, dim_head=16, **options), *weights, tolerance=2e-6
        )

    def test_one_ranks_state_dict_is_rejected(self):
        self.expect_rejection(
            "FSDP flat parameter", describe(), *save_checkpoint({"blocks._flat_param": torch.ones(9)})
        )
        self.expect_rejection("zero_to_fp32.py", describe(), *save_checkpoint({"head.weight": torch.ones(0)}))
        torch.distributed.init_process_group(
            "gloo", rank=0, world_size=1, store=torch.distributed.HashStore()
        )
        self.addCleanup(torch.distributed.destroy_process_group)
        sharded = DTensor.from_local(torch.ones(4), DeviceMesh("cpu", [0]), [Shard(0)])
        self.expect_rejection('"head.bias" is one rank', describe(), *save_checkpoint({"head.bias": sharded}))

    def test_a_pooler_that_a_classifier_may_read(self):
        wrapper = nn.ModuleDict({"vit": make_transformers_model("ViTModel"), "classifier": nn.Linear(16, 5)})
        wrapper.vit.config.architectures = ["ViTForImageClassification"]
        wrapper.vit.config.save_pretrained("model")
        features = wrapper.vit(IMAGE)
        self.expect_rejection(
            'both vit.pooler.dense.weight and a classifier.*"pooler_dim"', "model", *save_checkpoint(wrapper)
        )
        for width, read in ((16, features.pooler_output), (0, features.last_hidden_state[:, 0])):
            self.expect(
                wrapper.classifier(read), "model", *save_checkpoint(wrapper), "--set", f"pooler_dim={width}"
            )
        self.expect(features.pooler_output, "model", *save_checkpoint(wrapper), "--weights-prefix", "vit")
        safetensors.torch.save_model(wrapper, "model/model.safetensors")
        self.expect(transformers.ViTForImageClassification.from_pretrained("model")(IMAGE).logits, "model")

    def test_a_classifier_that_the_directory_does_not_have(self):
        make_transformers_model("ViTModel", num_labels=2).save_pretrained("model")
        tuned = make_transformers_model("ViTForImageClassification")
        self.expect_rejection("nothing says what classifier.weight reads", "model", *save_checkpoint(tuned))
        self.expect(tuned(IMAGE).logits, "model", *save_checkpoint(tuned), "--set", "pool=cls")

    def test_a_directory_as_weights_brings_its_config(self):
        make_transformers_model("ViTForImageClassification").save_pretrained("model")
        make_transformers_model(
            "ViTForImageClassification", id2label={0: "cat"}, num_labels=1
        ).save_pretrained("tuned")
        self.assertIn("%  cat", self.diecast("run", "model", "--weights", "tuned", "--input", "image.npy"))
        make_transformers_model("ViTForImageClassification", hidden_act="relu").save_pretrained("tuned")
        self.expect_rejection('gives activation as "relu"', "model", "--weights", "tuned")

    def test_a_distilled_embedding_is_not_the_class_token(self):
        model = make_timm_model("deit_tiny_distilled_patch16_224", num_classes=0)
        description = describe(distillation_token=True)
        self.expect_rejection("mean_cls_distillation", description, *save_checkpoint(model))
        self.expect(model(IMAGE), description, *save_checkpoint(model), "--set", "pool=mean_cls_distillation")

    def test_any_librarys_weights_fit_source_that_was_generated_without_them(self):
        options = {"image_size": [8, 16], "trained_image_size": 16, "position_resize": "bicubic_antialias"}
        description = describe(layer_scale=True, **options)
        self.diecast("compile", description, "-o", "source")
        for model in (
            make_timm_model(num_classes=0, init_values=0.1),
            make_transformers_model("Dinov2Model", mlp_ratio=2),
        ):
            self.diecast("pack", description, *save_checkpoint(model), "-o", "packed")
            fingerprint = safetensors.safe_open("packed", "np").metadata()["diecast_layout"]
            self.assertIn(fingerprint, Path("source/model.h").read_text())

    def test_import_lists_the_poolings_that_fit(self):
        for model, expected in (
            (make_timm_model(), 'pool: one of "cls", "mean", "mean_patches"\n'),
            (
                make_timm_model(num_classes=0),
                'pool: one of "cls", "mean", "mean_patches", "cls_and_mean_patches"\n',
            ),
            (make_transformers_model("Dinov2ForImageClassification"), '"pool": "cls_and_mean_patches"'),
        ):
            save_checkpoint(model)
            self.assertIn(expected, self.diecast("import", "weights.pt"))


if __name__ == "__main__":
    unittest.main()
