"""diecast.torch.replace under modifications, hooks, autograd, copies and PyTorch's execution modes.

Nearly all tests share the builds of one timm model.
"""

import copy
import io
import mmap
import os
import pickle
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from replace_support import ReplaceTest, get_statuses
from support import IMAGE, make_timm_model
from torch import nn

import diecast
from diecast.torch import _builder, _snapshot, replace


class TimmTest(ReplaceTest):
    def setUp(self):
        super().setUp()
        self.model = make_timm_model(drop_rate=0.5)
        self.replaced = replace(self.model)

    def assert_same_result(self, image=IMAGE):
        self.assert_same(self.replaced(image), self.model(image))

    def check_modification(self, modify):
        """`modify` must change the result."""
        before = self.replaced(IMAGE)
        for each in (self.model, self.replaced):
            torch.manual_seed(1)
            modify(each)
        self.assert_same_result()
        self.assertFalse(torch.equal(self.replaced(IMAGE), before))


class Modifications(TimmTest):
    def test_the_original_is_independent(self):
        expected = self.model(IMAGE)
        self.replaced.head.weight.zero_()
        self.assertTrue(torch.equal(self.model(IMAGE), expected))
        self.assertEqual(get_statuses(self.model), {})

    def test_an_unchanged_module_is_compiled_once(self):
        self.replaced(IMAGE)
        with mock.patch.object(_builder, "compile", side_effect=AssertionError):
            self.replaced.train().eval()
            self.replaced.blocks[0].register_forward_hook(print).remove()
            self.replaced.state_dict()["head.weight"].numpy().sum()
            self.assert_same_result()

    def test_writes_to_weights(self):
        def write_in_inference_mode(model):
            with torch.inference_mode():
                model.norm.bias[3] += 1

        def write_through_numpy(model):
            model.blocks[1].mlp.fc2.weight.detach().numpy()[-1, -1] += 1

        def assign_data(model):
            model.blocks[0].attn.proj.weight.data = model.blocks[0].attn.proj.weight.data.T

        def load_state_dict(model):
            model.load_state_dict(make_timm_model().state_dict())

        def write_through_data(model):
            model.head.weight.data[3, 9] += 1

        for modify in (
            write_in_inference_mode,
            write_through_numpy,
            assign_data,
            load_state_dict,
            write_through_data,
        ):
            with self.subTest(modify.__name__):
                self.check_modification(modify)

    def test_aliases_stay_connected_across_recompilation(self):
        views = {each: each.head.weight.detach().numpy() for each in (self.model, self.replaced)}
        arrays = {each: np.ones(5, np.float32) for each in views}
        for each, array in arrays.items():
            each.head.bias.data = torch.from_numpy(array)
        for _ in range(2):
            self.check_modification(lambda model: np.negative(views[model], out=views[model]))
            self.check_modification(lambda model: np.add.at(arrays[model], 4, 1e-3))

    def test_replacing_and_writing_in_inference_mode(self):
        with torch.inference_mode():
            self.model = make_timm_model()
            self.replaced = replace(self.model)
            self.check_modification(lambda model: setattr(model, "head", nn.Linear(16, 5)))
            self.check_modification(lambda model: model.head.weight[2].zero_())

    def test_attributes_and_submodules(self):
        self.check_modification(lambda model: setattr(model, "global_pool", "avg"))
        self.check_modification(lambda model: setattr(model.head, "bias", nn.Parameter(torch.randn(5))))
        self.check_modification(lambda model: model.blocks.append(model.blocks.pop(0)))
        with self.assert_one_fallback("relative error"):
            self.check_modification(lambda model: setattr(model.blocks[1].norm1, "eps", 0.1))

    def test_class_changes(self):
        class DoubledLinear(nn.Linear):
            pass

        for each in (self.model, self.replaced):
            each.head.__class__ = DoubledLinear
        self.assert_same_result()
        DoubledLinear.forward = lambda layer, x: 2 * nn.Linear.forward(layer, x)
        with self.assert_one_fallback("relative error"):
            self.assert_same_result()

    def test_writes_to_shared_memory(self):
        self.replaced(IMAGE)
        self.replaced.share_memory()
        for _ in range(2):
            self.check_modification(lambda model: model.head.weight.data[1].neg_())

    def test_without_the_page_table_or_the_header_guard(self):
        def open_file(path, *arguments, open_file=os.open, **options):
            if path == "/proc/self/pagemap":
                raise PermissionError(path)
            return open_file(path, *arguments, **options)

        with (
            mock.patch("os.open", open_file),
            mock.patch.object(_snapshot, "is_header_guard_supported", bool),
        ):
            self.check_modification(lambda model: model.head.weight.data[1].neg_())
            self.check_modification(lambda model: setattr(model, "global_pool", "avg"))

    def test_weight_norm(self):
        def reparametrize(model):
            nn.utils.parametrizations.weight_norm(model.head).parametrizations.weight.original0.mul_(2)
            model.eval()

        self.check_modification(reparametrize)

    def test_dtype_conversions(self):
        self.replaced(IMAGE)
        actual = self.replaced.half()(IMAGE.half())
        self.assertEqual(actual.dtype, torch.float16)
        torch.testing.assert_close(actual, self.model.half().float()(IMAGE.half().float()).half())
        with self.assertRaises(RuntimeError):  # as the original does
            self.replaced(IMAGE)
        self.replaced.double(), self.model.double()
        with self.assert_one_fallback("float64"):
            self.assert_same_result(IMAGE.double())

    def test_unpacked_weights_are_not_resident(self):
        def count_resident_pages():
            entries = []
            with Path("/proc/self/pagemap").open("rb", buffering=0) as file:
                for parameter in self.replaced.parameters():
                    file.seek(parameter.data_ptr() // mmap.PAGESIZE * 8)
                    entries.append(int.from_bytes(file.read(8), "little"))
            return sum(entry >> 63 for entry in entries)

        self.replaced(IMAGE)
        self.assertEqual(count_resident_pages(), 0)
        self.replaced.load_state_dict(self.model.state_dict())
        self.assertGreater(count_resident_pages(), 0)
        self.replaced(IMAGE)
        self.assertEqual(count_resident_pages(), 0)
        file = io.BytesIO()
        torch.save(self.replaced, file)
        self.replaced = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        self.assert_same_result()
        self.assertEqual(count_resident_pages(), 0)


class FeatureExtractor(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone, self.features, self.lock = backbone, {}, threading.Lock()
        backbone.blocks[0].register_forward_hook(lambda _module, _inputs, y: self.features.update(block=y))

    def forward(self, image):
        self.backbone(image)
        return self.features.pop("block")


class Hooks(TimmTest):
    def test_inner_hooks_see_only_real_inputs(self):
        for register in ("register_forward_hook", "register_forward_pre_hook"):
            self.replaced, calls = replace(self.model), []
            self.replaced(IMAGE)
            handles = [
                getattr(each.blocks[1], register)(lambda _module, *values, calls=calls: calls.append(values))
                for each in (self.replaced, self.model)
            ]
            with self.assert_one_fallback('"blocks.1" has a hook'):
                self.assert_same_result()
                self.assert_same_result()
            self.assertEqual(len(calls), 4)
            self.assert_same(calls[0], calls[1])
            for handle in handles:
                handle.remove()
            self.assert_same_result()
            self.assertEqual(get_statuses(self.replaced)["forward"], "compiled")

    def test_a_hook_on_the_root_runs_once_around_compiled_code(self):
        outputs = []
        self.model.register_forward_hook(lambda _module, _inputs, output: outputs.append(output))
        result = replace(self.model)(IMAGE)
        self.assertEqual(len(outputs), 1)
        self.assertIs(outputs[0], result)

    def test_a_global_hook(self):
        modules = []
        with nn.modules.module.register_module_forward_hook(lambda module, *_: modules.append(module)):
            with self.assert_one_fallback("global"):
                self.replaced(IMAGE)
        self.assertEqual(modules.count(self.replaced.blocks[0]), 1)
        self.assertLessEqual(set(modules), set(self.replaced.modules()))

    def test_a_backward_hook(self):
        gradients = []
        self.replaced.blocks[1].register_full_backward_hook(lambda *values: gradients.append(values))
        with self.assert_one_fallback("has a hook"), torch.enable_grad():
            self.replaced(IMAGE).sum().backward()
        self.assertEqual(len(gradients), 1)

    def test_an_overridden_inner_method(self):
        with self.assert_one_fallback("blocks.0.forward.* is overridden"):
            self.check_modification(lambda model: setattr(model.blocks[0], "forward", lambda x: x))

    def test_a_wrapper_whose_hook_refers_to_itself(self):
        wrapper = FeatureExtractor(self.model).eval()
        replaced = replace(wrapper)
        with self.assert_one_fallback('"backbone.blocks.0" has a hook'):
            self.assert_same(replaced(IMAGE), wrapper(IMAGE))

    def test_a_layer_that_stores_its_activations(self):
        class Recorder(nn.Identity):
            def forward(self, x):
                self.activations = x
                return x

        self.model.blocks[0].drop_path1 = Recorder().eval()
        with self.assertRaisesRegex(diecast.Error, "modifies its attributes"):
            replace(self.model)(IMAGE)

    def test_training_mode_of_one_layer_enables_its_dropout(self):
        self.replaced(IMAGE)
        results = []
        with self.assert_one_fallback("training mode"):
            for each in (self.replaced, self.model):
                each.head_drop.train()
                torch.manual_seed(2)
                results.append(each(IMAGE))
        self.assert_same(*results)


class Gradients(TimmTest):
    def setUp(self):
        super().setUp()
        self.enterContext(torch.enable_grad())

    def test_input_and_parameter_gradients(self):
        gradients = []
        for each in (self.replaced, self.model):
            each.cls_token.requires_grad_(False)
            each.head.weight.register_hook(lambda gradient: 2 * gradient)
            image = IMAGE.clone().requires_grad_()
            output = each(image).mul_(2)
            each.train()  # has no effect on the pending backward pass
            output.square().sum().backward()
            gradients.append([image.grad, *(parameter.grad for parameter in each.parameters())])
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)

    def test_second_derivatives(self):
        results = []
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            for each in (self.replaced, self.model):
                image = IMAGE.clone().requires_grad_()
                (gradient,) = torch.autograd.grad(each(image).square().sum(), image, create_graph=True)
                results.append(torch.autograd.grad(gradient.square().sum(), [image, each.norm.weight]))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)

    def test_optimizer_steps(self):
        optimizers = {each: torch.optim.SGD(each.parameters(), 0.01) for each in (self.model, self.replaced)}

        def run_step(model):
            model(IMAGE).square().sum().backward()
            optimizers[model].step()

        for _ in range(2):
            self.check_modification(run_step)

    def test_a_write_before_the_backward_pass_raises(self):
        output = self.replaced.requires_grad_(False)(IMAGE.clone().requires_grad_())
        self.replaced.head.weight.data.zero_()
        with self.assertRaisesRegex(RuntimeError, "modified between"):
            output.sum().backward()


