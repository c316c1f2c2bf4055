"""The pretended GPUs: which are visible, how much of one is taken, and what NVML says of them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .pretended import PretendedRecord, returns

installed: list[PretendedRecord] = []


class Memory:
    """Of the card that this process uses."""

    card = 0
    live = 0
    peak = 0


def install(machine: Mapping[str, Any], chips: Mapping[str, Mapping[str, int]]) -> None:
    for index, card in enumerate(machine["cards"]):
        major, minor = map(int, card["capability"].split("."))
        known = [name for name in chips if float(name) <= float(card["capability"])] or list(chips)[:1]
        installed.append(
            PretendedRecord(
                index=index,
                name=card["name"],
                uuid=card["uuid"] or f"GPU-{index:08x}-0000-0000-0000-000000000000",
                major=major,
                minor=minor,
                total=card["memory_bytes"],
                used=card["used_bytes"],
                **chips[max(known, key=float)],
            )
        )
    if visible():
        # NVIDIA's CuTe DSL asks the driver itself, and takes any card for a B200 if that fails.
        card = visible()[0]
        os.environ.setdefault("CUTE_DSL_ARCH", f"sm_{card.major}{card.minor}{'a' if card.major >= 9 else ''}")


def visible() -> list[PretendedRecord]:
    """As CUDA reads CUDA_VISIBLE_DEVICES: the list ends at the first entry that names no card."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is None:
        return installed
    found = []
    for entry in map(str.strip, wanted.split(",")):
        named = [card for card in installed if entry == str(card.index) or (entry[4:] and card.uuid.startswith(entry))]
        if not named:
            break
        found.append(named[0])
    return found


def current() -> PretendedRecord:
    return visible()[Memory.card]


def pretend_nvml(machine: Mapping[str, Any], nvml: Any) -> None:
    """A handle is the card itself. What is not answered here is "not supported", and the real library never loads."""
    if not hasattr(nvml, "_nvmlGetFunctionPointer"):
        return

    def not_supported(name: str) -> None:
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)

    def by_index(index: int) -> PretendedRecord:
        if not 0 <= index < len(installed):
            raise nvml.NVMLError(nvml.NVML_ERROR_INVALID_ARGUMENT)
        return installed[index]

    def by_uuid(uuid: str) -> PretendedRecord:
        return by_index(next((card.index for card in installed if card.uuid.startswith(uuid)), -1))

    def memory(card: PretendedRecord, *args: object, **kwargs: object) -> PretendedRecord:
        return PretendedRecord(total=card.total, used=card.used, free=card.total - card.used, reserved=0)

    nvml._nvmlGetFunctionPointer = not_supported
    nvml.nvmlInit = nvml.nvmlInitWithFlags = nvml.nvmlShutdown = returns()
    nvml.nvmlSystemGetDriverVersion = returns(machine["driver_version"] or "999.0")
    nvml.nvmlDeviceGetCount = returns(len(installed))
    nvml.nvmlDeviceGetHandleByIndex = by_index
    nvml.nvmlDeviceGetHandleByUUID = by_uuid
    nvml.nvmlDeviceGetIndex = lambda card: card.index
    nvml.nvmlDeviceGetName = lambda card: card.name
    nvml.nvmlDeviceGetUUID = lambda card: card.uuid
    nvml.nvmlDeviceGetCudaComputeCapability = lambda card: (card.major, card.minor)
    nvml.nvmlDeviceGetMemoryInfo = memory
    nvml.nvmlDeviceGetP2PStatus = returns(nvml.NVML_P2P_STATUS_NOT_SUPPORTED if machine["nvlink"] is False else 0)
    nvml.nvmlDeviceGetComputeRunningProcesses = returns([])
