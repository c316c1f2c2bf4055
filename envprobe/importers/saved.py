"""A fingerprint that `probe --json` wrote, alone or under "host" in another of our documents."""

from typing import TypeVar

from msgspec.structs import replace

from envprobe.facts.codec import SCHEMA_VERSION, check_schema_version, decode, field_types
from envprobe.facts.errors import InputError
from envprobe.facts.host import Environment, Host
from envprobe.importers.validate import require_few_gpus, sound_host
from envprobe.support.reading import parse_json
from envprobe.support.secrets import mask_value, without_secret
from envprobe.support.versions import normalise_name

_Interpreter = TypeVar("_Interpreter", bound=Environment)
_HOW = "make one with: envprobe probe --json"


def saved_host(text: str, name: str) -> Host:
    return host_in(parse_json(text, name), name)


def host_in(document: object, name: str) -> Host:
    if not isinstance(document, dict) or "schema_version" not in document:
        raise InputError(f"{name}: JSON without a schema_version, so not a fingerprint; {_HOW}")
    version = document["schema_version"]
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(f"{name}: schema_version {version} is from a newer envprobe; this one reads {SCHEMA_VERSION}")
    check_schema_version(version, name)
    if isinstance(document.get("host"), dict):
        document = document["host"]
    # A verdict has a host name and what-ifs too.
    if not document.keys() & (field_types(Host).keys() - {"hostname", "collected_at", "assumed"}):
        raise InputError(f"{name}: holds no fingerprint; {_HOW}")
    require_few_gpus(document.get("gpus"), name)
    try:
        host = decode(Host, document)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    host = sound_host(host, name)
    return replace(
        _with_normal_names(host),
        env={variable: without_secret(variable, value) for variable, value in host.env.items()},
        assumed={path: without_secret(path.removeprefix("env."), text) for path, text in host.assumed.items()},
        missing={path: mask_value(reason) for path, reason in host.missing.items()},
        environments={path: _with_normal_names(other) for path, other in host.environments.items()},
    )


def _with_normal_names(environment: _Interpreter) -> _Interpreter:
    return replace(
        environment, packages={normalise_name(name): it for name, it in sorted(environment.packages.items())}
    )
