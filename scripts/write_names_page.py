"""Writes docs/rule-names.md from matrix/names.toml, and from the annotations and docstrings of the facts."""

import inspect
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_origin, get_type_hints

from envprobe.facts.codec import alternatives
from envprobe.rules.registry import locations, registered
from envprobe.rules.vetting import choices_of

PAGE = Path(__file__).resolve().parent.parent / "docs/rule-names.md"
INTRODUCTION = """# The facts that a rule can name

These are worked out from the host, the launch and the model. [Writing a rule](writing-rules.md) has the language, and
the host's own facts. Each name keeps its meaning in later releases.

Any fact can be unknown, which leaves the rule unchecked. One that does not arise, such as a flag where there is no
launch, makes the rule false. "False" among the values means that the thing is absent.

`make docs` writes this page from `matrix/names.toml`.
"""
WORDS = {bool: "true", int: "number", float: "number", str: "text", tuple: "list", dict: "table", Any: "anything"}
MOST_CHOICES = 16


def values(kind) -> str:
    words = []
    for option in alternatives(kind):
        if option == Literal[False]:
            words.append("false")
        else:
            base = str if get_origin(option) is Literal else get_origin(option) or option
            words += [WORDS.get(base, "record"), *(["false"] if base is bool else [])]
    return " or ".join(dict.fromkeys(words))


def row(name: str) -> str:
    function = registered("derived", name)
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters)[1:]
    meaning = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    for parameter in parameters:
        choices = sorted(choices_of(hints[parameter]))
        if 0 < len(choices) <= MOST_CHOICES:
            listed = ", ".join(f'`"{choice}"`' for choice in choices)
            meaning += f" `{parameter}` is one of {listed}."
    call = f"{name}({', '.join(parameters)})" if parameters else name
    return f"| `{call}` | {values(hints['return'])} | {meaning} |"


def page() -> str:
    lines = [INTRODUCTION]
    for group, names in groupby(sorted(locations("derived")), key=lambda name: name.partition(".")[0]):
        lines += [f"## {group}", "", "| Name | Value | Meaning |", "|---|---|---|", *map(row, names), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
