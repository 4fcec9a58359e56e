"""diecast.torch.replace on each library's models, and image inputs in Python."""

import unittest

import accelerate
import numpy as np
import peft
import timm
import torch
import torchvision
import transformers
from PIL import Image
from replace_support import ReplaceTest, get_statuses
from support import (
    IMAGE,
    SIZES,
    TIMM_SIZES,
    CliTestCase,
    image,
    make_timm_model,
    make_transformers_model,
    perturb_weights,
)
from torch import nn

import diecast
from diecast.torch import replace


def create_mlp_head():
    return nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3)).eval()


class Transformers(ReplaceTest):
    def test_base_models(self):
        for name in ("ViTModel", "CLIPVisionModelWithProjection"):
            model = make_transformers_model(name)
            self.assert_same(replace(model)(pixel_values=IMAGE), model(pixel_values=IMAGE))

    def test_another_image_size_and_a_larger_batch(self):
        model = make_transformers_model("ViTForImageClassification")
        replaced, images = replace(model), torch.randn(3, 3, 24, 20)
        self.assert_same(replaced(IMAGE, return_dict=False), model(IMAGE, return_dict=False))
        arguments = {"pixel_values": images, "interpolate_pos_encoding": True}
        self.assert_same(replaced(**arguments), model(**arguments))
        with self.assertRaisesRegex(ValueError, "doesn't match"):
            replaced(images)

    def test_labels_leave_the_backbone_compiled(self):
        model = make_transformers_model("ViTForImageClassification")
        replaced, arguments = replace(model), {"pixel_values": IMAGE, "labels": torch.tensor([1])}
        with self.assert_one_fallback('"labels"'):
            self.assert_same(replaced(**arguments), model(**arguments))
        self.assertEqual(get_statuses(replaced), {"forward": "fallback", "vit.forward": "compiled"})

    def test_config_flags_after_the_first_call(self):
        model = make_transformers_model("ViTForImageClassification")
        replaced = replace(model)
        replaced(IMAGE)
        model.config.output_hidden_states = replaced.config.output_hidden_states = True
        with self.assert_one_fallback("output_hidden_states"):
            self.assert_same(replaced(IMAGE), model(IMAGE))
        # transformers has now installed its hooks, which must not prevent compilation.
        model.config.output_hidden_states = replaced.config.output_hidden_states = False
        self.assert_same(replaced(IMAGE), model(IMAGE))
        replaced.config.return_dict = False
        self.assert_same(replaced.vit(IMAGE), model.vit(IMAGE).to_tuple())

    def test_replaced_classifier(self):
        model = make_transformers_model("ViTForImageClassification")
        for head in (nn.Identity().eval(), create_mlp_head()):
            model.classifier = head
            replaced = replace(model)
            self.assert_same(replaced(IMAGE), model(IMAGE))
            self.assertEqual(get_statuses(replaced), {"vit.forward": "compiled"})

    def test_distilled_deit_returns_each_head(self):
        model = make_transformers_model("DeiTForImageClassificationWithTeacher")
        self.assert_same(replace(model)(IMAGE), model(IMAGE))

    def test_pipeline(self):
        model, processor = (
            make_transformers_model("ViTForImageClassification"),
            transformers.ViTImageProcessor(size=16),
        )
        actual, expected = (
            transformers.pipeline("image-classification", model=each, image_processor=processor)(image())
            for each in (replace(model), model)
        )
        self.assertEqual([each["label"] for each in actual], [each["label"] for each in expected])
        self.assertAlmostEqual(actual[0]["score"], expected[0]["score"], 5)

    def test_save_pretrained(self):
        model = make_transformers_model("ViTForImageClassification")
        replace(model).save_pretrained("saved")
        self.assert_same(type(model).from_pretrained("saved").state_dict(), model.state_dict())

    def test_two_towers(self):
        text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        config = transformers.SiglipConfig(vision_config=SIZES | {"intermediate_size": 32}, text_config=text)
        model = perturb_weights(transformers.SiglipModel(config))
        replaced = replace(model)
        self.assert_same(replaced.get_image_features(IMAGE), model.get_image_features(IMAGE))
        self.assertEqual(get_statuses(replaced), {"vision_model.forward": "compiled"})

    def test_accelerate_wraps_and_unwraps_forward(self):
        model = make_transformers_model("ViTForImageClassification")
        accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
        prepared = accelerator.prepare(replace(model))
        torch.testing.assert_close(prepared(IMAGE).logits, model(IMAGE).logits.bfloat16().float())
        self.assertEqual(get_statuses(prepared)["forward"], "compiled")
        self.assert_same(accelerator.unwrap_model(prepared, keep_fp32_wrapper=False)(IMAGE), model(IMAGE))

    def test_peft_adapters_are_enabled_disabled_and_merged(self):
        config = peft.LoraConfig(
            target_modules=["q_proj", "fc2", "projection"],
            modules_to_save=["classifier"],
            init_lora_weights=False,
        )
        model = perturb_weights(
            peft.get_peft_model(make_transformers_model("ViTForImageClassification"), config)
        )
        replaced = replace(model)
        self.assert_same(replaced(IMAGE), model(IMAGE))
        with replaced.disable_adapter(), model.disable_adapter():
            self.assert_same(replaced(IMAGE), model(IMAGE))
        for each in (replaced, model):
            each.merge_adapter()
        self.assert_same(replaced(IMAGE), model(IMAGE))
        self.assert_same(replaced.merge_and_unload()(IMAGE), model(IMAGE))


