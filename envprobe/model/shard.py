"""What the first bytes of a weights file say: its tensors, and whether the rest of it is there."""

import json
import re
from typing import Any

from msgspec import Struct

from envprobe.facts.model import Defect, Tensor
from envprobe.matrix.tables.models import checkpoints_table
from envprobe.model.source import Source
from envprobe.support.text import size

# The safetensors library's own limit.
MAX_HEADER_BYTES = 100_000_000
LFS_START = b"version https://git-lfs.github.com/spec/"
MAX_LFS_BYTES = 1024
LENGTH_BYTES = 8
_MAX_TENSOR_BYTES = 2**60


class Shard(Struct, frozen=True):
    tensors: dict[str, Tensor] | None = None
    # What the weights take once the file is whole.
    weight_bytes: int | None = None
    defect: Defect | None = None


def read_shard(source: Source, name: str) -> Shard:
    file_bytes = source.files[name]
    is_safetensors = name.endswith(".safetensors")
    start = source.read(name, source.read_ahead if is_safetensors else MAX_LFS_BYTES)
    if start.startswith(LFS_START):
        stated = re.search(rb"\nsize (\d{1,18})\b", start)
        return Shard(None, int(stated[1]) if stated else None, lfs_pointer(name))
    if len(start) <= LENGTH_BYTES:
        return Shard(defect=Defect("truncated-shard", name, f"it holds {size(len(start))}"))
    if is_safetensors:
        return _safetensors(source, name, start, file_bytes)
    if name.endswith(".gguf") and not start.startswith(b"GGUF"):
        return Shard(defect=Defect("corrupt-shard", name, "it does not start as a GGUF file does"))
    return Shard(weight_bytes=file_bytes)


def lfs_pointer(name: str) -> Defect:
    return Defect("lfs-pointer", name, "it is a Git LFS pointer, not the file itself")


def _safetensors(source: Source, name: str, start: bytes, file_bytes: int | None) -> Shard:
    length = int.from_bytes(start[:LENGTH_BYTES], "little")
    header_end = LENGTH_BYTES + length
    if length > MAX_HEADER_BYTES:
        detail = f"its header claims {size(length)}, and the format allows {size(MAX_HEADER_BYTES)}"
        return Shard(defect=Defect("corrupt-shard", name, detail))
    if file_bytes is not None and header_end > file_bytes:
        return Shard(defect=Defect("truncated-shard", name, f"it ends inside its header, after {size(file_bytes)}"))
    header = (start if header_end <= len(start) else source.read(name, header_end))[LENGTH_BYTES:header_end]
    try:
        entries = json.loads(header.decode())
        tensors, data_bytes = tensors_in(entries)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return Shard(defect=Defect("corrupt-shard", name, "its header is not a safetensors header"))
    if refusal := _refusal(entries, tensors):
        return Shard(defect=Defect("corrupt-shard", name, refusal))
    whole_bytes = header_end + data_bytes
    defect = None
    if file_bytes is not None and file_bytes != whole_bytes:
        detail = f"it holds {file_bytes:,} bytes, and its header describes {whole_bytes:,}"
        defect = Defect("truncated-shard" if file_bytes < whole_bytes else "corrupt-shard", name, detail)
    return Shard(tensors, data_bytes, defect)


def _refusal(header: dict[str, Any], tensors: dict[str, Tensor]) -> str | None:
    """Why the safetensors library would not open a file with this well-formed header."""
    notes = header.get("__metadata__")
    if notes is not None and not (isinstance(notes, dict) and all(isinstance(it, str) for it in notes.values())):
        return "its __metadata__ holds something other than text"
    bits = checkpoints_table().dtype_bits
    for name, (dtype, shape, size_bytes) in tensors.items():
        if dtype not in bits:
            return f"{name:.100} has the unknown dtype {dtype:.20}"
        if _values_in(shape) * bits[dtype] != size_bytes * 8:
            return f"the shape of {name:.100} does not match its {size_bytes:,} bytes"
    reached = 0
    for (begin, end), name in sorted((header[name]["data_offsets"], name) for name in tensors):
        if begin != reached:
            return f"{name:.100} {'follows a gap' if begin > reached else 'overlaps another tensor'}"
        reached = end
    return None


def _values_in(shape: tuple[int, ...]) -> int:
    """-1 for a shape that no tensor has. Its product could take minutes to work out."""
    count = 1
    for length in shape:
        count *= length
        if length < 0 or count >= 2**64:
            return -1
    return count


def tensors_in(header: dict[str, Any]) -> tuple[dict[str, Tensor], int]:
    """The tensors, and where the last one ends."""
    tensors = {}
    last = 0
    for name, entry in header.items():
        if name != "__metadata__":
            dtype, shape, (begin, end) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
            # The sum is a whole number only if each term is.
            if not (type(dtype) is str and type(sum(shape, begin + end)) is int and 0 <= begin <= end):
                raise ValueError(name)
            tensors[name] = Tensor(dtype, shape, end - begin)
            last = max(last, end)
    if last > _MAX_TENSOR_BYTES:
        raise ValueError(last)
    return tensors, last
