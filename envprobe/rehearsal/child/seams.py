"""Changes modules as they are imported, so that the engine imports everything in its own order.

A seam is "module:name" or "module:Class.method", with `*` in any part. One that a release lacks is passed over.
"""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase, translate
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from types import ModuleType
from typing import Any

from .pretended import call_as_asked

Function = Callable[..., Any]
_waiting: list[tuple[re.Pattern[str], Callable[[Any], object]]] = []


def watch_imports() -> None:
    for loader in (SourceFileLoader, ExtensionFileLoader):
        loader.exec_module = _then_patch(loader.exec_module)  # type: ignore[method-assign]


def _then_patch(execute: Function) -> Function:
    def exec_module(loader: Any, module: ModuleType) -> None:
        call_as_asked(execute, loader, module)
        for pattern, patch in _waiting:
            if pattern.match(module.__name__):
                patch(module)

    return exec_module


def after_import(modules: str, patch: Callable[[Any], object]) -> None:
    pattern = re.compile(translate(modules))
    _waiting.append((pattern, patch))
    for name in [name for name in sys.modules if pattern.match(name)]:
        patch(sys.modules[name])


def replace(seams: Iterable[str], make: Callable[[Any], Any]) -> None:
    """Puts `make(original)` in the place of all that the seams name."""
    for seam in seams:
        modules, _, path = seam.partition(":")
        after_import(modules, functools.partial(_replace_in, path=path.split("."), make=make))


def wrap(seams: Iterable[str], around: Function) -> None:
    """Sends each call to `around(original, *args, **kwargs)`."""

    def make(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(functools.partial(call_as_asked, original), *args, **kwargs)

        return wrapper

    replace(seams, make)


def _replace_in(owner: Any, path: list[str], make: Callable[[Any], Any]) -> None:
    pattern, *rest = path
    members = vars(owner)
    names = [name for name in members if fnmatchcase(name, pattern)] if "*" in pattern else [pattern]
    for name in filter(members.__contains__, names):
        member = members[name]
        if inspect.ismodule(owner) and _is_borrowed(member, owner):
            continue
        if rest:
            if inspect.isclass(member):
                _replace_in(member, rest, make)
        elif isinstance(member, (staticmethod, classmethod)):
            setattr(owner, name, type(member)(make(member.__func__)))
        elif callable(member):
            setattr(owner, name, make(member))


def _is_borrowed(member: object, module: ModuleType) -> bool:
    """Whether the module only imported it. It is then changed where it is defined, and only once."""
    is_python = inspect.isfunction(member) or inspect.isclass(member)
    return is_python and member.__module__ != module.__name__
