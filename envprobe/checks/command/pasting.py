"""Characters that a web page put into a command, and that a shell passes on as they are."""

import re

from envprobe.rules.context import Context
from envprobe.rules.result import Result

_SHOWN = 3
# A curly quote inside a sentence is text. At the start of a word or a value, it was meant as a shell's quote.
_PASTED = {
    "a curly quote": "^([\\w.-]+=)?[\u2018\u2019\u201c\u201d]",
    "a non-breaking or invisible space": "[\xa0\u202f\u200b]",
}


def characters(context: Context) -> Result | None:
    words = [word for word in context.launch.words if not word.isascii()]
    sentences = [
        f"{word[:60]!r} has {name}." for word in words for name, pattern in _PASTED.items() if re.search(pattern, word)
    ]
    return Result(" ".join(sentences[:_SHOWN])) if sentences else None