class ExecutionModes(TimmTest):
    def test_copies_have_independent_weights(self):
        expected = self.replaced(IMAGE)
        for duplicate in (copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module)), replace):
            result = duplicate(self.replaced)
            self.assert_same(result(IMAGE), expected)
            result.head.bias.data += 1
            self.assert_same(result(IMAGE), expected + 1)
            self.assertEqual(get_statuses(result)["forward"], "compiled")
        self.assert_same(self.replaced(IMAGE), expected)

    def test_autocast_sets_the_output_dtype(self):
        expected = self.model(IMAGE).bfloat16()
        with torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(self.replaced(IMAGE), expected)
        self.assert_same_result()

    def test_torch_compile(self):
        outer = torch.compile(self.replaced, backend="eager")
        inner = replace(torch.compile(self.model, backend="eager"))
        for each in (outer, inner):
            self.assert_same(each(IMAGE), self.model(IMAGE))
            self.assertEqual(get_statuses(each)["_orig_mod.forward"], "compiled")

    def test_tracers_and_transforms_record_the_original(self):
        image = torch.randn_like(IMAGE)
        self.assert_same(torch.export.export(self.replaced, (IMAGE,)).module()(image), self.model(image))
        with self.assert_one_fallback("tracer"):
            self.assert_same(torch.vmap(self.replaced)(image[None])[0], self.model(image))

    def test_threads_share_one_compilation(self):
        with mock.patch.object(_builder, "compile", wraps=_builder.compile) as compile_mock:
            with ThreadPoolExecutor(4) as pool:
                results = list(pool.map(self.replaced, [IMAGE] * 8))
        self.assertEqual(compile_mock.call_count, 1)
        self.assert_same(results, [self.model(IMAGE)] * 8)

    def test_a_wrapper_compiles_each_supported_submodule(self):
        wrapper = nn.Sequential(nn.Tanh(), self.model, nn.Dropout(0.0), nn.Softmax(1))
        replaced = replace(wrapper)
        self.assert_same(replaced(IMAGE), wrapper(IMAGE))
        self.assertEqual(get_statuses(replaced), {"1.forward": "compiled", "1.forward_features": "pending"})


if __name__ == "__main__":
    unittest.main()
