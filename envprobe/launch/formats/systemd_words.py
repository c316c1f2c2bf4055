"""How systemd splits a directive into words. Unlike a shell, it undoes C's escapes, and does so inside any quotes."""

import re
from typing import NamedTuple

from envprobe.launch.words import outside_text

_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_WORD = re.compile(rf"""(?:{_QUOTED}|\0[^\0]*\0|\\.?|[^ \t\n'"\\]|(?P<open>['"]).*)+""", re.DOTALL)
_PIECE = re.compile(rf"""{_QUOTED}|((?:\\.?|[^'"\\])+)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5})|([0-3][0-7]{2})|(.?))", re.DOTALL)
_LETTERS = dict(zip("abfnrtvs\\\"'", "\a\b\f\n\r\t\v \\\"'", strict=True))


class Split(NamedTuple):
    # A ; by itself starts another command.
    commands: list[list[str]]
    is_balanced: bool
    # How many words come before the first with an unknown escape or an open quote.
    sound_words: int


def split_value(value: str) -> Split:
    commands: list[list[str]] = [[]]
    words = list(_WORD.finditer(value))
    for word in words:
        if word[0] == ";":
            commands.append([])
        else:
            commands[-1].append(";" if word[0] == "\\;" else outside_text(_ESCAPE.sub(_unescaped, _unquoted(word[0]))))
    unsound = (at for at, word in enumerate(words) if word["open"] or _has_unknown_escape(word[0]))
    return Split(commands, not any(word["open"] for word in words), next(unsound, len(words)))


def split_variable(value: str) -> list[str]:
    """The words that `$NAME` gives. Here a backslash only protects the next character."""
    return [re.sub(r"(?s)\\(.?)", r"\1", _unquoted(word[0])) for word in _WORD.finditer(value)]


def _unquoted(word: str) -> str:
    return "".join("".join(piece) for piece in _PIECE.findall(word))


def _has_unknown_escape(word: str) -> bool:
    return any(escape[3] is not None and escape[3] not in _LETTERS for escape in _ESCAPE.finditer(word))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3] is not None:
        return _LETTERS.get(escape[3], escape[0])
    return chr(int(escape[1][1:], 16) if escape[1] else int(escape[2], 8))
