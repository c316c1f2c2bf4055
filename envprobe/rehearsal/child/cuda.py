"""torch.cuda and torch.accelerator, answered from the pretended cards."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from . import cards
from .cards import Memory
from .pretended import Pretended, PretendedRecord, raise_as_real, returns

_NO_OPS = (
    "init _lazy_init synchronize empty_cache empty_host_cache set_stream manual_seed manual_seed_all set_rng_state "
    "ipc_collect reset_accumulated_memory_stats reset_peak_memory_stats set_per_process_memory_fraction "
    "set_sync_debug_mode _set_allocator_settings"
)


class PretendedStream(Pretended, contextlib.ContextDecorator):
    """Or an event, or a context: there is never anything to wait for."""

    cuda_stream = native_handle = stream_id = cuda_event = priority = 0
    query = returns(True)
    elapsed_time = returns(1.0)
    priority_range = staticmethod(returns((0, -1)))

    @property
    def device(self) -> Any:
        return torch.device("cuda", Memory.card)

    @property
    def device_index(self) -> int:
        return Memory.card


class PretendedGpuGenerator(Pretended):
    def get_state(self) -> Any:
        """A seed and an offset."""
        return torch.zeros(16, dtype=torch.uint8, device="cpu")


def install() -> None:
    stream = PretendedStream()
    answers: dict[str, Any] = {
        "is_available": lambda: bool(cards.visible()),
        "device_count _device_count_nvml _raw_device_count_nvml": lambda: len(cards.visible()),
        "current_device current_device_index current_device_idx": lambda: Memory.card,
        "set_device set_device_index set_device_idx": _select,
        "get_device_name": lambda device=None: _card(device).name,
        "get_device_properties": _properties,
        "is_bf16_supported": returns(True),
        "mem_get_info get_memory_info": _free_and_total,
        "memory_stats": _statistics,
        # The engine is never told of the peak. Unfused operators can hold more than a compiled model does, and a
        # refusal for lack of memory must be certain.
        "memory_allocated memory_reserved max_memory_allocated max_memory_reserved": lambda *_, **__: Memory.live,
        "current_stream default_stream stream device_index use_mem_pool": returns(stream),
        "is_current_stream_capturing can_device_access_peer": returns(False),
        "get_rng_state": lambda *_, **__: torch.get_rng_state(),
        "graph_pool_handle": returns((0, 0)),
        "memory_snapshot": returns([]),
        "get_sync_debug_mode": returns(0),
        "current_blas_handle": returns(0),
        _NO_OPS: returns(),
    }
    for module in (torch.cuda, torch.cuda.memory, getattr(torch, "accelerator", None)):
        for names, answer in answers.items():
            for name in filter(functools.partial(hasattr, module), names.split()):
                setattr(module, name, _dressed_as(getattr(module, name), answer))
    torch.cuda.get_device_capability = lambda device=None: (_card(device).major, _card(device).minor)
    for name in ("Stream", "ExternalStream", "Event", "MemPool"):
        setattr(torch.cuda, name, type(f"Pretended{name}", (PretendedStream,), {}))
    torch.Stream, torch.Event = torch.cuda.Stream, torch.cuda.Event
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = returns()
    torch.Tensor.record_stream = returns()
    torch._C._cuda_getCurrentRawStream = returns(0)
    torch._C._cuda_getDeviceCount = lambda: len(cards.visible())
    torch._C._accelerator_setAllocatorSettings = returns()
    torch.Generator = _PretendedGeneratorType("Generator", (), {"real": torch.Generator})
    torch.cuda.default_generators = tuple(PretendedGpuGenerator() for _ in cards.installed)
    torch.compile = lambda model=None, **options: model if model is not None else lambda function: function


def _dressed_as(original: Callable[..., Any], answer: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps a table of torch's functions, and objects to one object under two names."""
    return functools.wraps(original)(lambda *args, **kwargs: answer(*args, **kwargs))


class _PretendedGeneratorType(type):
    real: Any

    def __call__(cls, device: object = None) -> Any:
        return cls.real()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.real)


def _index(device: Any) -> int:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return Memory.card if index is None else int(index)


def _card(device: Any) -> PretendedRecord:
    if _index(device) >= len(cards.visible()):
        raise_as_real(RuntimeError("CUDA error: invalid device ordinal"))
    return cards.visible()[_index(device)]


def _select(device: Any) -> None:
    _card(device)
    Memory.card = _index(device)


def _properties(device: Any = None) -> PretendedRecord:
    card = _card(device)
    return PretendedRecord(
        name=card.name,
        uuid=card.uuid.removeprefix("GPU-"),
        major=card.major,
        minor=card.minor,
        total_memory=card.total,
        multi_processor_count=card.multiprocessors,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=card.shared_kib << 10,
        shared_memory_per_multiprocessor=(card.shared_kib + 1) << 10,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        L2_cache_size=40 << 20,
        warp_size=32,
        is_integrated=False,
        gcnArchName=card.name,
        pci_domain_id=0,
        pci_bus_id=card.index,
        pci_device_id=0,
    )


def _free_and_total(device: Any = None) -> tuple[int, int]:
    card = _card(device)
    return max(card.total - card.used - Memory.live, 0), card.total


def _statistics(*args: object, **kwargs: object) -> dict[str, int]:
    kinds = ("allocated", "reserved", "active", "requested")
    return {f"{kind}_bytes.all.{when}": Memory.live for kind in kinds for when in ("current", "peak")}
