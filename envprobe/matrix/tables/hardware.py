"""GPUs by name, and the drivers that each CUDA release needs."""

from typing import Literal

from envprobe.matrix.store import Table, Words, loader

Vendor = Literal["nvidia", "amd"]
Segment = Literal["datacenter", "workstation", "consumer", "integrated"]


class CardFigures(Table, frozen=True):
    mib: int | tuple[int, ...] = ()
    ecc_mib: int | None = None
    cuda_gib: float | None = None
    seen: tuple[Literal["mib", "ecc_mib", "cuda_gib"], ...] = ()


class CardFamily(Table, frozen=True):
    vendor: Vendor
    segment: Segment
    cards: dict[str, CardFigures]
    capability: str | None = None
    gfx_target: str | None = None
    p2p: bool | None = None


class CudaDrivers(Table, frozen=True):
    floor: dict[str, str]
    shipped: dict[str, str]
    levels_without_toolkit: dict[str, str]
    drivers: Words


class HardwareTable(Table, frozen=True):
    family: tuple[CardFamily, ...]
    cuda: CudaDrivers


hardware_table = loader("hardware", HardwareTable)
