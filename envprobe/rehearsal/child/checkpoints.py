"""Reads checkpoints without their weights: each tensor comes out hollow, with its shape and dtype."""

from __future__ import annotations

import json
from typing import Any

import torch

from . import hollow, seams
from .pretended import Pretended, Unrehearsable, call_as_asked
from .seams import Function

# safetensors' own limit.
_MOST_HEADER_BYTES = 100_000_000
_DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "U16": "uint16",
    "I16": "int16",
    "U32": "uint32",
    "I32": "int32",
    "U64": "uint64",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
}


def install() -> None:
    seams.after_import("safetensors", _pretend_safetensors)
    seams.replace(["safetensors.torch:load_file"], lambda original: _load_file)
    torch.load = _hollow_load(torch.load)


def _pretend_safetensors(safetensors: Any) -> None:
    PretendedFile.really_open = safetensors.safe_open
    safetensors.safe_open = PretendedFile


class PretendedFile:
    """`safe_open` over a file's header. The rest of the file need not be there: `check` judges its length."""

    really_open: Any

    def __init__(self, filename: Any, framework: str = "pt", device: object = "cpu", **kwargs: object) -> None:
        self._place = "cuda" if isinstance(device, int) else torch.device(device).type
        try:
            with open(filename, "rb") as file:
                length = int.from_bytes(file.read(8), "little")
                self._entries = json.loads(file.read(length if length <= _MOST_HEADER_BYTES else 0))
        except (OSError, ValueError):
            self._entries = None
        if not isinstance(self._entries, dict):
            # So that the refusal is in the library's own words.
            call_as_asked(PretendedFile.really_open, filename, framework)
        self._metadata = self._entries.pop("__metadata__", None)

    def __enter__(self) -> PretendedFile:
        return self

    def __exit__(self, *args: object) -> None:
        pass

    def metadata(self) -> Any:
        return self._metadata

    def keys(self) -> list[str]:
        return sorted(self._entries)

    def offset_keys(self) -> list[str]:
        return sorted(self._entries, key=lambda name: self._entries[name]["data_offsets"])

    def get_tensor(self, name: str) -> Any:
        entry = self._entries[name]
        with torch._C.DisableTorchFunction():
            return hollow.make(entry["shape"], getattr(torch, _DTYPES[entry["dtype"]]), self._place)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def get_slice(self, name: str) -> PretendedSlice:
        return PretendedSlice(self.get_tensor(name), self._entries[name]["dtype"])


class PretendedSlice(Pretended):
    def __init__(self, tensor: Any, dtype: str) -> None:
        self._tensor = tensor
        self._dtype = dtype

    def get_shape(self) -> list[int]:
        return list(self._tensor.shape)

    def get_dtype(self) -> str:
        return self._dtype

    def __getitem__(self, index: object) -> Any:
        return self._tensor[index]


def _load_file(filename: Any, device: object = "cpu", **kwargs: object) -> dict[str, Any]:
    return PretendedFile(filename, device=device).get_tensors()


def _hollow_load(load: Function) -> Function:
    def pretended(f: Any, map_location: object = None, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("weights_only") is False:
            raise Unrehearsable("a rehearsal runs no code from a pickle")
        kwargs.update(weights_only=True, mmap=False)
        # Under this mode torch makes each storage on the meta device, and reads no tensor's record.
        from torch._subclasses.fake_tensor import FakeTensorMode

        with torch._C.DisableTorchFunction():
            with FakeTensorMode():
                loaded = call_as_asked(load, f, "cpu", **kwargs)
            return _on_pretended_cpu(loaded)

    return pretended


def _on_pretended_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_pretended_cpu(item) for key, item in value.items()}
    return hollow.make(value.shape, value.dtype, "cpu") if isinstance(value, torch.Tensor) else value
