"""What all the pretences share. Every stand-in has "Pretended" in its name, so that an error about one shows it."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any


class Unrehearsable(RuntimeError):
    """The pretence cannot go on. It says nothing about the launch."""

    def __str__(self) -> str:
        # Engines pass on an error's text without its type.
        return f"{super().__str__()} (Unrehearsable)"


class PretendedRecord(types.SimpleNamespace):
    pass


class Pretended:
    """An object that accepts every call, and gives another like itself."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Pretended()

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return Pretended()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *args: object) -> None:
        pass


class PretendedDisabled(Pretended):
    """A faster way to reduce, which declines every tensor."""

    disabled = True

    def __call__(self, *args: object, **kwargs: object) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        return self


def returns(value: object = None) -> Callable[..., Any]:
    def pretended(*args: object, **kwargs: object) -> object:
        return value

    return pretended


def call_as_asked(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Marks a call that the engine itself asked for: what it raises is not a fault of the pretence."""
    return function(*args, **kwargs)


def raise_as_real(error: BaseException) -> None:
    """Raises what the real thing would have. It then counts as the engine's error, and not as ours."""
    call_as_asked((_ for _ in ()).throw, error)
