"""Runs one engine in a separate process, which is stopped between its timing rounds.

Thread pools spin for a while after a call, and would take cores from the next engine.
"""

import multiprocessing
import os
import re
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from engines import EngineConfig, compute_relative_error, load


def read_memory_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def serve(pipe: Connection, engine_config: EngineConfig, directory: Path, threads: int) -> None:
    os.setpgid(0, 0)  # if the parent dies, the kernel ends a stopped process in an orphaned group
    interpreter = read_memory_bytes("VmRSS")
    inputs = dict(np.load(directory / "inputs.npz"))
    run = load(engine_config, directory, threads)
    pipe.send(compute_relative_error(run(inputs), np.load(directory / "expected.npy", mmap_mode="r")))
    Path("/proc/self/clear_refs").write_text("5")  # the peak while loading and compiling does not count
    while True:
        end = time.perf_counter() + pipe.recv()
        times: list[float] = []
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            run(inputs)
            times.append(time.perf_counter() - start)
        # Discards the first run of each round, which has cold caches.
        pipe.send((times[1:] or times, read_memory_bytes("VmHWM") - interpreter))


class Worker:
    def __init__(self, engine_config: EngineConfig, directory: Path, threads: int) -> None:
        """Raises EOFError if the engine cannot run the model; the subprocess prints the error."""
        context = multiprocessing.get_context("spawn")
        self.engine_config = engine_config
        self.seconds: list[float] = []
        self.peak_bytes = 0
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=serve, args=(child_pipe, engine_config, directory, threads))
        self._process.start()
        child_pipe.close()
        try:
            self.error: float = self._pipe.recv()
        except BaseException:
            self.close()
            raise
        self._signal(signal.SIGSTOP)

    def run_round(self, seconds: float) -> None:
        self._signal(signal.SIGCONT)
        self._pipe.send(seconds)
        times, self.peak_bytes = self._pipe.recv()
        self._signal(signal.SIGSTOP)
        self.seconds += times

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)
