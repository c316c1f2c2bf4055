"""Changes the engine's settings to ones that can be rehearsed, after the engine has judged the launch's own."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from . import stages, stand_ins
from .events import not_tried

_ABSENT = object()


def apply(settings: object, overrides: Iterable[Mapping[str, Any]]) -> dict[str, object]:
    """Gives the earlier values, by path. A setting that this release lacks is passed over."""
    earlier = {}
    for override in overrides:
        if override["for_stand_ins"] and not set(override["for_stand_ins"]) & set(stand_ins.wanted):
            continue
        for path, value in {**override["set"], **dict.fromkeys(override["clear"])}.items():
            old = _get(settings, path)
            if old is _ABSENT or old == value or (override["only_from"] and old not in override["only_from"]):
                continue
            earlier[path] = old
            put(settings, path, type(old)(value) if isinstance(old, enum.Enum) else value)
            if override["not_tried"]:
                not_tried(override["not_tried"])
            if override["may_mislead"]:
                stages.guesses.setdefault("settings", f"another value of {path}")
    return earlier


def put(settings: object, path: str, value: object) -> None:
    owner, _, name = path.rpartition(".")
    # Past any validator, and into a frozen class.
    object.__setattr__(_get(settings, owner) if owner else settings, name, value)


def _get(settings: object, path: str) -> Any:
    return functools.reduce(lambda owner, name: getattr(owner, name, _ABSENT), path.split("."), settings)
