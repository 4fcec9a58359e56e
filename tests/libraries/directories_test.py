"""Model directories and images, against the libraries' loaders and processors."""

import json
import os
import unittest
from pathlib import Path

import numpy as np
import timm
import transformers
from support import (
    IMAGE,
    SIZES,
    CliTestCase,
    image,
    make_timm_model,
    make_transformers_model,
    perturb_weights,
    update_json,
)
from timm.models import save_for_hf


class Transformers(CliTestCase):
    def preprocess_image(self, image, **processor):
        Path("model/preprocessor_config.json").write_text(json.dumps(processor))
        return transformers.AutoImageProcessor.from_pretrained("model", backend="pil")(
            image, return_tensors="pt"
        )

    def test_processors(self):
        model = make_transformers_model("Dinov2Model")
        model.save_pretrained("model")
        for kind, keys in (
            ("ViT", {"size": 21, "do_center_crop": True, "crop_size": 16}),
            ("ViT", {"size": 21, "default_to_square": False, "do_center_crop": True, "crop_size": 16}),
            ("CLIP", {"size": 16, "default_to_square": True, "do_center_crop": None}),
            ("DeiT", {"size": [13, 19], "crop_size": 16, "resample": 1, "do_normalize": False}),
            ("Bit", {"do_resize": False, "crop_size": 16, "do_pad": True, "keys_it_ignores": 1}),
            ("Siglip", {"size": {"height": 14, "width": 23}}),
        ):
            with self.subTest(kind=kind, **keys):
                inputs = self.preprocess_image(image(), image_processor_type=f"{kind}ImageProcessor", **keys)
                self.expect(model(**inputs).pooler_output, "model", given="a.png")

    def test_another_aspect_ratio_keeps_the_crop_margin(self):
        model = make_transformers_model("Dinov2Model")
        model.save_pretrained("model")
        # A 40x60 image covers 16x24 times 20/16 at a shortest edge of 20.
        inputs = self.preprocess_image(image(40, 60), size=20, crop_size={"height": 16, "width": 24})
        update_json("model/preprocessor_config.json", crop_size=16)
        self.expect(model(**inputs).pooler_output, "model", "--set", "image_size=[16,24]", given="a.png")

    def test_a_processor_that_does_not_crop(self):
        model = make_transformers_model("Dinov2Model")
        model.save_pretrained("model")
        inputs = self.preprocess_image(image(30, 30), size=16, do_center_crop=False)
        self.expect(model(**inputs).pooler_output, "model", given="a.png")
        image()
        self.expect_rejection(
            "a.png: the resized image does not have the model's size", "model", given="a.png"
        )

    def test_rejects_only_images_for_other_processors(self):
        model = make_transformers_model("Dinov2Model")
        model.save_pretrained("model")
        image()
        for cause, keys in (
            ("longest_edge", {"size": {"shortest_edge": 16, "longest_edge": 20}}),
            ("do_pad", {"do_pad": True, "pad_size": 300}),
            ("VitMatte", {"image_processor_type": "VitMatteImageProcessor"}),
        ):
            Path("model/preprocessor_config.json").write_text(json.dumps(keys))
            self.expect_rejection(f"preprocessor_config.json.*{cause}", "model", given="a.png")
            self.expect(model(IMAGE).pooler_output, "model")

    def test_one_channel(self):
        model = make_transformers_model("ViTForImageClassification", num_channels=1)
        model.save_pretrained("model")
        inputs = self.preprocess_image(image().convert("L"), size=16, image_mean=[0.4], image_std=[0.3])
        self.expect(model(**inputs).logits, "model", given="a.png")

    def test_keys_of_a_config(self):
        for name, config in (("ViTModel", {"head_dim": 6}), ("Dinov2Model", {"image_size": [8, 32]})):
            model = make_transformers_model(name, **config)
            model.save_pretrained(name)
            self.expect(model(IMAGE).pooler_output, name, "--set", "image_size=16")
        for key in ("is_causal", "auto_map", "quantization_config"):
            update_json(f"{name}/config.json", **{key: True})
            self.expect_rejection(f"config.json:.*{key}", name)
            update_json(f"{name}/config.json", **{key: None})

    def test_clip_takes_vision_config_dict_first(self):
        text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        model = perturb_weights(
            transformers.CLIPModel(transformers.CLIPConfig(vision_config=SIZES, text_config=text))
        )
        model.save_pretrained("model")
        update_json("model/config.json", vision_config_dict=SIZES | {"hidden_act": "gelu", "qkv_bias": False})
        loaded = transformers.CLIPModel.from_pretrained("model")
        self.expect(loaded.visual_projection(loaded.vision_model(IMAGE).pooler_output), "model")

    def test_scores_are_the_pipelines(self):
        for config in (
            {},
            {"num_labels": 1},
            {"problem_type": "multi_label_classification"},
            {"problem_type": "regression"},
        ):
            make_transformers_model("ViTForImageClassification", **config).save_pretrained("model")
            self.preprocess_image(image(), size=16)
            expected = transformers.pipeline("image-classification", "model")("a.png")[0]
            score, label = self.diecast("run", "model", "--input", "a.png").split()[:2]
            self.assertEqual(label.replace("class", "LABEL_0"), expected["label"])
            probability = float(score.rstrip("%")) / (100 if score.endswith("%") else 1)
            self.assertAlmostEqual(probability, expected["score"], delta=0.02)

    def test_rows_are_named(self):
        make_transformers_model("ViTForImageClassification").save_pretrained("model")
        self.preprocess_image(image(), size=16)
        names = ["photos/é/猫.png", os.fsdecode(b"photos/\xff.png")]
        Path("photos/é").mkdir(parents=True)
        for name in names:
            image().save(name)
        self.diecast("run", "model", "--input", "photos", "--output", "out.npz")
        self.assertEqual(list(np.load("out.npz")["files"]), names)
        lines = self.diecast("run", "model", "--input", "photos", "--json").splitlines()
        self.assertEqual([json.loads(line)["file"] for line in lines], names)


