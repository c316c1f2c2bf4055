"""Writing a launch into envprobe.toml."""

import contextlib
import os
import stat

import tomlkit

from envprobe.facts.errors import InputError
from envprobe.launch.assembly import safe_words
from envprobe.launch.command import found_in_text
from envprobe.launch.setting import Setting
from envprobe.launch.words import reference, spelled
from envprobe.support.writing import write_atomically


def write_command(path: str, text: str, name: str, command: str, before: str | None) -> None:
    """`text` is the file as it stands, and `before` the command that it has under this name."""
    if not name.strip():
        raise InputError(f"{path}: a launch needs a name")
    command = _with_secrets_of(before, command, Setting(False, f"{path}: {name}"))
    document = tomlkit.parse(text)
    launches = document.setdefault("launches", tomlkit.table(is_super_table=True))
    if isinstance(launches.get(name), str) or (
        name not in launches and isinstance(launches, tomlkit.items.InlineTable)
    ):
        launches[name] = command
    else:
        launches.setdefault(name, tomlkit.table())["command"] = command
    try:
        _replace(os.path.realpath(path), tomlkit.dumps(document).encode(errors="replace"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _with_secrets_of(before: str | None, command: str, setting: Setting) -> str:
    """The new command, with the secrets that the old one spelled out put back where their masks stand."""
    found = found_in_text(command, setting)
    if before is None:
        return command
    old = found_in_text(before, setting)
    secrets: dict[str, list[str]] = {}
    for mask, word in zip(safe_words(old), old.words, strict=True):
        if mask != word:
            secrets.setdefault(spelled(mask), []).append(word)
    words = [secrets[spelled(word)].pop(0) if secrets.get(spelled(word)) else word for word in found.words]
    if any(secrets.values()) and any(reference("SECRET") in word for word in words):
        raise InputError(f"{setting.origin}: saving would lose a secret inside an edited value; edit the file itself")
    return command if words == found.words else " ".join(map(spelled, words))


def _replace(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    status = os.stat(path) if os.path.exists(path) else None
    # A new file may come to hold a secret.
    write_atomically(path, data, stat.S_IMODE(status.st_mode) if status else 0o600)
    if status:
        with contextlib.suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)
