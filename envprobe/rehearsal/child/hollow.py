"""Tensors that take no memory.

A hollow tensor is a plain meta tensor, so that the engines' subclasses of Parameter keep working. Its storage notes
where it pretends to be. If it is small and was computed from known values, the storage holds those too, on the CPU.
Every function here expects torch's function modes to be off.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from . import cards, stages
from .cards import Memory
from .pretended import Unrehearsable, raise_as_real

CPU = torch.device("cpu")
META = torch.device("meta")
SMALL_BYTES = 4 << 20
# Later, what is live depends on kernels and on a cache that were not really sized.
_STAGES_THAT_RUN_OUT = ("construction", "weights")


class Contents:
    """What is known of one storage."""

    _next_address = 1 << 46

    def __init__(self, place: str, size: int) -> None:
        self.charged = 0
        self.place = place
        self.values: Any = None
        # A view of the host's memory keeps its values, whichever kernel it is handed to.
        self.is_view_of_host = False
        self.is_blank = False
        # Stands for each value that is not known. One is a valid token, count, index and scale.
        self.made_up = 1
        # The parameters, never loaded, that it was computed from.
        self.unloaded: frozenset[str] = frozenset()
        self.address = Contents._next_address
        Contents._next_address += (size // 512 + 1) * 512

    def charge(self, size: int) -> None:
        if stages.current in _STAGES_THAT_RUN_OUT:
            _make_room(size)
        self.charged = size
        Memory.live += size
        Memory.peak = max(Memory.peak, Memory.live)

    def __del__(self) -> None:
        Memory.live -= self.charged


def _make_room(size: int) -> None:
    card = cards.current()
    if Memory.live + size > card.total - card.used:
        gc.collect()
    if Memory.live + size > card.total - card.used:
        message = (
            f"CUDA out of memory. Tried to allocate {size / 2**20:.2f} MiB. GPU {Memory.card} has a total capacity of "
            f"{card.total / 2**30:.2f} GiB, of which {Memory.live / 2**30:.2f} GiB is allocated by PyTorch."
        )
        raise_as_real(torch.cuda.OutOfMemoryError(message))


def contents(tensor: Tensor) -> Contents:
    storage = tensor.untyped_storage()
    found: Contents | None = getattr(storage, "contents", None)
    return found or settle(tensor, "cuda")


def is_fresh(tensor: Tensor) -> bool:
    return tensor.is_meta and not hasattr(tensor.untyped_storage(), "contents")


def settle(tensor: Tensor, place: str, *, charged: bool = True) -> Contents:
    storage = tensor.untyped_storage()
    made = storage.contents = Contents(place, storage.nbytes())
    if place == "cuda" and charged:
        made.charge(storage.nbytes())
    return made


def is_small(tensor: Tensor) -> bool:
    return bool(tensor.untyped_storage().nbytes() <= SMALL_BYTES)


def make(shape: Iterable[int], dtype: torch.dtype, place: str) -> Tensor:
    tensor = torch.empty(tuple(shape), dtype=dtype, device=META)
    settle(tensor, place)
    return tensor


def view_of(real: Tensor, place: str, *, charged: bool = False) -> Tensor:
    """A hollow tensor that shares a real one's values."""
    whole = torch.empty(real.untyped_storage().nbytes() // real.element_size(), dtype=real.dtype, device=META)
    settle(whole, place, charged=charged).values = real.untyped_storage()
    return whole.as_strided(real.shape, real.stride(), real.storage_offset())


def is_known(tensor: Tensor) -> bool:
    return not tensor.is_meta or contents(tensor).values is not None


def real(tensor: Tensor) -> Tensor:
    """Its values. Those that are not known are made up, and that is noted."""
    if not tensor.is_meta:
        return tensor
    values = contents(tensor).values
    if values is not None:
        empty = torch.empty(0, dtype=tensor.dtype, device=CPU)
        return empty.set_(values, tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.numel() > 1 << 28:
        raise Unrehearsable("the values of a large tensor were asked for")
    if tensor.numel():
        stages.guessed("the values of a tensor")
    return torch.full(tensor.shape, contents(tensor).made_up, dtype=torch.uint8, device=CPU).to(tensor.dtype)


def as_number(tensor: Tensor) -> Any:
    """For one that stands where a size or an index is wanted."""
    return real(tensor).item() if tensor.is_meta and not tensor.dim() else tensor


def remember(tensor: Tensor, values: Tensor) -> None:
    contents(tensor).values = torch.zeros(
        tensor.untyped_storage().nbytes(), dtype=torch.uint8, device=CPU
    ).untyped_storage()
    real(tensor).copy_(values)


def forget(tensor: Tensor) -> None:
    """After something that is not known was written to it."""
    if tensor.is_meta:
        held = contents(tensor)
        held.is_blank = False
        if not held.is_view_of_host:
            held.values = None


def tensors_in(values: Iterable[object]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[0], float):
            found += tensors_in(value)
    return found


def mapped(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    if type(value) is dict:
        return {key: mapped(change, item) for key, item in value.items()}
    return value
