"""What can be believed of a host that came from a file, which anyone may have edited or cut short."""

from typing import Any, TypeVar

from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.host import MOST_GPUS, Environment, Host
from envprobe.support.versions import is_capability, parse_version

_Interpreter = TypeVar("_Interpreter", bound=Environment)
_OF_INTERPRETER = {
    "python": ("version",),
    "torch": ("version", "cuda", "hip"),
    "nccl": ("version",),
    "cudnn": ("version",),
    "nvjitlink": ("version",),
}
_OF_MACHINE = {
    "system": ("glibc", "gcc", "clang", "cmake", "nvcc"),
    "driver": ("version", "library_version", "cuda_compat_version", "cuda_version"),
}


def require_few_gpus(gpus: object, name: str) -> None:
    if isinstance(gpus, list | tuple) and len(gpus) > MOST_GPUS:
        raise InputError(f"{name}: more than {MOST_GPUS:,} GPUs")


def sound_host(host: Host, name: str) -> Host:
    """The host with each fact that cannot be so made unknown, and the reason in `missing`."""
    require_few_gpus(host.gpus, name)
    missing: dict[str, str] = {}
    host = _with_real_versions(host, _OF_INTERPRETER | _OF_MACHINE, missing)
    others = {path: _with_real_versions(other, _OF_INTERPRETER, {}) for path, other in host.environments.items()}
    gpus = list(host.gpus or ())
    for index, gpu in enumerate(gpus):
        if gpu.compute_capability is not None and not is_capability(gpu.compute_capability):
            gpus[index] = replace(gpu, compute_capability=None)
            missing["gpus.compute_capability"] = "what the file gives is not a capability, such as 8.0"
    topology = host.topology
    for key in ("links", "p2p_pairs"):
        rows = getattr(topology, key) or ()
        if len(rows) > MOST_GPUS or any(len(row) != len(rows) for row in rows):
            topology = _without(topology, key)
            missing[f"topology.{key}"] = "the file's table does not have a row and a column for each GPU"
    return replace(
        host, gpus=host.gpus and tuple(gpus), topology=topology, environments=others, missing=host.missing | missing
    )


def _with_real_versions(owner: _Interpreter, keys: dict[str, tuple[str, ...]], missing: dict[str, str]) -> _Interpreter:
    for section, names in keys.items():
        for name in names:
            text = getattr(getattr(owner, section), name)
            if isinstance(text, str) and parse_version(text) is None:
                owner = replace(owner, **{section: _without(getattr(owner, section), name)})
                missing[f"{section}.{name}"] = "what the file gives is not a version"
    return owner


def _without(record: Any, name: str) -> Any:
    return replace(record, **{name: None})
