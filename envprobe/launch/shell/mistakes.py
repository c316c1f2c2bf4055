"""Mistakes that bash reports only as it runs a launch, or not at all."""

import re
from collections.abc import Iterator, Sequence

from envprobe.facts.launch import Flaw
from envprobe.launch.shell.saved import Script
from envprobe.launch.words import EDGE, NAME

SPACE_AFTER_BACKSLASH = "(?<=\\\\)[ \t\xa0]+(#.*)?$"
_BAD_SUBSTITUTION = rf"\$\{{(?:{NAME}|[0-9]+)[ *.!$(<>|&;]"


def cut_by_a_space(words: Sequence[str], script: Script, origin: str) -> Flaw | None:
    """An escaped space is a word of its own, or starts one with the remark behind it."""
    is_cut = words[-1].isspace() or any(word.startswith(" #") for word in words)
    if not (is_cut and (place := script.place_of(SPACE_AFTER_BACKSLASH, origin))):
        return None
    return Flaw(place, "A space after the \\ ends the command here. Make the \\ the last character of its line.")


def bad_substitutions(words: Sequence[str], script: Script, origin: str) -> Iterator[Flaw]:
    for source in (part for word in words for part in word.split(EDGE)[1::2]):
        if bad := re.match(_BAD_SUBSTITUTION, source):
            cause = f'bash stops at {bad[0]}…}} with "bad substitution". A sum is written as $((…)).'
            yield Flaw(script.place_of(re.escape(bad[0]), origin) or origin, cause)


def flags_left_behind(following: Sequence[str], origin: str) -> Flaw | None:
    """`following` is the command after a launch."""
    if not re.match(r"--?[A-Za-z]", following[0]):
        return None
    cause = "The launch ends before this line, and starts without these flags."
    return Flaw(origin, f"{cause} End the line before with \\, and put no remark or blank line between.", "alters")
