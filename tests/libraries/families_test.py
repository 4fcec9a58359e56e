"""The families with rotary or relative positions, other norms and other pools, against their libraries."""

import json
import unittest
from pathlib import Path

import safetensors
import timm
import torch
import transformers
import vit_pytorch
from support import (
    IMAGE,
    SIZES,
    CliTestCase,
    describe,
    image,
    make_timm_model,
    make_transformers_model,
    perturb_weights,
    save_checkpoint,
    update_json,
)
from timm.models import save_for_hf

NON_SQUARE = torch.randn(1, 3, 12, 28, generator=torch.Generator().manual_seed(1))


def features(result):
    return {"tokens": result.last_hidden_state, "embedding": result.pooler_output}


class Transformers(CliTestCase):
    def check(self, model, expected, image=IMAGE):
        """With the names on disk, and with those in memory."""
        model.save_pretrained("model")
        self.expect_outputs(expected, image, "model")
        self.expect_outputs(expected, image, "model", *save_checkpoint(model))

    def test_dinov3(self):
        biases = {"query_bias": False, "key_bias": True, "proj_bias": False, "mlp_bias": False}
        for config in ({}, {"use_gated_mlp": True, "hidden_act": "silu", "num_register_tokens": 3} | biases):
            model = make_transformers_model("DINOv3ViTModel", **config)
            self.check(model, features(model(NON_SQUARE)), NON_SQUARE)

    def test_dinov3_resizes_images_without_rounding(self):
        model = make_transformers_model("DINOv3ViTModel")
        model.save_pretrained("model")
        processor = transformers.DINOv3ViTImageProcessor(size={"height": 16, "width": 16})
        processor.save_pretrained("model")
        self.expect(model(**processor(image(), return_tensors="pt")).pooler_output, "model", given="a.png")

    def test_beit(self):
        tables = {"use_relative_position_bias": True, "use_shared_relative_position_bias": True}
        model = make_transformers_model("BeitModel", use_absolute_position_embeddings=True, **tables)
        self.check(model, features(model(NON_SQUARE)), NON_SQUARE)
        base = {"use_mean_pooling": False, "layer_scale_init_value": 0.0}
        model = make_transformers_model(
            "BeitForImageClassification", use_shared_relative_position_bias=True, **base
        )
        self.check(model, {"logits": model(IMAGE).logits})
        model = make_transformers_model(
            "BeitForMaskedImageModeling", use_relative_position_bias=True, use_mask_token=True
        )
        self.check(model, {"tokens": model.beit(IMAGE).last_hidden_state})
        update_json("model/config.json", image_size=[16, 8])
        self.expect_rejection("image_size: .* not square", "model")

    def test_aimv2(self):
        model = make_transformers_model("Aimv2VisionModel", is_native=True, qkv_bias=True, mlp_bias=True)
        self.check(model, features(model(NON_SQUARE)), NON_SQUARE)
        text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        config = transformers.Aimv2Config(vision_config=SIZES | {"intermediate_size": 24}, text_config=text)
        model = perturb_weights(transformers.Aimv2Model(config))
        self.check(model, {"embedding": model.visual_projection(model.vision_model(IMAGE).pooler_output)})

    def test_classifiers(self):
        for name in ("IJepa", "ViTMSN"):
            model = make_transformers_model(f"{name}ForImageClassification")
            self.check(model, {"logits": model(IMAGE).logits})
        for name in ("CLIP", "Siglip"):
            model_class = getattr(transformers, f"{name}ForImageClassification")
            model = perturb_weights(model_class(model_class.config_class(vision_config=SIZES, num_labels=5)))
            self.check(model, {"logits": model(IMAGE).logits})
            update_json("model/config.json", architectures=["Mine"])
            self.expect_rejection("nothing says what it reads", "model")

    def test_mae_sees_every_patch(self):
        model = make_transformers_model("ViTMAEForPreTraining", mask_ratio=0.0, decoder_num_hidden_layers=1)
        in_order = torch.arange(16.0)[None]
        self.check(model, {"tokens": model.vit(IMAGE, noise=in_order).last_hidden_state})

    def test_timm_wrapper(self):
        arguments = {"img_size": 16, "patch_size": 4, "embed_dim": 16, "depth": 1, "num_heads": 2}
        config = transformers.TimmWrapperConfig(architecture="eva02_tiny_patch14_224", model_args=arguments)
        model = perturb_weights(transformers.TimmWrapperModel(config))
        self.check(model, features(model(IMAGE)))


