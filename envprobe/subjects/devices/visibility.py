"""Which of a host's GPUs a launch can see."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from envprobe.facts.host import Gpu
from envprobe.facts.unknown import Unknown, need
from envprobe.rules.context import Context, derived

CUDA_VARIABLE = "CUDA_VISIBLE_DEVICES"
Fault = Literal["empty", "malformed", "duplicate", "out-of-range", "unknown-uuid"]


class Selection(NamedTuple):
    # Host indices, in CUDA's order.
    indices: tuple[int, ...]
    # The variable that chose them, if one did, and the entry at which the runtime stopped reading it.
    variable: str | None = None
    fault: Fault | None = None
    entry: str = ""
    # How many GPUs there were to choose from.
    offered: int = 0


@derived
def selection(context: Context) -> Selection:
    """How the visible GPUs were chosen, and the entry at which CUDA stopped reading the variable."""
    gpus = need(context.host.gpus, "gpus")
    chosen = Selection(granted(context, gpus))
    if context.launch_or_none is None:
        return chosen
    names = [CUDA_VARIABLE]
    if gpus and gpus[0].vendor == "amd":
        has_own = context.variable("HIP_VISIBLE_DEVICES") is not False
        names = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES" if has_own else CUDA_VARIABLE]
    for name in names:
        text = context.variable(name)
        if text is not False and not chosen.fault:
            chosen = _filtered(context, chosen.indices, name, text)
    return chosen


def most_visible(context: Context) -> int:
    """An upper limit, which the variable's entries give even where the host's GPUs are not all known."""
    try:
        if context.host.gpus_complete or selection(context).variable:
            return len(selection(context).indices)
    except Unknown:
        if context.variable(CUDA_VARIABLE) is False:
            raise
        return len(entries_of(str(context.variable(CUDA_VARIABLE))))
    raise Unknown("gpus.count")


def entries_of(text: str) -> list[str]:
    return [entry.strip() for entry in text.removesuffix(",").split(",")]


def granted(context: Context, gpus: Sequence[Gpu]) -> tuple[int, ...]:
    """What a container or a scheduler hands over. CUDA numbers these from 0."""
    indices = tuple(range(len(gpus)))
    launch = context.launch_or_none
    if launch is None:
        return indices
    grant = need(launch.container.gpus, "launch.container.gpus") if launch.container else "all"
    if isinstance(grant, tuple):
        named = (int(entry) if re.fullmatch("[0-9]{1,9}", entry) else _by_uuid(gpus, entry) for entry in grant)
        indices = tuple(sorted({index for index in named if index in indices and index is not None}))
    return indices[: grant if isinstance(grant, int) else None][: launch.granted_gpus]


def _filtered(context: Context, offered: tuple[int, ...], variable: str, text: str) -> Selection:
    if not text.strip():
        return Selection((), variable, "empty", offered=len(offered))
    gpus = need(context.host.gpus, "gpus")
    entries = entries_of(text)
    by_uuid = entries[0].startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    for entry in entries:
        number = re.match(r"\+?[0-9]{1,9}", entry)
        fault: Fault
        if by_uuid and entry.startswith(entries[0][:4]):
            index = _by_uuid(gpus, entry)
            fault = "unknown-uuid"
        elif by_uuid or number is None:
            index, fault = None, "malformed"
        elif int(number[0]) < len(offered):
            index = offered[int(number[0])]
            fault = "out-of-range"
        elif context.host.gpus_complete:
            index, fault = None, "out-of-range"
        else:
            raise Unknown("gpus.count")
        if index is None or index not in offered:
            return Selection(tuple(chosen), variable, fault, entry, len(offered))
        if index in chosen and not entry.startswith("MIG-"):
            return Selection((), variable, "duplicate", entry, len(offered))
        chosen += [index] if index not in chosen else []
    return Selection(tuple(chosen), variable)


def _by_uuid(gpus: Sequence[Gpu], entry: str) -> int | None:
    """The GPU that a UUID, a unique prefix of one, or the UUID of one of its MIG instances names."""
    wanted = entry[4:].partition("/")[0] if entry.startswith("MIG-GPU-") else entry
    uuids: list[tuple[int, str | None]] = []
    for index, gpu in enumerate(gpus):
        if not wanted.startswith("MIG-"):
            uuids.append((index, gpu.uuid))
        elif isinstance(gpu.mig_devices, tuple):
            uuids += [(index, device.uuid) for device in gpu.mig_devices]
        elif gpu.mig is not False:
            uuids.append((index, None))
    matches = [index for index, uuid in uuids if uuid and uuid.startswith(wanted)]
    if not matches and any(uuid is None for _, uuid in uuids):
        raise Unknown("gpus.uuid")
    return matches[0] if len(matches) == 1 else None


def names_mig(context: Context) -> bool:
    return str(context.variable(CUDA_VARIABLE)).startswith("MIG-")


@derived
def by_cdi_name(context: Context) -> bool:
    """Whether the launch's container is handed its GPUs by a name such as nvidia.com/gpu=all."""
    return any("nvidia.com/gpu=" in word for word in context.launch.words[: context.launch.arguments_at])
