"""Hub names, against a mock of the Hub's file endpoint on the loopback interface."""

import hashlib
import json
import os
import shutil
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import unquote


class MockHub(BaseHTTPRequestHandler):
    """Serves OWNER/NAME at a revision from the directory hub/NAME/REVISION."""

    requests = []  # (method, NAME/FILE)

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if "/resolve/" not in self.path:
            return self.send_error(404)
        _, _, name, _, revision, filename = self.path.split("/", 5)
        self.requests.append((self.command, f"{name}/{filename}"))
        commits = {hashlib.sha1(bytes(path)).hexdigest(): path for path in Path("hub", name).glob("*")}
        commit = next((key for key, path in commits.items() if revision in (key, path.name)), None)
        path = commit and commits[commit] / unquote(filename)
        contents = path.read_bytes() if path and path.exists() else b""
        self.send_response(200 if contents else 404)
        if not contents:
            self.send_header("X-Error-Code", "EntryNotFound" if commit else "RevisionNotFound")
        if commit:
            self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(contents).hexdigest()}"')
        self.send_header("Content-Length", str(len(contents)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(contents)

    do_HEAD = do_GET


# huggingface_hub reads these when it is imported.
SERVER = ThreadingHTTPServer(("127.0.0.1", 0), MockHub)
HOME = tempfile.TemporaryDirectory()
os.environ |= {
    "HF_ENDPOINT": f"http://127.0.0.1:{SERVER.server_port}",
    "HF_HOME": HOME.name,
    "HF_HUB_CACHE": f"{HOME.name}/hub",
    "HF_ASSETS_CACHE": f"{HOME.name}/assets",
    "HF_HUB_OFFLINE": "0",
    "HF_HUB_ETAG_TIMEOUT": "10",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "no_proxy": "127.0.0.1",
}

import huggingface_hub  # noqa: E402
import peft  # noqa: E402
import timm  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from support import IMAGE, TIMM_SIZES, CliTestCase, make_timm_model, make_transformers_model, perturb_weights  # noqa: E402

import diecast  # noqa: E402
from diecast import _command  # noqa: E402

CONFIGS = ["vit/config.json", "vit/preprocessor_config.json"]


def setUpModule():
    threading.Thread(target=SERVER.serve_forever, daemon=True).start()
    unittest.addModuleCleanup(HOME.cleanup)
    unittest.addModuleCleanup(SERVER.shutdown)


def publish(revision="main", **options):
    model, directory = make_transformers_model("ViTForImageClassification"), Path("hub/vit", revision)
    model.save_pretrained(directory, **options)
    transformers.ViTImageProcessor(size=16).save_pretrained(directory)
    (directory / "all_results.json").write_text("{}")
    return model


class Hub(CliTestCase):
    def setUp(self):
        super().setUp()
        MockHub.requests.clear()
        for directory in Path(HOME.name).glob("*/"):
            shutil.rmtree(directory)

    def assert_result(self, name, expected):
        torch.testing.assert_close(diecast.compile(name)(IMAGE), expected, atol=2e-5, rtol=0)

    def assert_downloads(self, expected):
        self.assertCountEqual([path for method, path in MockHub.requests if method == "GET"], expected)

    def test_prefers_safetensors(self):
        model = publish()
        torch.save(make_transformers_model("ViTModel").state_dict(), "hub/vit/main/pytorch_model.bin")
        self.assert_result("owner/vit", model(IMAGE).logits)
        self.assert_downloads([*CONFIGS, "vit/model.safetensors"])

    def test_ignores_variants(self):
        publish(variant="fp16")
        with self.assertRaisesRegex(diecast.Error, "has no weights; expected model.safetensors or"):
            diecast.compile("owner/vit")
        self.assertEqual(len(diecast.compile("owner/vit", seed=1).labels), 5)
        model = publish("next", variant="fp16")
        torch.save(perturb_weights(model).state_dict(), "hub/vit/next/pytorch_model.bin")
        self.assert_result("owner/vit@next", model(IMAGE).logits)
        self.assertNotIn(("GET", "vit/model.fp16.safetensors"), MockHub.requests)

    def test_shards_online_and_offline(self):
        model = publish(max_shard_size="10KB")
        files = [f"vit/{path.name}" for path in Path("hub/vit/main").glob("model*")]
        self.assertGreater(len(files), 2)
        self.assert_result("owner/vit", model(IMAGE).logits)
        self.assert_downloads(CONFIGS + files)
        MockHub.requests.clear()
        with mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True):
            self.assert_result("owner/vit", model(IMAGE).logits)
            with self.assertRaisesRegex(diecast.Error, '"owner/other" is not a local path'):
                diecast.compile("owner/other")
        self.assertEqual(MockHub.requests, [])

    def test_transformers_weights_in_a_subdirectory(self):
        publish()
        model = make_transformers_model("ViTForImageClassification")
        model.save_pretrained("hub/vit/main/tuned", variant="ema")
        config = Path("hub/vit/main/config.json")
        filename = "tuned/model.ema.safetensors"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"transformers_weights": filename}))
        self.assert_result("owner/vit", model(IMAGE).logits)
        self.assert_downloads([*CONFIGS, f"vit/{filename}"])

    def test_revisions(self):
        latest, tagged = publish(), publish("v1.json")
        self.assert_result("owner/vit@v1.json", tagged(IMAGE).logits)
        self.assert_result("owner/vit", latest(IMAGE).logits)
        with self.assertRaisesRegex(diecast.Error, "owner/vit@v2"):
            diecast.compile("owner/vit@v2")

    def test_an_adapter_with_its_base(self):
        config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
        model = peft.get_peft_model(publish(), config).eval()
        model.peft_config["default"].base_model_name_or_path = "owner/vit"
        model.save_pretrained("hub/lora/main", save_embedding_layers=False)
        self.assert_result("owner/lora", model(IMAGE).logits)
        adapter_files = ["lora/adapter_config.json", "lora/adapter_model.safetensors"]
        self.assert_downloads([*adapter_files, *CONFIGS, "vit/model.safetensors"])
        with model.disable_adapter():
            self.assert_result("owner/vit", model(IMAGE).logits)

    def test_timm(self):
        model = make_timm_model()
        timm.models.save_for_hf(model, "hub/timm/main", model_args=TIMM_SIZES, safe_serialization="both")
        self.assert_result("owner/timm", model(IMAGE))
        self.assert_downloads(["timm/config.json", "timm/model.safetensors"])

    def test_the_command_resolves_its_model_argument(self):
        publish("v1")
        with (
            mock.patch("sys.argv", ["diecast", "run", "owner/vit@v1", "--json"]),
            mock.patch("os.execv") as execv,
        ):
            _command.main()
        _, command, directory, option = execv.call_args.args[1]
        self.assertEqual((command, option), ("run", "--json"))
        self.assertTrue(Path(directory, "model.safetensors").exists())

    def test_a_mistyped_path_is_not_sent_to_the_server(self):
        publish()
        for path in ("hub/mistyped", "models/mistyped.json"):
            with self.assertRaisesRegex(diecast.Error, "mistyped"):
                diecast.compile(path)
        self.assertEqual(MockHub.requests, [])


if __name__ == "__main__":
    unittest.main()
