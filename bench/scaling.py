"""Computes an upper bound on the speedup for a thread count that this machine need not have.

The model is partitioned for that many threads, and each step's workers run serially. Columns: the
time on one thread; all workers' time, as a multiple of that; and the speed-up if each step took only as long
as its slowest worker. Memory traffic and waking the threads would lower it.
"""

import argparse
import ctypes
import time
from collections.abc import Callable

import numpy as np

import diecast
from cases import CASES, describe
from compare import PRECISIONS
from diecast import _abi
from diecast._signature import resolve_shape

Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
Launch = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, Work, ctypes.c_void_p)
AfterStep = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class SerialPool:
    """Records the seconds of each worker of each step."""

    def __init__(self, count: int) -> None:
        self.steps: list[list[float]] = []
        self.workers: list[float] = []
        self.step_start = 0.0
        self.callbacks = Launch(self.launch), AfterStep(self.after_step)
        launch, after_step = (ctypes.cast(callback, ctypes.c_void_p) for callback in self.callbacks)
        self.threads = _abi.Threads(count, launch, None, after_step)

    def launch(self, _: int, workers: int, work: Callable[[int, int], None], job: int) -> None:
        for worker in range(workers):
            start = time.perf_counter()
            work(job, worker)
            self.workers.append(time.perf_counter() - start)

    def after_step(self, _: int) -> None:
        # A step with a single task never reaches the pool.
        self.steps.append(self.workers or [time.perf_counter() - self.step_start])
        self.workers = []
        self.step_start = time.perf_counter()

    def record(self, run: Callable[[], object]) -> list[list[float]]:
        self.steps = []
        self.step_start = time.perf_counter()
        run()
        return self.steps


def make_recorder(case: str, precision: str, threads: int) -> Callable[[], list[list[float]]]:
    pool = SerialPool(threads)
    model = diecast.compile(describe(case), seed=1, precision=precision, threads=threads)
    model._runner.threads = pool.threads
    random = np.random.default_rng(0)
    inputs = {
        spec.name: random.uniform(0, 2, resolve_shape(spec, model.signature.bounds)).astype(spec.dtype)
        for spec in model.signature.inputs
    }
    return lambda: pool.record(lambda: model(**inputs))


def main() -> None:
    parser = argparse.ArgumentParser("bench/run scaling", description=__doc__)
    parser.add_argument("case", choices=CASES, metavar="CASE")
    parser.add_argument("threads", type=int, help="2 or more")
    parser.add_argument("--precision", choices=PRECISIONS, default="f32")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--steps", action="store_true", help="also list each step")
    options = parser.parse_args()

    recorders = [make_recorder(options.case, options.precision, threads) for threads in (1, options.threads)]
    rounds = [[record() for record in recorders] for _ in range(options.rounds)]
    # Each worker's best time is used, so that a preempted worker does not count as the slowest.
    serial_times, parallel_times = (
        [np.min(step, axis=0) for step in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )

    def report(name: str, steps: slice) -> None:
        serial = sum(step.sum() for step in serial_times[steps])
        work = sum(step.sum() for step in parallel_times[steps])
        span = sum(step.max() for step in parallel_times[steps])
        print(f"{name:<10}{1e3 * serial:>9.3f}{work / serial:>7.2f}{serial / span:>10.1f}")

    print(f"{'':<10}{'ms':>9}{'work':>7}{'speed-up':>10}")
    for index in range(len(serial_times) * options.steps):
        report(f"step {index + 1}", slice(index, index + 1))
    report("whole run", slice(None))


if __name__ == "__main__":
    main()
