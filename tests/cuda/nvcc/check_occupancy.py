"""Fails unless two blocks of each kernel fit a multiprocessor of an H100, and no load uses a generic address.

Its argument is a directory with the model's source in `model`, and the files that `nvcc --keep` left.
"""

import re
import struct
import sys
from pathlib import Path

REGISTERS_PER_SM = 65536
MAX_SHARED_BYTES = (228 // 2 - 1) << 10
# In a cubin's .nv.info section: a format, the attribute for registers, a size, a kernel and the count.
REGISTER_COUNT = re.compile(rb"\x04\x2f\x08\x00..\x00\x00(.\x00\x00\x00)", re.DOTALL)
MAX_THREADS = re.compile(r"^\.maxntid (\d+)", re.MULTILINE)


def expect_one_per_architecture(files):
    found = list(files)
    assert len(found) == 2, f"expected one file each for sm_80 and sm_90; got {found}"
    return found


directory = Path(sys.argv[1])
for cubin in expect_one_per_architecture(directory.glob("model*.cubin")):
    # The cubin lists the kernels in the order of the PTX.
    architecture = re.search(r"(?:sm|compute)_(\d+)", cubin.name)[1]
    threads = MAX_THREADS.findall((directory / f"model.compute_{architecture}.ptx").read_text())
    counts = [struct.unpack("<I", count)[0] for count in REGISTER_COUNT.findall(cubin.read_bytes())]
    registers = [int(size) * count for size, count in zip(threads, counts, strict=True)]
    assert REGISTERS_PER_SM // 4 < max(registers) <= REGISTERS_PER_SM // 2, (
        f"{cubin.name}: {threads}, {counts}"
    )

for ptx in expect_one_per_architecture(directory.glob("model*.ptx")):
    # A load without a state space is generic: its address space is resolved at run time.
    generic = re.findall(r"\sld(?:\.v\d)?\.[bfsu]\d+\s.*", ptx.read_text())
    assert not generic, f"{ptx.name}: {generic[:3]}"

for config in re.findall(r"LaunchConfig\{(.*?)\}", (directory / "model/model.cu").read_text()):
    fields = {name: int(value) for name, value in re.findall(r"\.(\w+) = (\d+)", config)}
    shared_bytes = fields.get("scratch", fields.get("temporary", 0)) + fields.get("cached", 0)
    assert shared_bytes <= MAX_SHARED_BYTES, config
