"""Looking layers up in the lists by which quantized checkpoints name them, which can hold thousands of entries."""

import fnmatch
import functools
import re
from collections.abc import Iterable
from typing import Any, Literal

from envprobe.facts.unknown import Unknown
from envprobe.matrix.tables.models import families_table

Mode = Literal["exact", "substring", "glob", "regex"]
Entry = tuple[Mode, str, Any]

_NUMBERED = re.compile(r"(.*?)(?:layers|\bh)\\?\.(\d{1,6})\\?\.(?![*+?])(.*)")
_LATER_EXPERT = re.compile(r"experts\\?\.[1-9]")
_REPEATED_GROUP = re.compile(r"[*+?}|)][^()]*\)[*+{]")
# Five repeats such as .* come just under it.
_MOST_WAYS = 300_000


class NameList:
    """Entries that name a layer by its number are filed under it, less the prefix, which tools spell in many ways."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_layer: dict[int, list[Entry]] = {}
        self._general: list[Entry] = []
        foreign = re.compile("|".join(families_table().not_the_decoder))
        for mode, text, value in entries:
            numbered = None if "|" in text else _NUMBERED.match(text)
            if numbered and not _LATER_EXPERT.search(text) and not foreign.search(numbered[1]):
                self._by_layer.setdefault(int(numbered[2]), []).append((mode, numbered[3], value))
            elif not numbered and (mode == "regex" or not foreign.search(text)):
                self._general.append((mode, text, value))
        self._numbers_matter = any(re.search(r"\d|\\d|[?{]", text) for _, text, _ in self._general)

    def signature(self, index: int) -> object:
        """Equal for layers that the list treats alike."""
        return index if self._numbers_matter else tuple(self._by_layer.get(index, ()))

    def find(self, stacks: tuple[str, ...], index: int, name: str) -> Any:
        """The value of the first entry that matches, or None."""
        for mode, text, value in self._by_layer.get(index, ()):
            if name.startswith(text) if mode == "substring" else _matches(mode, text, name):
                return value
        return self.find_outside_layers(*(f"{stack}.{index}.{name}" for stack in stacks))

    def find_outside_layers(self, *names: str) -> Any:
        for mode, text, value in self._general:
            for name in names:
                if _matches(mode, text, name):
                    return value
        return None


def _matches(mode: Mode, text: str, name: str) -> bool:
    if mode == "exact":
        return name == text
    if mode == "substring":
        return text in name
    if mode == "regex":
        return _compiled(text).match(name) is not None
    stem = text.rstrip("*")
    if "*" in stem or "?" in stem or "[" in stem:
        return fnmatch.fnmatchcase(name, text)
    return name.startswith(stem) if stem != text else stem in name


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    """A checkpoint's pattern, unless matching it could take for ever."""
    try:
        if _ways(pattern) <= _MOST_WAYS and not _REPEATED_GROUP.search(pattern):
            return re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        pass
    raise Unknown("model.config.quantization_config")


def _ways(pattern: str) -> int:
    """Roughly, in how many ways a match may be tried: choices multiply, and a repeat is worth a dozen."""
    # For each group that is open: the ways of its earlier branches, and of this one.
    groups = [[0, 1]]
    for token in re.findall(r"\\.|\[\^?\]?(?:[^\]\\]|\\.){0,99}\]|\(\??|[*+{]\??|[)|?]", pattern):
        if token[0] == "(":
            groups.append([0, 1])
        elif token == ")" and len(groups) > 1:
            inside = sum(groups.pop())
            groups[-1][1] *= inside
        elif token == "|":
            groups[-1] = [sum(groups[-1]), 1]
        elif token[0] in "*+{?":
            groups[-1][1] = min(groups[-1][1] * (2 if token == "?" else 12), _MOST_WAYS + 1)
    return sum(map(sum, groups))
