"""Files of NAME=value lines. Docker, systemd and Compose each read them in a way of their own."""

import re
from collections.abc import Callable

from msgspec import Struct

from envprobe.facts.launch import Flaw
from envprobe.launch.setting import Setting
from envprobe.launch.shell.saved import Script, script_named
from envprobe.launch.words import NAME, reference

_DOUBLE_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_SYSTEMD_LINE = (
    rf"""[ \t]*([^\s#;=][^\n=]*)=[ \t]*((?:(?:'[^']*'|{_DOUBLE_QUOTED})[ \t]*)*)((?:[^\n\\]|\\.)*)|[^\n]*\n"""
)
_COMPOSE_LINE = (
    r"(?:export[ \t]+)?([\w.\[\]-]+)[ \t]*"
    rf"""(?:[=:][ \t]*(?:'((?:[^'\\]|\\.)*)'|{_DOUBLE_QUOTED}|(?![ \t'"])([^\n]*))|(?=\n|\Z))"""
)
_COMPOSE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$$"}


class EnvFile(Struct):
    variables: dict[str, str]
    flaws: list[Flaw]


def docker_variables(name: str, setting: Setting) -> EnvFile | None:
    """For --env-file, where quotes and remarks are part of the value. None if the file is not here."""
    if (script := script_named(name, setting)) is None:
        return None
    file = EnvFile({}, encoding_flaws(script, "Docker"))
    for number, line in enumerate(script.text.split("\n"), 1):
        variable, equals, value = line.lstrip().partition("=")
        if not variable or variable.startswith("#"):
            continue
        if re.search(r"[ \t]", variable):
            cause = "Docker refuses a space before the =, as after `export`. Write NAME=value."
            file.flaws.append(Flaw(script.at(number), cause))
        else:
            file.variables[variable] = value if equals else setting.variable(variable) or reference(variable)
    return file


def systemd_variables(name: str, setting: Setting) -> EnvFile | None:
    """For EnvironmentFile=, where a # after a value is part of it. None if the file is not here."""
    if (script := script_named(name, setting)) is None:
        return None
    file = EnvFile({}, encoding_flaws(script, "systemd"))
    for line in re.finditer(_SYSTEMD_LINE, script.text + "\n", re.DOTALL):
        variable = (line[1] or "").rstrip()
        if re.fullmatch(NAME, variable):
            quoted = re.findall(rf"'([^']*)'|{_DOUBLE_QUOTED}", line[2], re.DOTALL)
            parts = [single or re.sub(r'\\(?:\n|(["\\`$]))', r"\1", double) for single, double in quoted]
            file.variables[variable] = "".join(parts) + re.sub(r"\\(?:\n|(.))", r"\1", line[4].rstrip(" \t"))
        elif variable.startswith("export ") and not file.flaws:
            cause = "systemd passes over a line that starts with `export`. Write NAME=value."
            file.flaws.append(Flaw(_place(script, line.start()), cause, "alters"))
    return file


def compose_variables(
    name: str, setting: Setting, interpolated: Callable[[str, dict[str, str]], str]
) -> EnvFile | None:
    """For .env and env_file. `interpolated` gets a value and the variables before it. None if the file is not here."""
    if (script := script_named(name, setting)) is None:
        return None
    file = EnvFile({}, encoding_flaws(script, "Compose"))
    for line in re.finditer(rf"\s+|#[^\n]*|{_COMPOSE_LINE}|(?P<refused>.)", script.text, re.DOTALL):
        variable, single, double, bare, refused = line.groups()
        if refused:
            cause = "Compose refuses this line: it is not NAME=value, or a quote is never closed."
            file.flaws.append(Flaw(_place(script, line.start()), cause))
            break
        if single is not None:
            file.variables[variable] = single.replace("\\'", "'")
        elif double is not None:
            unescaped = re.sub(r"\\(.)", lambda escape: _COMPOSE_ESCAPES.get(escape[1], escape[0]), double)
            file.variables[variable] = interpolated(unescaped, file.variables)
        elif bare is not None:
            file.variables[variable] = interpolated(bare.partition(" #")[0].rstrip(), file.variables)
    return file


def _place(script: Script, at: int) -> str:
    return script.at(script.text.count("\n", 0, at) + 1)


def encoding_flaws(script: Script, reader: str) -> list[Flaw]:
    cause = f"The file is UTF-16 or UTF-32, which {reader} cannot read. Save it as UTF-8."
    return [Flaw(script.at(1), cause)] if "\0" in (script.saved or "") else []
