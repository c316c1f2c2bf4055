"""The one error that a user is shown."""

from collections.abc import Iterable


class InputError(Exception):
    """Input that cannot be used. The message is one line that names the file or option, and the cause."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a mistyped name: empty when nothing is near."""
    match = nearest(word, known)
    return f" (did you mean {match}?)" if match else ""
