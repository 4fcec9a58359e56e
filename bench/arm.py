"""Estimates each Arm GEMM inner loop's utilization of its instruction's peak throughput, with llvm-mca.

The loops come from cross-compiling linear(). llvm-mca models no caches, so the results are upper bounds.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases import ROOT

# Each core's multiply-add instructions, with their issue rate per cycle.
PEAKS = {
    "neoverse-n1": {"fmla": 2, "smlal": 1, "sdot": 2},
    "neoverse-v2": {"fmla": 4, "smlal": 2, "sdot": 4, "smmla": 4, "bfmmla": 4},
}
FULL_TILE = re.compile(r"multiply_tile_by_lanes<[\w:]+, 5, 4,|multiply_tile_in_squares<.*>, 12, 4,")
ITERATIONS = 100
SOURCE = """
#include "runtime/cpu/targets.h"
#include "runtime/cpu/kernels-inl.h"
namespace diecast::HWY_NAMESPACE {
template <Operand... Type>
using Matrices = std::tuple<Matrix<768, 768, Type>...>;
using enum Operand;
void multiply(const Task& task, Rows<768> out, Rows<768> in, const Matrices<kF32, kBf16, kInt16, kInt8>& w) {
  std::apply([&](const auto&... matrix) { (linear(task, out, in, matrix), ...); }, w);
}
}
"""


def disassemble(compiler: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        object_file = Path(scratch) / "linears.o"
        flags = ["-std=c++20", "-O2", "-ffp-contract=off", "-fopenmp", f"-I{ROOT}", "-idirafter/usr/include"]
        subprocess.run(
            [compiler, *flags, "-c", "-xc++", "-", "-o", object_file], input=SOURCE, text=True, check=True
        )
        return subprocess.check_output(
            ["llvm-objdump-22", "-dC", "--no-show-raw-insn", object_file], text=True
        )


def find_inner_loops(function: str) -> Iterator[list[str]]:
    lines = [(int(at, 16), text) for at, text in re.findall(r"^ *(\w+): +\t(.*)", function, re.MULTILINE)]
    for end, text in lines:
        branch = re.match(r"b\.\w+\s+0x(\w+)", text)
        body = [text for at, text in lines if branch and int(branch[1], 16) <= at < end]
        if body and not any(text.startswith("b.") for text in body):
            yield [*body, "b.ne ."]


def estimate_cycles(loop: list[str], core: str) -> float:
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def main() -> None:
    parser = argparse.ArgumentParser("bench/run arm", description=__doc__)
    parser.add_argument("--compiler", default="aarch64-linux-gnu-g++")
    functions = disassemble(parser.parse_args().compiler).split("\n\n")
    loops = [
        loop
        for text in functions
        if FULL_TILE.search(text.partition("\n")[0])
        for loop in find_inner_loops(text)
    ]
    for core, peaks in PEAKS.items():
        for instruction, per_cycle in peaks.items():
            counted = ((sum(text.startswith(instruction) for text in loop), loop) for loop in loops)
            worst = min(count / per_cycle / estimate_cycles(loop, core) for count, loop in counted if count)
            print(f"{core}  {instruction:<7}{worst:>5.0%}")


if __name__ == "__main__":
    main()
