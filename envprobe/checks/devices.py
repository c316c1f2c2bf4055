"""Whether the GPUs that a launch needs are there, visible and fit for use."""

from collections.abc import Callable, Iterator
from functools import partial

from envprobe.facts.host import MOST_GPUS, Gpu
from envprobe.facts.unknown import need
from envprobe.rules.context import Context
from envprobe.rules.result import Change, Result
from envprobe.subjects.command import flags, ranks, settings
from envprobe.subjects.devices import devices
from envprobe.subjects.devices.visibility import CUDA_VARIABLE, entries_of, most_visible, selection
from envprobe.support.text import counted, size

_FAULTS = {
    "empty": "is empty",
    "malformed": "has {entry!r}, which is no GPU's index or UUID",
    "duplicate": "names {entry} twice",
    "out-of-range": "names GPU {entry}, and indices count from 0 among the {offered} there",
    "unknown-uuid": "has a UUID that matches no single GPU",
}
# A CUDA context takes more than this, and a display server or the driver's own reserve less.
_HELD_BY_A_PROCESS = 2**30


def too_few(context: Context) -> Result | None:
    needed = (
        max(settings.places(context), default=-1) + 1
        if settings.ranks(context) <= MOST_GPUS
        else settings.ranks(context)
    )
    if needed <= 1 or _names_mig(context):
        return None
    # DeepSpeed's --include counts the node's own GPUs, and overrides the variable.
    overrides = context.engine == "deepspeed" and any(
        flags.given(context, name) for name in ("--include", "--num_gpus")
    )
    there = len(need(context.host.gpus, "gpus")) if overrides and context.host.gpus_complete else most_visible(context)
    if not 0 < there < needed:
        return None
    sizes = [f"{name.upper()} {n}" for name in ("tp", "pp", "dp") if (n := getattr(settings, name)(context)) > 1]
    split = f" ({' × '.join(sizes)})" if sizes and settings.serves(context) else ""
    hidden = f" through {CUDA_VARIABLE}" if context.variable(CUDA_VARIABLE) is not False and not overrides else ""
    detail = f"The launch needs {counted(needed, 'GPU')} on this node{split}, and sees {there}{hidden}."
    # One stage for each node is how a Ray cluster was meant to be used, and those releases needed no flag for it.
    staged = context.engine == "vllm" and settings.pp(context) > 1 and settings.tp(context) == there
    on_ray = (
        staged
        and not flags.given(context, "--distributed-executor-backend")
        and context.version_in(context.engine_data["turns_to_ray_in"])
    )
    return Result(detail, "warning" if on_ray else None, partial(_within, context, there, needed))


def _within(context: Context, there: int, needed: int) -> Iterator[Change]:
    if name := context.engine_data.get("settings", {}).get("processes"):
        total = there * (settings.nodes(context) if context.engine == "accelerate" else 1)
        yield Change(f"Set {name} to {total}", {name: str(total)})
    if context.engine == "llamafactory":
        yield Change("Leave the number of processes to LLaMA-Factory", env={"NPROC_PER_NODE": False})
    if context.variable(CUDA_VARIABLE) is not False:
        yield from _on_others(context, lambda gpu: False, needed)


def needs_cluster(context: Context) -> Result | None:
    if settings.nodes(context) == 1 or flags.changed(context, "--nnodes") or not ranks.uses_ray_cluster(context):
        return None
    wanted = settings.tp(context) * settings.pp(context) * settings.dp(context)
    detail = f"The launch needs {counted(wanted, 'GPU')}, and this node has {settings.ranks(context)} of them."
    return Result(detail, "info" if ranks.has_other_nodes(context) else None)


def none_visible(context: Context) -> Result | None:
    chosen = selection(context)
    if chosen.indices or not context.host.gpus:
        return None
    if chosen.variable is None or (chosen.fault == "out-of-range" and not chosen.offered):
        return Result("The container or job is given no GPU.")
    return Result(_fault(context), changes=partial(_mended_variable, context))


def partly_visible(context: Context) -> Result | None:
    chosen = selection(context)
    # -1 is the documented way to end the list.
    if not chosen.fault or not chosen.indices or chosen.entry == "-1":
        return None
    detail = f"{_fault(context)} Only {counted(len(chosen.indices), 'GPU')} before that entry can be seen."
    return Result(detail, changes=partial(_mended_variable, context))


def _fault(context: Context) -> str:
    chosen = selection(context)
    return f"{chosen.variable} {_FAULTS[str(chosen.fault)].format(entry=chosen.entry, offered=chosen.offered)}."


def _mended_variable(context: Context) -> Iterator[Change]:
    chosen = selection(context)
    name = str(chosen.variable)
    bare = (
        entry.strip("\"'[] ").removeprefix("cuda:")
        for entry in entries_of(str(context.variable(name)).replace("\uff0c", ","))
    )
    meant = [
        entry
        for entry in dict.fromkeys(bare)
        if entry.isascii() and entry.isdigit() and len(entry) < 9 and int(entry) < chosen.offered
    ]
    if meant:
        yield Change(f"Set {name}={','.join(meant)}", env={name: ",".join(meant)})
    yield Change(f"Unset {name}", env={name: False})


