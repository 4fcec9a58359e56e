"""The Python package on NumPy arrays. DIECAST is the compiler's path."""

import multiprocessing
import os
import pickle
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import diecast

VIT = Path(__file__).parent / "host" / "vit.json"
IMAGES = np.random.default_rng(0).standard_normal((3, 3, 16, 16), np.float32)


class Arrays(unittest.TestCase):
    model: diecast.Model

    @classmethod
    def setUpClass(cls) -> None:
        cls.model = diecast.compile(VIT, seed=1, threads=1)

    def test_agrees_with_the_command_line(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            np.savez(f"{directory}/in.npz", image=IMAGES)
            command = [
                os.environ["DIECAST"],
                "run",
                str(VIT),
                "--seed",
                "1",
                "--input",
                f"{directory}/in.npz",
            ]
            subprocess.run([*command, "--output", f"{directory}/out.npy"], check=True)
            np.testing.assert_array_equal(self.model(image=IMAGES), np.load(f"{directory}/out.npy"))

    def test_takes_any_batch_size_layout_and_dtype(self) -> None:
        expected = self.model(IMAGES)
        np.testing.assert_array_equal(self.model(IMAGES[::2]), expected[::2])
        np.testing.assert_array_equal(self.model(np.asfortranarray(IMAGES, np.float64)), expected)

    def test_errors_name_the_actual_and_expected_values(self) -> None:
        with self.assertRaisesRegex(diecast.Error, r"\[3, 3, 16, 8\].*\[3, 3, 16, 16\]"):
            self.model(IMAGES[..., :8])
        with self.assertRaisesRegex(diecast.Error, '"batch" is 6; expected 1 to 3'):
            self.model(np.concatenate([IMAGES, IMAGES]))
        with self.assertRaisesRegex(diecast.Error, "uint8; expected floats"):
            self.model(np.zeros(IMAGES.shape, np.uint8))
        with self.assertRaisesRegex(diecast.Error, "complex64; expected a real dtype"):
            self.model(IMAGES.astype(np.complex64))
        with self.assertRaisesRegex(TypeError, r"inputs \['image'\].*keywords \['pixels'\]"):
            self.model(pixels=IMAGES)
        with self.assertRaisesRegex(diecast.Error, "patch"):
            diecast.compile(VIT, seed=1, settings={"patch_size": 5})

    def test_errors_name_parameters_instead_of_temporary_files(self) -> None:
        with self.assertRaisesRegex(diecast.Error, "^description: .*no_such_architecture"):
            diecast.compile({"architecture": "no_such_architecture"}, seed=1)
        with self.assertRaisesRegex(diecast.Error, "^weights: "):
            diecast.compile(VIT, {"unrelated.weight": np.ones(3, np.float32)})

    def test_unpickles_by_the_released_constructor_signature(self) -> None:
        stack, _, _, _, packed, source = self.model.__reduce__()[1]
        arguments = pickle.dumps((stack, "cpu", "f32", 1, packed, source), protocol=0)
        model = pickle.loads(b"cdiecast._model\nModel\n" + arguments.removesuffix(b".") + b"R.")
        np.testing.assert_array_equal(model(IMAGES), self.model(IMAGES))

    def test_pickles(self) -> None:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(self.model))(IMAGES), self.model(IMAGES))

    def test_a_pickle_runs_its_own_source(self) -> None:
        constructor, (stack, *arguments, source) = self.model.__reduce__()
        # As if a later release generated different source from the same description.
        changed_stack = stack.replace('"hidden": ', '"hidden": 1')
        np.testing.assert_array_equal(
            constructor(changed_stack, *arguments, source)(IMAGES), self.model(IMAGES)
        )
        with self.assertRaisesRegex(diecast.Error, "recompile it with diecast.compile"):
            constructor(changed_stack, *arguments)

    def test_runs_in_a_forked_process(self) -> None:
        model = diecast.compile(VIT, seed=1, threads=2)
        expected = model(IMAGES)
        fork = multiprocessing.get_context("fork")
        child = fork.Process(
            target=lambda: np.testing.assert_array_equal(model(IMAGES), expected), daemon=True
        )
        child.start()
        child.join(60)
        self.assertEqual(child.exitcode, 0)

    def test_eight_threads_get_the_same_bits_in_constant_memory(self) -> None:
        expected = self.model(IMAGES)

        def count_resident_pages() -> int:
            return int(Path("/proc/self/statm").read_text().split()[1])

        def run_repeatedly(run_count: int) -> bool:
            return all(np.array_equal(self.model(IMAGES), expected) for _ in range(run_count))

        with ThreadPoolExecutor(8) as pool:
            self.assertTrue(all(pool.map(run_repeatedly, [200] * 8)))
            before = count_resident_pages()
            self.assertTrue(all(pool.map(run_repeatedly, [1250] * 8)))
            self.assertLess(count_resident_pages() - before, 256)


if __name__ == "__main__":
    unittest.main()
