"""Characters that a web page put into a command, and that a shell passes on as they are."""

import re

from envprobe.rules.context import Context
from envprobe.rules.result import Result

_SHOWN = 3
_SPACE = "[\xa0\u202f\u200b]"
# Inside a sentence these are text. At the edge of a word or a value, or beside a flag, they were meant for the shell.
_PASTED = {
    "a curly quote": "^([\\w.-]+=)?[\u2018\u2019\u201c\u201d]",
    "a non-breaking or invisible space": f"^([\\w.-]+=|-[\\w.-]*)?{_SPACE}|{_SPACE}(-|$)",
}


def characters(context: Context) -> Result | None:
    launch = context.launch
    words = [word for word in launch.words if not word.isascii()]
    sentences = [
        f"{context.launch.masks.get(word, word)[:60]!r} has {name}."
        for word in words
        for name, pattern in _PASTED.items()
        if re.search(pattern, word)
    ]
    place = next((f"{flaw.origin}: " for flaw in launch.flaws if flaw.effect == "pasted"), "")
    return Result(place + " ".join(sentences[:_SHOWN])) if sentences else None
