"""A host's variables: as they are judged, and as they are shown or stored."""

from collections.abc import Mapping

from msgspec.structs import replace

from envprobe.facts.host import Host
from envprobe.masking.harmless import is_harmless
from envprobe.masking.text import hidden_in
from envprobe.support.secrets import MASK, masked_at


def hidden_of(name: str, value: str) -> list[str]:
    """What may not be shown of a value."""
    return [value[slice(*span)] for span in hidden_in(value)] if is_harmless(name, value) else [value]


def mask_variable(name: str, value: str) -> str:
    return masked_at(value, hidden_in(value)) if is_harmless(name, value) else MASK


def masked_assumptions(assumed: Mapping[str, str]) -> dict[str, str]:
    return {path: mask_variable(path[4:], text) if path.startswith("env.") else text for path, text in assumed.items()}


def masked_host(host: Host) -> Host:
    env = {name: mask_variable(name, value) for name, value in host.env.items()}
    return replace(host, env=env, assumed=masked_assumptions(host.assumed))