class Timm(CliTestCase):
    def test_arguments(self):
        rotary = {"rope_rotate_half": True, "rope_grid_indexing": "xy", "rope_grid_offset": 0.5}
        for name, arguments in (
            (
                "vit_tiny_patch16_224",
                {"norm_layer": "rmsnorm", "qk_norm": True, "global_pool": "map", "reg_tokens": 2},
            ),
            ("vit_base_patch16_rpn_224", {"pos_embed": "none", "proj_bias": False, "scale_mlp_norm": True}),
            (
                "eva02_base_patch16_clip_224",
                {"qk_norm": True, "use_fc_norm": True, "use_post_transformer_norm": True},
            ),
            ("eva02_tiny_patch14_224", rotary | {"ref_feat_shape": (5, 9), "init_values": 0.0}),
            (
                "beit_base_patch16_224",
                {"use_shared_rel_pos_bias": True, "swiglu_mlp": True, "global_pool": "token"},
            ),
        ):
            with self.subTest(name):
                model = make_timm_model(name, img_size=(12, 28), **arguments)
                save_for_hf(model, "model", safe_serialization=True)
                self.expect_outputs(
                    {"logits": model(NON_SQUARE), "tokens": model.forward_features(NON_SQUARE)},
                    NON_SQUARE,
                    "model",
                )

    def test_rejects_by_name(self):
        save_for_hf(make_timm_model("eva02_tiny_patch14_224"), "model", safe_serialization=True)
        arguments = json.loads(Path("model/config.json").read_text())["model_args"]
        for key, value in (
            ("rope_type", "mixed"),
            ("num_kv_heads", 1),
            ("global_pool", "max"),
            ("novelty", False),
        ):
            update_json("model/config.json", model_args=arguments | {key: value})
            self.expect_rejection(
                rf"config.json:\d+:\d+: model_args.{key}: Diecast does not (compute|support .{value}.)",
                "model",
            )
        for name in ("vit_small_r26_s32_224", "vit_relpos_base_patch16_224", "naflexvit_base_patch16_gap"):
            self.assertTrue(timm.is_model(name))
            update_json("model/config.json", architecture=name)
            self.expect_rejection(f'does not compute "{name}"', "model")


class BareCheckpoints(CliTestCase):
    def test_rotary_positions_are_never_guessed(self):
        model = make_timm_model("eva02_base_patch14_224")
        weights = save_checkpoint(model)
        answers = {"pool": "mean_patches", "activation": "silu", "epsilon": 1e-6, "post_norm": False}
        self.assertIn("//   rotary: ", self.diecast("import", "weights.pt"))
        description = self.import_description(
            rotary={"layout": "interleaved", "reference_grid": 16}, **answers
        )
        self.expect(model(IMAGE), description, *weights)
        keys = json.loads(Path(description).read_text())
        del keys["rotary"]
        Path(description).write_text(json.dumps(keys))
        self.expect_rejection('"rotary" varies', description, *weights)

    def test_simple_vit(self):
        sizes = {"patch_size": 4, "num_classes": 5, "dim": 16, "depth": 2, "heads": 2, "dim_head": 8}
        model = perturb_weights(vit_pytorch.SimpleViT(image_size=(12, 28), mlp_dim=32, **sizes))
        weights = save_checkpoint(model)
        self.expect_outputs(
            {"logits": model(NON_SQUARE)}, NON_SQUARE, self.import_description(patch_size=4), *weights
        )
        self.expect_rejection('"pool": "mean", "positions": "simple_vit_sincos"', describe(), *weights)

    def test_weights_fit_source_that_was_generated_without_them(self):
        for model in (make_timm_model("eva02_base_patch14_224"), make_timm_model("beit_base_patch16_224")):
            save_for_hf(model, "model", safe_serialization=True)
            Path("model.json").write_text(self.diecast("import", "model"))
            self.diecast("compile", "model.json", "-o", "source")
            self.diecast("pack", "model.json", *save_checkpoint(model), "-o", "packed")
            fingerprint = safetensors.safe_open("packed", "np").metadata()["diecast_layout"]
            self.assertIn(fingerprint, Path("source/model.h").read_text())


if __name__ == "__main__":
    unittest.main()
