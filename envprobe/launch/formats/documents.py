"""Walking YAML whose shape nobody has checked: a part of the wrong type reads as an empty one."""

import functools
from typing import Any

from envprobe.facts.errors import InputError
from envprobe.launch.words import outside_text
from envprobe.support.reading import parse_yaml


class Part:
    def __init__(self, value: object = None, node: Any = None) -> None:
        self.value, self._node = value, node

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Part":
        return self.members.get(key, Part())

    @property
    def line(self) -> int:
        return int(self._node.start_mark.line) + 1 if self._node else 1

    @property
    def text(self) -> str:
        return "" if self.value is None or isinstance(self.value, dict | list) else outside_text(self.value)

    @property
    def items(self) -> list["Part"]:
        if not isinstance(self.value, list):
            return []
        nodes = self._node.value if self._node and self._node.id == "sequence" else []
        return [Part(item, nodes[at] if at < len(nodes) else self._node) for at, item in enumerate(self.value)]

    @functools.cached_property
    def members(self) -> dict[str, "Part"]:
        if not isinstance(self.value, dict):
            return {}
        pairs = self._node.value if self._node and self._node.id == "mapping" else []
        nodes = {name.value: node for name, node in pairs if name.id == "scalar"}
        return {outside_text(key): Part(item, nodes.get(key, self._node)) for key, item in self.value.items()}


def documents_in(text: str, name: str) -> list[Part]:
    import yaml

    try:
        values = parse_yaml(text, name)
    except InputError as error:
        if "{{" in text:
            how = "render it first, as in: helm template . | envprobe check -f -"
            raise InputError(f"{name}: a template; {how}") from error
        raise
    return [Part(*pair) for pair in zip(values, yaml.compose_all(text, yaml.SafeLoader), strict=True)]