def _names_mig(context: Context) -> bool:
    return str(context.variable(CUDA_VARIABLE)).startswith("MIG-")


def uuid_for_vllm(context: Context) -> Result | None:
    def changes() -> Iterator[Change]:
        if not _names_mig(context):
            indices = ",".join(map(str, devices.visible_indices(context)))
            yield Change("Name the GPUs by index", env={CUDA_VARIABLE: indices, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})

    return Result(
        f"{CUDA_VARIABLE} holds a {'MIG instance' if _names_mig(context) else 'GPU'}'s UUID.", changes=changes
    )


def mig_ranks(context: Context) -> Result | None:
    if settings.ranks(context) < 2:
        return None
    if _names_mig(context):
        return Result(f"The launch starts {settings.ranks(context)} ranks on MIG instances.")
    return _unfit(context, lambda gpu: need(gpu.mig, "gpus.*.mig"), "is in MIG mode", {"mig": "false"})


def mig_without_instances(context: Context) -> Result | None:
    def is_bare(gpu: Gpu) -> bool:
        return bool(gpu.mig) and not need(gpu.mig_devices, "gpus.*.mig_devices")

    return _unfit(context, is_bare, "is in MIG mode and has no instance", {"mig": "false"})


def mig_slice(context: Context) -> Result | None:
    return (
        None
        if _names_mig(context)
        else _unfit(context, lambda gpu: bool(gpu.mig and gpu.mig_devices != 0), "is in MIG mode")
    )


def compute_prohibited(context: Context) -> Result | None:
    def is_prohibited(gpu: Gpu) -> bool:
        return need(gpu.compute_mode, "gpus.*.compute_mode") == "prohibited"

    return _unfit(context, is_prohibited, "admits no compute process", {"compute_mode": "default"})


def exclusive_and_taken(context: Context) -> Result | None:
    def is_taken(gpu: Gpu) -> bool:
        if gpu.compute_mode != "exclusive":
            return False
        own = (context.launch.held_bytes or {}).get(gpu.uuid or "", 0)
        return need(gpu.memory_used_bytes, "gpus.*.memory_used_bytes") - own > _HELD_BY_A_PROCESS

    if context.launch.pid is not None and context.launch.held_bytes is None:
        return None
    return _unfit(context, is_taken, f"admits one process, and another holds over {size(_HELD_BY_A_PROCESS)} on it")


def lost(context: Context) -> Result | None:
    indices = [index for index, gpu in enumerate(need(context.host.gpus, "gpus")) if gpu.lost]
    if not indices:
        return None
    detail = " ".join(f"GPU {index} does not answer." for index in indices)
    used = devices.used_indices(context)
    return Result(detail, "warning" if len(used) == 1 and used[0] not in indices else None)


def ecc_errors(context: Context) -> Result | None:
    return _unfit(
        context,
        lambda gpu: bool(gpu.ecc_uncorrected_errors),
        "has had uncorrectable memory errors since its last reset",
    )


def remap_failed(context: Context) -> Result | None:
    return _unfit(context, lambda gpu: bool(gpu.row_remap_failed), "could not remap a faulty memory row")


def remap_pending(context: Context) -> Result | None:
    return _unfit(context, lambda gpu: bool(gpu.row_remap_pending), "waits for a reset to remap a memory row")


def _unfit(
    context: Context, is_unfit: Callable[[Gpu], bool], what: str, setting: dict[str, str] | None = None
) -> Result | None:
    """A finding on the used GPUs that fail a test, with others to move to and the setting that would mend them."""
    gpus = need(context.host.gpus, "gpus")
    indices = [index for index in devices.used_indices(context) if is_unfit(gpus[index])]
    if not indices:
        return None

    def changes() -> Iterator[Change]:
        if context.launch_or_none and context.engine:
            yield from _on_others(context, is_unfit, settings.ranks(context))
        for fact, value in (setting or {}).items():
            listed = ",".join(map(str, indices))
            command = f"nvidia-smi -i {listed} {'-mig 0' if fact == 'mig' else '-c DEFAULT'}"
            yield Change(f"Run `{command}` as root", assume={f"gpus.{index}.{fact}": value for index in indices})

    return Result(" ".join(f"GPU {index} {what}." for index in indices), changes=changes)


def _on_others(context: Context, is_unfit: Callable[[Gpu], bool], needed: int) -> Iterator[Change]:
    """Inside a container or a job the indices are not the host's, and the choice is not the launch's."""
    if context.launch.container or context.launch.granted_gpus is not None:
        return
    gpus, visible = need(context.host.gpus, "gpus"), devices.visible_indices(context)
    fit = [index for index, gpu in enumerate(gpus) if not is_unfit(gpu)]
    chosen = sorted(sorted(fit, key=lambda index: index not in visible)[:needed])
    if len(chosen) == needed:
        listed = ",".join(map(str, chosen))
        yield Change(f"Use GPU{'s' if needed > 1 else ''} {listed}", env={CUDA_VARIABLE: listed})
