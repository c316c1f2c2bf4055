"""The driver that a rehearsal writes for itself, against the real loader."""

import subprocess
import sys

from envprobe.rehearsal.child.libcuda import NO_DEVICE, library
from tests.harness import ROOT
from tests.standin.environments import shared_library, write

PROGRAM = """
import ctypes, sys
sys.path.append(sys.argv[1])
from envprobe.rehearsal.child import libcuda
libcuda.load()
extension = ctypes.CDLL(sys.argv[2])
print(libcuda.was_called(), extension.allocate(), libcuda.was_called(), libcuda.was_called())
"""


def test_an_extension_that_needs_the_driver_loads_and_finds_no_device(tmp_path):
    driver = shared_library(tmp_path / "gone/libcuda.so.1", "int cuMemAlloc_v2(void) { return 0; }")
    source = "int cuMemAlloc_v2(void); int allocate(void) { return cuMemAlloc_v2(); }"
    extension = shared_library(tmp_path / "extension.so", source, needs=[driver])
    driver.unlink()
    write(tmp_path / "nvidia/cu13/include/cuda.h", "#define cuMemAlloc cuMemAlloc_v2\n")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, tmp_path, extension], cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout.split() == ["False", str(NO_DEVICE), "True", "False"], done.stderr


def test_the_library_for_arm_finds_its_variable():
    content = library(["cuInit"], "aarch64")
    code_at = 64 + 4 * 56
    instruction = int.from_bytes(content[code_at : code_at + 4], "little")
    assert instruction & 0x9F00001F == 0x10000001, "adr x1"
    assert code_at + (instruction >> 5 & 0x7FFFF) * 4 == len(content) - 4
