"""The one error that a user is shown."""

import functools
from collections.abc import Iterable


class InputError(Exception):
    """Input that cannot be used. The message is one line that names the file or option, and the cause."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    return _nearest(word, tuple(known))


# The search for fixes meets the same misspelt word in every trial.
@functools.lru_cache(1024)
def _nearest(word: str, known: tuple[str, ...]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, known, n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a mistyped name: empty when nothing is near."""
    match = nearest(word, known)
    return f" (did you mean {match}?)" if match else ""
