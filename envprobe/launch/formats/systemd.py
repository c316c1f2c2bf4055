"""systemd service units."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.launch import ASSIGNMENT
from envprobe.launch.env_files import variables_in
from envprobe.launch.following import Found, follow, shown_variables
from envprobe.launch.setting import Setting
from envprobe.launch.words import NAME, reference, substituted, unknown_words
from envprobe.support.reading import MIB, read_text


class _Directive(NamedTuple):
    value: str
    origin: str


def found_in_unit(text: str, path: str, local: bool) -> Iterator[Found]:
    service: dict[str, list[_Directive]] = {}
    _read_into(service, text, path)
    for drop_in in sorted(glob.glob(f"{glob.escape(path)}.d/*.conf")):
        _read_into(service, read_text(drop_in, MIB, "surrogateescape"), drop_in)
    setting = _setting(service, path, local)
    for start in service.get("ExecStart", []):
        marks = start.value[: len(start.value) - len(start.value.lstrip("-@+!:"))]
        words = _split(start._replace(value=start.value[len(marks) :]), setting)
        if "@" in marks:
            del words[1:2]
        if ":" not in marks:
            words = [expanded for word in words for expanded in _expanded(word, start, setting)]
        yield from follow([*shown_variables(setting), *words], replace(setting, origin=start.origin))


def _read_into(service: dict[str, list[_Directive]], text: str, path: str) -> None:
    pieces: list[str] = []
    section, first_line = "", 0
    for number, line in enumerate(map(str.strip, [*text.split("\n"), ""]), 1):
        if line.startswith(("#", ";")):
            continue
        first_line = first_line if pieces else number
        pieces.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        key, _, value = map(str.strip, " ".join(pieces).partition("="))
        pieces = []
        if key.startswith("["):
            section = key
        elif section == "[Service]" and value:
            service.setdefault(key, []).append(_Directive(value, f"{path}:{first_line}"))
        elif section == "[Service]":
            service.pop(key, None)


def _setting(service: dict[str, list[_Directive]], path: str, local: bool) -> Setting:
    setting = Setting(local, inherits_env=False, directory="/")
    user = service["User"][-1].value if "User" in service else "" if "/systemd/user/" in os.path.abspath(path) else None
    if local and user is not None and os.path.isabs(home := os.path.expanduser(f"~{user}")):
        setting = setting.with_variables({"HOME": home})
    for directive in service.get("Environment", []):
        assignments = filter(None, map(ASSIGNMENT.fullmatch, _split(directive, setting)))
        setting = setting.with_variables({match[1]: match[2] for match in assignments})
    for directive in service.get("EnvironmentFile", []):
        variables = variables_in(_with_specifiers(directive.value.removeprefix("-"), setting), setting)
        is_missed = variables is None and not (local and directive.value.startswith("-"))
        setting = replace(setting.with_variables(variables or {}), knows_env=setting.knows_env and not is_missed)
    for directive in service.get("WorkingDirectory", [])[-1:]:
        setting = setting.moved_to(_with_specifiers(re.sub("^~", "%h", directive.value.removeprefix("-")), setting))
    return setting


def _with_specifiers(text: str, setting: Setting) -> str:
    values = {"%": "%", "h": setting.variable("HOME") or reference("HOME"), "i": reference("INSTANCE")}
    return re.sub(r"%([%A-Za-z])", lambda match: values.get(match[1]) or reference(f"SYSTEMD_{match[1]}"), text)


def _split(directive: _Directive, setting: Setting) -> list[str]:
    try:
        return [_with_specifiers(word, setting) for word in shlex.split(directive.value)]
    except ValueError as error:
        raise InputError(f"{directive.origin}: cannot be split into words: {str(error).lower()}") from error


def _expanded(word: str, start: _Directive, setting: Setting) -> list[str]:
    """`$NAME` as a word of its own gives any number of words, and `${NAME}` is replaced wherever it stands."""

    def value(name: str) -> str:
        return substituted(name, setting.env[name] or "") if name in setting.env else reference(name)

    if re.fullmatch(rf"\${NAME}", word):
        if word[1:] not in setting.env:
            return [unknown_words(word)]
        return _split(start._replace(value=value(word[1:]).replace("%", "%%")), setting)
    return [re.sub(rf"\$\$|\$\{{({NAME})\}}", lambda match: value(match[1]) if match[1] else "$", word)]