class Timm(CliTestCase):
    def check_image(self, model, image, **settings):
        save_for_hf(model, "model", safe_serialization=True)
        config = json.loads(Path("model/config.json").read_text())
        update_json("model/config.json", pretrained_cfg=config["pretrained_cfg"] | settings)
        loaded = timm.create_model("local-dir:model", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(loaded))
        self.expect(loaded(transform(image)[None]), "model", given="a.png")

    def test_transforms(self):
        self.check_image(make_timm_model(), image(), crop_pct=0.8, mean=None, std=None)
        self.check_image(make_timm_model(), image(), crop_mode="squash", interpolation="bilinear")
        self.check_image(make_timm_model(img_size=(12, 20)), image(41, 53))
        self.check_image(make_timm_model(dynamic_img_size=True), image(), input_size=[3, 24, 24])
        self.check_image(make_timm_model(in_chans=1), image(mode="L"), mean=[0.4], std=[0.3])

    def test_distilled(self):
        model = make_timm_model("deit_tiny_distilled_patch16_224")
        save_for_hf(model, "model", safe_serialization=True)
        self.expect(model(IMAGE), "model")
        features = model.forward_head(model.forward_features(IMAGE), pre_logits=True)
        self.expect(features, "model", "--set", 'outputs=["embedding"]')

    def test_labels(self):
        model = make_timm_model(num_classes=1000)
        model.head.bias[285] = 100
        save_for_hf(model, "model", safe_serialization=True)
        self.assertIn("100.00%  Egyptian cat\n", self.diecast("run", "model", "--input", "image.npy"))
        update_json("model/config.json", label_names={"285": "n1"}, label_descriptions={"n1": "a cat"})
        self.assertIn("100.00%  a cat\n", self.diecast("run", "model", "--input", "image.npy"))


if __name__ == "__main__":
    unittest.main()
