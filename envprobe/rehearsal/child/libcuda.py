"""A libcuda whose every function says "no device", so that compiled extensions load and no real driver does.

It is written here byte by byte, since the host need not have a compiler.
"""

from __future__ import annotations

import ctypes
import glob
import os
import platform
import re
import struct
import sys

NO_DEVICE = 100
# By machine: its number in ELF, and the code of `return NO_DEVICE`.
_MACHINES = {
    "x86_64": (62, b"\xb8" + struct.pack("<I", NO_DEVICE) + b"\xc3"),
    "aarch64": (183, struct.pack("<II", 0x52800000 | NO_DEVICE << 5, 0xD65F03C0)),
}
_HEADERS = ("nvidia/*/include/cuda.h", "triton/backends/nvidia/include/cuda.h")
_PAGE = 0x10000
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_RUN, _READ_WRITE = 5, 6
_GLOBAL_FUNCTION = 0x12


def load() -> None:
    # Left open: the loader knows a library by its path, and the number must not be given to another.
    file = os.memfd_create("libcuda.so.1")
    os.write(file, library(sorted(_function_names()), platform.machine()))
    ctypes.CDLL(f"/proc/self/fd/{file}", ctypes.RTLD_GLOBAL)


def _function_names() -> set[str]:
    """From the driver's headers, which come with torch's CUDA packages and with Triton."""
    names = {"cuInit"}
    for header in (path for folder in sys.path for each in _HEADERS for path in glob.glob(f"{folder}/{each}")):
        with open(header, encoding="latin-1") as file:
            names.update(re.findall(r"\bcu[A-Z]\w+", file.read()))
    return {name + ending for name in names for ending in ("", "_ptds", "_ptsz")}


def library(names: list[str], machine: str) -> bytes:
    number, code = _MACHINES[machine]
    code_at = 64 + 4 * 56
    strings = bytearray(b"\0libcuda.so.1\0")
    symbols = bytearray(24)
    for name in names:
        symbols += struct.pack("<IBBHQQ", len(strings), _GLOBAL_FUNCTION, 0, 1, code_at, len(code))
        strings += name.encode() + b"\0"
    hashes = _hash_table(names)
    symbols_at = code_at + 8
    hashes_at = symbols_at + len(symbols)
    strings_at = hashes_at + len(hashes)
    body = code.ljust(8, b"\0") + symbols + hashes + strings
    dynamic_at = -(-(code_at + len(body)) // _PAGE) * _PAGE
    # DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT, DT_SONAME and the end.
    entries = {4: hashes_at, 5: strings_at, 6: symbols_at, 10: len(strings), 11: 24, 14: 1, 0: 0}
    dynamic = b"".join(struct.pack("<QQ", *entry) for entry in entries.items())
    header = b"\x7fELF\x02\x01\x01".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 3, number, 1, 0, 64, 0, 0, 64, 56, 4, 64, 0, 0)
    header += _segment(_LOAD, _READ_RUN, 0, dynamic_at)
    header += _segment(_LOAD, _READ_WRITE, dynamic_at, len(dynamic))
    header += _segment(_DYNAMIC, _READ_WRITE, dynamic_at, len(dynamic))
    header += _segment(_STACK, _READ_WRITE, 0, 0)
    return (header + body).ljust(dynamic_at, b"\0") + dynamic


def _segment(kind: int, access: int, start: int, size: int) -> bytes:
    return struct.pack("<IIQQQQQQ", kind, access, start, start, start, size, size, _PAGE if kind == _LOAD else 8)


def _hash_table(names: list[str]) -> bytes:
    """The System V table. Every symbol of every later library is looked up here first, so its chains are short."""
    buckets = [0] * (2 * len(names) + 1)
    chains = [0]
    for index, name in enumerate(names, 1):
        value = 0
        for byte in name.encode():
            value = (value << 4) + byte
            value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
        chains.append(buckets[value % len(buckets)])
        buckets[value % len(buckets)] = index
    words = [len(buckets), len(chains), *buckets, *chains]
    return struct.pack(f"<{len(words)}I", *words)