class Timm(ReplaceTest):
    def test_forward_and_forward_features(self):
        for model in (make_timm_model(), make_timm_model("eva02_tiny_patch14_224", num_classes=0)):
            replaced = replace(model)
            self.assert_same(replaced(IMAGE), model(IMAGE))
            self.assert_same(replaced.forward_features(IMAGE), model.forward_features(IMAGE))

    def test_constructor_arguments_without_a_pretrained_config(self):
        model = timm.models.VisionTransformer(
            **TIMM_SIZES,
            act_layer="quick_gelu",
            norm_layer="rmsnorm",
            qkv_bias=False,
            qk_norm=True,
            class_token=False,
            reg_tokens=2,
            init_values=0.5,
            pre_norm=True,
            global_pool="map",
            dynamic_img_size=True,
        )
        images = torch.randn(1, 3, 12, 24)
        self.assert_same(replace(perturb_weights(model))(images), model(images))

    def test_an_unsupported_head_or_pool_runs_in_pytorch(self):
        with_mlp_head = make_timm_model()
        with_mlp_head.head = create_mlp_head()
        for model in (with_mlp_head, make_timm_model(global_pool="max", fc_norm=False)):
            replaced = replace(model)
            self.assert_same(replaced(IMAGE), model(IMAGE))
            self.assertEqual(get_statuses(replaced), {"forward_features": "compiled"})

    def test_validation_uses_f32_at_every_precision(self):
        model = make_timm_model()
        actual, expected = replace(model, precision="int16")(IMAGE), model(IMAGE)
        self.assertLess((actual - expected).norm() / expected.norm(), 3e-3)
        model.blocks[1].mlp.act = nn.GELU("tanh").eval()
        with self.assertRaisesRegex(diecast.Error, "relative error of .* expected at most 1.0e-05"):
            replace(model, precision="int16")(IMAGE)

    def test_rejections_name_no_temporary_file_or_option(self):
        with self.assertRaisesRegex(diecast.Error, "cannot replace a ResNet"):
            replace(timm.create_model("test_resnet"))
        with self.assertRaisesRegex(diecast.Error, "activation is Mish; expected one of"):
            replace(make_timm_model(act_layer="mish"))
        with self.assertRaisesRegex(diecast.Error, "precision must be one of .*; got 'int4'"):
            replace(make_timm_model(), precision="int4")
        model = make_timm_model()
        model.extra = nn.Linear(2, 2).eval()
        model.blocks[0].extra = nn.Linear(2, 2).eval()
        with self.assertRaisesRegex(diecast.Error, "extra") as context:
            replace(model)(IMAGE)
        self.assertNotRegex(str(context.exception), r"--\w|\.npz|\.json|/tmp")


class Torchvision(ReplaceTest):
    def test_any_head(self):
        model = perturb_weights(torchvision.models.VisionTransformer(16, 4, 2, 2, 16, 32, num_classes=5))
        for head in (model.heads, nn.Identity(), create_mlp_head()):
            model.heads = head
            self.assert_same(replace(model)(IMAGE), model(IMAGE))

    def test_rejects_a_subclass_that_skips_its_head(self):
        class Features(torchvision.models.VisionTransformer):
            def forward(self, x):
                return self.encoder(torch.cat([self.class_token, self._process_input(x)], 1))[:, 0]

        with self.assertRaisesRegex(diecast.Error, "relative error"):
            replace(perturb_weights(Features(16, 4, 2, 2, 16, 32)))(IMAGE)


class ImageInputs(CliTestCase):
    def setUp(self):
        super().setUp()
        make_transformers_model(
            "ViTForImageClassification", id2label={0: 'a "cat"', 1: "é\\"}, num_labels=2
        ).save_pretrained("vit")
        transformers.ViTImageProcessor(size=16).save_pretrained("vit")

    def test_results_equal_the_command_line(self):
        upside_down = Image.Exif()
        upside_down[0x0112] = 3
        image().save("b.jpg", exif=upside_down)
        self.diecast("run", "vit", "--input", "a.png", "b.jpg", "a.png", "--output", "out.npy")
        model = diecast.compile("vit", settings={"batch": 2})
        self.assertEqual(model.labels, ['a "cat"', "é\\"])
        np.testing.assert_array_equal(model(["a.png", Image.open("b.jpg"), image()]), np.load("out.npy"))
        np.testing.assert_array_equal(model("b.jpg"), np.load("out.npy")[1:2])
        with self.assertRaisesRegex(diecast.Error, "^image.npy: "):
            model(["a.png", "image.npy"])


if __name__ == "__main__":
    unittest.main()
