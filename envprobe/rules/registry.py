"""The names that a rule file may use, and no others. matrix/names.toml lists them, with where their code lives."""

import functools
import importlib
from typing import Any

from envprobe.facts.errors import InputError, suggestion
from envprobe.matrix.store import table


@functools.cache
def locations(kind: str) -> dict[str, str]:
    """For "derived", "check" or "search": each name, with the dotted path of its function under envprobe."""
    if kind == "search":
        return dict(table("names")["searches"])
    groups = table("names")["facts" if kind == "derived" else "checks"]
    return {f"{group}.{name}": path for group, members in groups.items() for name, path in members.items()}


@functools.cache
def registered(kind: str, name: str) -> Any:
    """The function behind a name. Its module is imported only now, since a check needs few of them."""
    known = locations(kind)
    if name not in known:
        noun = "fact" if kind == "derived" else kind
        raise InputError(f"there is no {noun} {name}{suggestion(name, known)}")
    module, _, function = known[name].rpartition(".")
    return getattr(importlib.import_module(f"envprobe.{module}"), function)


def require_registered(kind: str, name: str, arity: int) -> None:
    import inspect

    if kind == "search":
        registered(kind, name.partition(":")[0])
        return
    try:
        inspect.signature(registered(kind, name)).bind(*[None] * (arity + 1))
    except TypeError as error:
        raise InputError(f"{name} does not take {arity} argument(s)") from error
