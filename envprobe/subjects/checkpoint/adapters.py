"""The LoRA adapters that a launch names. Only those in a folder that could be read are known."""

from typing import Any

from envprobe.facts.launch import ADAPTER_CONFIG
from envprobe.rules.context import Context, derived


@derived
def values(context: Context, key: str) -> tuple[Any, ...]:
    """What the adapters' configs set a key to, with lists run together and empty values left out."""
    configs = [config for name, config in context.launch.files.items() if name.endswith(ADAPTER_CONFIG)]
    found = [config.get(key) for config in configs if isinstance(config, dict)]
    return tuple(item for each in found for item in (each if isinstance(each, list) else [each]) if item)


@derived
def rank(context: Context) -> int:
    """The largest; 0 if no adapter could be read."""
    return max((each for each in values(context, "r") if isinstance(each, int)), default=0)
