"""What can be believed of a host that came from a file, which anyone may have edited or cut short."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.host import MOST_GPUS, Host
from envprobe.facts.traits import Trait, names_with
from envprobe.support.versions import is_capability, parse_version

_Record = TypeVar("_Record", bound=Struct)
_FORMS: dict[Trait, tuple[Callable[[str], object], str]] = {
    Trait.VERSION: (parse_version, "a version"),
    Trait.CAPABILITY: (is_capability, "a capability, such as 8.0"),
}


def require_few_gpus(gpus: object, name: str) -> None:
    if isinstance(gpus, list | tuple) and len(gpus) > MOST_GPUS:
        raise InputError(f"{name}: more than {MOST_GPUS:,} GPUs")


def sound_host(host: Host, name: str) -> Host:
    """The host with each fact that cannot be so made unknown, and the reason in `missing`."""
    require_few_gpus(host.gpus, name)
    missing: dict[str, str] = {}
    host = _well_formed(host, "", missing)
    others = {path: _well_formed(other, "", {}) for path, other in host.environments.items()}
    topology = host.topology
    for key in ("links", "p2p_pairs"):
        rows = getattr(topology, key) or ()
        if len(rows) > MOST_GPUS or any(len(row) != len(rows) for row in rows):
            topology = _without(topology, key)
            missing[f"topology.{key}"] = "the file's table does not have a row and a column for each GPU"
    return replace(host, topology=topology, environments=others, missing=host.missing | missing)


def _well_formed(record: _Record, prefix: str, missing: dict[str, str]) -> _Record:
    changes: dict[str, Any] = {}
    for trait, (is_right, noun) in _FORMS.items():
        for name in names_with(type(record), trait):
            text = getattr(record, name)
            if isinstance(text, str) and not is_right(text):
                changes[name] = None
                missing[prefix + name] = f"what the file gives is not {noun}"
    for name in record.__struct_fields__:
        value = getattr(record, name)
        if isinstance(value, Struct):
            changes[name] = _well_formed(value, f"{prefix}{name}.", missing)
        elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
            changes[name] = tuple(_well_formed(item, f"{prefix}{name}.", missing) for item in value)
    return replace(record, **changes)


def _without(record: Any, name: str) -> Any:
    return replace(record, **{name: None})
