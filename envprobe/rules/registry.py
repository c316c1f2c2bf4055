"""The names that a rule file may use, and no others. matrix/names.toml lists them, with where their code lives."""

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from msgspec import Struct

from envprobe.matrix.store import Table, loader

Kind = Literal["derived", "check", "search"]
# A fact's parameter that takes a flag's name. A site's rule is refused if none of its engines has such a flag.
FlagName = Annotated[str, "flag"]


class OneOf(Struct, frozen=True):
    """In `Annotated`, on a fact's parameter or result: the texts that it can be, where no Literal lists them."""

    names: Callable[[], Iterable[str]]


class _Names(Table, frozen=True):
    facts: dict[str, dict[str, str]]
    checks: dict[str, dict[str, str]]
    searches: dict[str, str]


_names = loader("names", _Names)


@functools.cache
def locations(kind: Kind) -> dict[str, str]:
    """Each name of that kind, with the dotted path of its function under envprobe."""
    if kind == "search":
        return dict(_names().searches)
    groups = _names().facts if kind == "derived" else _names().checks
    return {f"{group}.{name}": path for group, members in groups.items() for name, path in members.items()}


@functools.cache
def registered(kind: Kind, name: str) -> Any:
    """The function behind a name. Its module is imported only now, since a check needs few of them."""
    module, _, function = locations(kind)[name].rpartition(".")
    return getattr(importlib.import_module(f"envprobe.{module}"), function)
