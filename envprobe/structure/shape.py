"""Reading a config by the names that matrix/families.toml gives to its keys."""

import functools
from typing import Any

from envprobe.facts.unknown import Unknown
from envprobe.matrix.store import table

_LARGEST = 2**31


class Shape:
    """A config as one family reads it."""

    def __init__(self, config: dict[str, Any], family: dict[str, Any]) -> None:
        self.config = config
        self.family = family

    def get(self, name: str) -> Any:
        """The family's fixed value, else the first of its keys that is set, else its default."""
        if name in self.family["fixed"]:
            return self.family["fixed"][name]
        for key in self._keys(name):
            value: Any = self.config
            for step in key.split("."):
                value = value.get(step) if isinstance(value, dict) else None
            if value is not None:
                return value
        return self.family["defaults"].get(name)

    def optional(self, name: str) -> int:
        value = self.get(name) or 0
        if not isinstance(value, int) or not 0 <= value < _LARGEST:
            raise self.unknown(name)
        return int(value)

    def number(self, name: str) -> int:
        if not (value := self.optional(name)):
            raise self.unknown(name)
        return value

    def listed(self, name: str) -> list[Any]:
        value = self.get(name)
        return value if isinstance(value, list) else []

    def module(self, part: str, *children: str) -> str:
        return ".".join(step for step in (self.family["names"][part], *children) if step)

    def modules(self, part: str, children: str) -> tuple[str, ...]:
        return tuple(self.module(part, child) for child in self.family["names"][children])

    def varied(self, fixed: dict[str, Any], overlay: dict[str, int]) -> "Shape":
        return Shape(self.config | overlay, self.family | {"fixed": self.family["fixed"] | fixed})

    def for_kind(self, kind: str) -> "Shape":
        """With the keys by which the family sizes this kind of layer differently."""
        keys = self.family.get("keys_in", {}).get(kind)
        return Shape(self.config, _laid_over(self.family, {"keys": keys})) if keys else self

    def unknown(self, name: str) -> Unknown:
        return Unknown(f"model.config.{self._keys(name)[0]}")

    def _keys(self, name: str) -> list[str]:
        return list(self.family["keys"].get(name, [name]))


@functools.cache
def family(section: str, name: str) -> dict[str, Any]:
    """An entry laid over the one that it is `like`, and in the end over the section's "common"."""
    entries = table("families")[section]
    if name == "common":
        return dict(entries[name])
    return _laid_over(family(section, entries[name].get("like", "common")), entries[name])


def decoder_family(model_type: str) -> dict[str, Any] | None:
    decoders = table("families")["decoders"]
    name = next((name for name, entry in decoders.items() if model_type in entry.get("types", ())), None)
    return None if name is None else family("decoders", name)


def _laid_over(base: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    return base | {key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in entry.items()}
