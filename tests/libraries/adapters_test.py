"""LoRA adapters, against PEFT."""

import unittest

import peft
import torch
import transformers
from support import (
    IMAGE,
    SIZES,
    TIMM_SIZES,
    CliTestCase,
    make_timm_model,
    make_transformers_model,
    perturb_weights,
    update_json,
)
from timm.models import save_for_hf


def apply_adapter(model, directory="adapter", **options):
    model = peft.get_peft_model(model, peft.LoraConfig(**{"r": 3, "lora_alpha": 5} | options))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.eval().save_pretrained(directory)
    return model


class Adapters(CliTestCase):
    def base(self, name="ViTForImageClassification", **config):
        model = make_transformers_model(name, **config)
        model.save_pretrained("model")
        return model

    def test_options(self):
        for options in (
            {"target_modules": "all-linear", "use_rslora": True},
            {"target_modules": ["q_proj", "fc2", "projection"], "use_dora": True},
            {"target_modules": ["k_proj", "o_proj"], "bias": "all", "lora_bias": True},
            {
                "target_modules": ["v_proj", "fc1"],
                "rank_pattern": {"fc1": 2},
                "alpha_pattern": {"v_proj": 16, r"1\.attention.v_proj": 2, ".*": 7},
                "modules_to_save": ["classifier", "layernorm_after"],
                "bias": "all",
            },
        ):
            with self.subTest(options):
                expected = apply_adapter(self.base(), **options)(IMAGE).logits
                self.expect(expected, "model", "--weights", "adapter")

    def test_in_the_directory_or_by_its_file(self):
        model = self.base()
        base = model(IMAGE).logits
        expected = apply_adapter(model, "model", target_modules=["v_proj"])(IMAGE).logits
        self.expect(expected, "model")
        self.expect(expected, "model", "--weights", "model/adapter_model.safetensors")
        self.expect(base, "model", "--weights", "model/model.safetensors")

    def test_a_new_head_on_a_bare_backbone(self):
        self.base("ViTModel", num_labels=2)
        model = transformers.ViTForImageClassification.from_pretrained("model", num_labels=5)
        expected = apply_adapter(model, target_modules=["q_proj"], modules_to_save=["classifier"])(
            IMAGE
        ).logits
        self.expect(expected, "model", "--weights", "adapter")

    def test_halves_of_a_gated_mlp(self):
        model = apply_adapter(
            self.base("Dinov2Model", use_swiglu_ffn=True), target_modules="all-linear", bias="all"
        )
        self.expect(model(IMAGE).pooler_output, "model", "--weights", "adapter")

    def test_timm(self):
        model = make_timm_model()
        save_for_hf(model, "model", safe_serialization=True)
        self.expect(
            apply_adapter(model, "model", target_modules=["qkv"], modules_to_save=["head"])(IMAGE), "model"
        )

    def test_every_transformers_family(self):
        tables = {"use_relative_position_bias": True, "use_shared_relative_position_bias": True}
        for name, config in (
            ("DINOv3ViTModel", {}),
            ("BeitForImageClassification", tables),
            ("IJepaForImageClassification", {}),
            ("ViTMSNForImageClassification", {}),
            ("DeiTForImageClassificationWithTeacher", {}),
            ("Dinov2WithRegistersForImageClassification", {}),
            ("Aimv2VisionModel", {}),
        ):
            with self.subTest(name):
                result = apply_adapter(self.base(name, **config), target_modules="all-linear", bias="all")(
                    IMAGE
                )
                expected = result.logits if "logits" in result else result.pooler_output
                self.expect(expected, "model", "--weights", "adapter")

    def test_mae_with_its_decoder(self):
        decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_intermediate_size": 8}
        model = self.base("ViTMAEForPreTraining", mask_ratio=0.0, **decoder)
        apply_adapter(model, target_modules="all-linear")
        self.expect(model.vit(IMAGE).last_hidden_state[:, 0], "model", "--weights", "adapter")

    def test_embedding_and_multihead_attention(self):
        targets = ["position_embedding", "head.attention"]
        model = apply_adapter(
            self.base("SiglipVisionModel"), target_modules=targets, alpha_pattern={"attention": 9}
        )
        self.expect(model(IMAGE).pooler_output, "model", "--weights", "adapter")

    def test_timm_wrapper_with_a_new_head(self):
        save_for_hf(make_timm_model(num_classes=0), "model", model_args=TIMM_SIZES, safe_serialization=True)
        model = transformers.TimmWrapperForImageClassification.from_pretrained("model", num_labels=5)
        expected = apply_adapter(model, target_modules=["qkv"], modules_to_save=["head"])(IMAGE).logits
        self.expect(expected, "model", "--weights", "adapter", "--set", "num_classes=5")

    def test_tells_the_towers_apart(self):
        towers = {
            "vision_config": SIZES | {"intermediate_size": 32},
            "text_config": SIZES | {"intermediate_size": 32},
        }
        model = perturb_weights(transformers.CLIPModel(transformers.CLIPConfig(**towers)))
        model.save_pretrained("model")
        apply_adapter(transformers.CLIPTextModel.from_pretrained("model"), target_modules=["v_proj"])
        self.expect_rejection("may belong to the text tower", "model", "--weights", "adapter")
        apply_adapter(model, target_modules=["v_proj"])
        self.expect(
            model.visual_projection(model.vision_model(IMAGE).pooler_output), "model", "--weights", "adapter"
        )

    def test_rejects_what_it_cannot_merge(self):
        model = apply_adapter(self.base(), target_modules=["q_proj"])
        torch.save(model.state_dict(), "unmerged.pt")
        self.expect_rejection(
            "LoRA factors need their adapter_config.json", "model", "--weights", "unmerged.pt"
        )
        self.base(num_hidden_layers=1)
        self.expect_rejection(
            "layers.1.attention.q_proj.weight is not in the base", "model", "--weights", "adapter"
        )
        update_json("adapter/adapter_config.json", init_lora_weights="pissa")
        self.expect_rejection("init_lora_weights: Diecast does not compute", "model", "--weights", "adapter")
        update_json("adapter/adapter_config.json", peft_type="IA3")
        self.expect_rejection("peft_type: Diecast merges only LoRA", "model", "--weights", "adapter")


if __name__ == "__main__":
    unittest.main()
