"""How Compose fills in variables, and splits a command that is one string. No shell takes part in either."""

import re
from collections.abc import Iterator

from envprobe.facts.launch import Flaw
from envprobe.launch.setting import Setting
from envprobe.launch.words import NAME, reference, substituted

_INTERPOLATION = rf"\$\$|\$({NAME})|\$\{{({NAME})(?:(:?[-+?])((?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}"
_NOT_INTERPOLATED = rf"\$\$|(\$\{{(?!{NAME}(?:\}}|:?[-+?])))"
_PIECE = re.compile(
    r"""(?P<blank>[ \t\r\n]+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<escape>\\.)"""
    r"""|(?P<plain>\0[^\0]*\0|\$\([^()]*\)|`[^`]*`|[^ \t\r\n'"\\;&|<>()`$\0]+|\$)|(?P<end>[;&|<>])|.""",
    re.DOTALL,
)


def interpolated(text: str, project: Setting) -> str:
    """Here `$(…)`, backslashes and quotes are plain text."""

    def expanded(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        operator = match[3] or ""
        if name is None:
            return "$"
        value = project.env[name] or "" if name in project.env else project.variable(name)
        is_set = bool(value) or (value is not None and not operator.startswith(":"))
        if operator.endswith("+" if is_set else "-"):
            return interpolated(match[4], project)
        if operator.endswith("+"):
            return ""
        return reference(name) if value is None else substituted(name, value)

    return re.sub(_INTERPOLATION, expanded, text) if "$" in text else text


def interpolation_flaws(text: str, origin: str) -> Iterator[Flaw]:
    if "${" in text and any(re.findall(_NOT_INTERPOLATED, text)):
        yield Flaw(
            origin, "Compose refuses a ${…} with any operator but -, + and ?. Write $$ for a $ that a shell should get."
        )


def split_command(text: str, origin: str) -> tuple[list[str], str, list[Flaw]]:
    """The words as they were meant, the text that Compose drops, and what goes wrong."""
    words: list[list[str]] = [[]]
    flaws = []
    dropped = ""
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup
        if kind == "end":
            dropped = text[piece.start() :]
            if piece[0] == ">" and "".join(words[-1])[:1].isdigit():
                words.pop()
            break
        if kind == "escape" and (piece[0] == "\\\n" or (piece[0] == "\\ " and not words[-1])):
            flaws.append(
                Flaw(origin, "Compose keeps the line break or the space after a \\ in the next word. Remove each \\.")
            )
            words.append([])
        elif kind == "blank":
            words.append([])
        elif kind is None:
            flaws.append(
                Flaw(origin, f"Compose refuses the command at a {piece[0]} by itself. Write the command as a list.")
            )
        else:
            words[-1].append(_unescaped(piece[kind]) if kind in ("double", "escape") else piece[kind])
    return ["".join(pieces) for pieces in words if pieces], dropped, flaws


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)
