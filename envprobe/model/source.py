"""What a folder and a repository on the hub have in common."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

Result = TypeVar("Result")


class Unreadable(Exception):
    """A file that we could not read, which says nothing about the file. The message is the cause."""


class Source(Protocol):
    # File name to size.
    files: dict[str, int | None]
    # How much to ask for at first, when more would cost less than asking again.
    read_ahead: int

    def read(self, name: str, length: int, start: int = 0) -> bytes:
        """Up to `length` bytes of a file."""

    def each(self, read: Callable[[str], Result], names: Sequence[str]) -> dict[str, Result | Unreadable]:
        """The outcome of `read` for every name."""


def attempted(read: Callable[[str], Result], name: str) -> Result | Unreadable:
    try:
        return read(name)
    except Unreadable as error:
        return error
