"""What torch and the engines were built for, and which CUDA libraries they would load."""

import os
import re
from collections.abc import Callable, Sequence

from envprobe.facts.host import Absent, Extension, Library, Torch
from envprobe.probe.elf import Elf, Linkage
from envprobe.probe.loader import Loader
from envprobe.probe.tree import DISK, Missing
from envprobe.support.cache import cached, file_stamp

_CUDA_TARGETS = rb"\x00((?:sm|compute)_\d+[a-z]?(?: (?:sm|compute)_\d+[a-z]?)*)(?=\x00)"
_HIP_TARGETS = rb"\x00(gfx[0-9a-f]+[\w:+-]*(?:[ ;]gfx[\w:+-]+)*)(?=\x00)"
# The string argument of one function. A bare "__cxx11" is also found in builds with the old ABI.
_ABI_MARK = rb"torchCheckFailEPKcS2_jRK(NSt7__cxx11|Ss)"


def read_torch(folder: str, missing: Missing) -> Torch:
    """From torch's own files: its metadata does not say which CUDA it was built for."""
    source = DISK.text(f"{folder}/version.py") or ""
    assigned = re.findall(r"^(\w+)(?::[^=\n]+)? ?= ?(?:None|['\"]([^'\"]*))", source, re.MULTILINE)
    values: dict[str, str | Absent] = {name: value or False for name, value in assigned}
    if not values.get("__version__"):
        missing["torch"] = f"{folder}/version.py could not be read"
        return Torch()
    cuda, hip = values.get("cuda"), values.get("hip", False)
    architectures: tuple[str, ...] | None = ()
    if cuda or hip:
        lists = _found(f"{folder}/lib/libtorch_python.so", b".rodata", _HIP_TARGETS if hip else _CUDA_TARGETS)
        architectures = tuple(re.split("[ ;]", max(lists, key=len))) if lists else None
    if architectures is None:
        missing["torch.architectures"] = f"{folder}/lib/libtorch_python.so is unreadable or names none"
    marks = _found(f"{folder}/lib/libc10.so", b".dynstr", _ABI_MARK)
    if not marks:
        missing["torch.cxx11_abi"] = f"{folder}/lib/libc10.so is unreadable or does not show it"
    return Torch(values["__version__"], cuda, hip, architectures, marks != ["Ss"] if marks else None)


class TorchLibraries:
    """The libraries that importing a CUDA build of torch would bring in."""

    def __init__(self, folder: str, search_path: Sequence[str], loader: Loader, missing: Missing) -> None:
        self._folder = folder
        self._search_path = search_path
        self._loader = loader
        self._missing = missing
        # conda keeps the file in the environment's lib folder, which is then its $ORIGIN.
        self._core = Elf(os.path.realpath(f"{folder}/lib/libtorch_cuda.so"))
        self._chain = [self._core.linkage()]

    def nccl(self) -> Library:
        if self._core and not _needs(self._chain[0], "libnccl.so"):
            built_in = _nccl_version(self._core.path)
            return Library(built_in, self._core.path) if built_in else self._unknown("nccl", "torch links to none")
        return self._library("nccl", "libnccl.so", self._chain, _nccl_version)

    def cudnn(self) -> Library:
        return self._library("cudnn", "libcudnn.so", self._chain, _cudnn_version)

    def nvjitlink(self) -> Library:
        cusparse = _needs(self._chain[0], "libcusparse.so")
        path = cusparse and self._find(cusparse, self._chain)
        if cusparse and not path:
            return self._unknown("nvjitlink", f"{cusparse}, which would load it, was not found")
        chain = [Elf(path).linkage(), *self._chain] if path else self._chain
        soname = _needs(chain[0], "libnvJitLink.so")
        # Newer releases load the wheel's copy by hand, before the loader can pick another from LD_LIBRARY_PATH.
        own = self._in_wheels(soname) if soname and soname not in self._loader.preloaded else None
        if own and b"preloading nvjitlink" in (DISK.data(f"{self._folder}/__init__.py") or b""):
            return Library(_nvjitlink_version(own), own)
        return self._library("nvjitlink", "libnvJitLink.so", chain, _nvjitlink_version)

    def _library(self, fact: str, stem: str, chain: list[Linkage], version_of: Callable[[str], str | None]) -> Library:
        soname = _needs(chain[0], stem)
        if soname is None:
            return self._unknown(
                fact, "torch does not link to it" if self._core else f"{self._core.path} is unreadable"
            )
        path = self._find(soname, chain)
        if path is None:
            return Library(version=False)
        if (version := version_of(path)) is None:
            self._unknown(fact, f"{path} does not show its version")
        return Library(version, path)

    def _find(self, soname: str, chain: list[Linkage]) -> str | None:
        return self._loader.find(soname, chain) or self._in_wheels(soname)

    def _in_wheels(self, soname: str) -> str | None:
        """Where torch looks by itself when the loader fails."""
        wheels = (f"{top}/nvidia/{name}" for top in self._search_path for name in DISK.names(f"{top}/nvidia"))
        return next(filter(os.path.exists, (f"{wheel}/lib/{soname}" for wheel in wheels)), None)

    def _unknown(self, fact: str, reason: str) -> Library:
        self._missing[f"{fact}.version"] = reason
        return Library()


def read_extension(folder: str, prefixes: Sequence[str]) -> Extension | None:
    """Of the first compiled module in a package whose name starts with one of the prefixes."""
    paths = (
        f"{folder}/{within}/{name}"
        for within, start in map(os.path.split, prefixes)
        for name in DISK.names(f"{folder}/{within}")
        if name.startswith(start) and name.endswith(".so")
    )
    module = next(filter(None, map(Elf, paths)), None)
    if module is None:
        return None
    runtime = re.search(r"\.so\.(\d+)", _needs(module.linkage(), "libcudart") or "")
    glibc = [name[6:] for name in module.symbol_versions() if re.fullmatch(r"GLIBC_\d+(\.\d+)+", name)]
    return Extension(int(runtime[1]) if runtime else False, _newest(glibc))


def _needs(linkage: Linkage, stem: str) -> str | None:
    return next((name for name in linkage.needed if name.startswith(stem)), None)


def _nccl_version(path: str) -> str | None:
    return _newest(_found(path, b".rodata", rb"NCCL version (\d+\.\d+\.\d+)\D")) or _version_in_name(path)


def _cudnn_version(path: str) -> str | None:
    header = f"{os.path.dirname(os.path.dirname(path))}/include/cudnn_version.h"
    parts = dict(re.findall(r"#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) (\d+)", DISK.text(header) or ""))
    return _version_in_name(path) or ("{MAJOR}.{MINOR}.{PATCHLEVEL}".format(**parts) if len(parts) == 3 else None)


def _nvjitlink_version(path: str) -> str | None:
    """Each release adds entry points named for itself, and it is these that cuSPARSE asks for."""
    marks = _found(path, b".dynstr", rb"__nvJitLinkCreate_(\d+_\d+)\x00")
    return _newest([mark.replace("_", ".") for mark in marks])


def _version_in_name(path: str) -> str | None:
    match = re.search(r"\.so\.(\d+\.\d+\.\d+)$", os.path.realpath(path))
    return match[1] if match else None


def _newest(versions: list[str]) -> str | None:
    return max(versions, key=lambda version: [int(part) for part in version.split(".")], default=None)


def _found(path: str, section: bytes, pattern: bytes) -> list[str]:
    if not os.access(path, os.R_OK):
        return []
    return cached(f"{pattern!r} in {path}", file_stamp([path]), lambda: sorted({*Elf(path).search(section, pattern)}))
