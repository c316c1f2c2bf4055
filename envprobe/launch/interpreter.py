"""Which Python a command would run, found without running anything."""

import os
import re

from msgspec.structs import replace

from envprobe.launch.setting import Setting
from envprobe.launch.words import EDGE, is_known

# What systemd and `env -i` search when PATH is not set.
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def is_python(program: str) -> bool:
    return bool(re.fullmatch(r"python[0-9.]*t?", os.path.basename(program)))


def interpreter_of(program: str, setting: Setting) -> str | None:
    if (
        not setting.local
        or setting.container
        or setting.changes_packages
        or not (setting.path_is_certain or "/" in program)
    ):
        return None
    path = find_program(program, setting)
    if path is None:
        return None if "/" in program else _activated_python(setting)
    return path if is_python(path) else _from_shebang(path, setting)


def environment_of(program: str, setting: Setting) -> str | None:
    """As much as is known of the end of its environment's folder. None where the launch picks no environment."""
    folder, name = os.path.split(os.path.dirname(program))
    # The system's programs, and those of `pip install --user`, may belong to any interpreter.
    is_own = name == "bin" and folder not in ("/", "/usr", "/usr/local") and not folder.endswith("/.local")
    named = folder if is_own else setting.environment
    if named is None or (is_known(named) and os.path.isabs(named)):
        return named and os.path.normpath(named)
    ending = re.sub(r"^(~|\.\.?)?(/\.\.?)*(/|$)", "", named.rpartition(EDGE)[2])
    return ending or None


def find_program(program: str, setting: Setting) -> str | None:
    if not is_known(program):
        return None
    if "/" in program:
        candidates = [program]
    else:
        candidates = [
            os.path.join(folder, program) for folder in search_path(setting).split(EDGE)[0].split(":") if folder
        ]
    # Not realpath: a venv's python is a link, and is that venv's only by the name that it is run under.
    paths = (os.path.abspath(setting.resolved(candidate)) for candidate in candidates)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def search_path(setting: Setting) -> str:
    return setting.env.get("PATH") or setting.variable("PATH") or DEFAULT_PATH


def activated(setting: Setting, prefix: str | None, variable: str = "VIRTUAL_ENV") -> Setting:
    """The setting with a venv or a conda environment in use. None stands for one that could not be found."""
    setting = replace(setting, environment=prefix or setting.environment)
    if prefix is None or not is_known(prefix):
        return replace(setting, path_is_certain=False)
    prefix = os.path.abspath(setting.resolved(prefix))
    variables = {variable: prefix, "PATH": f"{prefix}/bin:{search_path(setting)}"}
    return replace(setting.with_variables(variables), path_is_certain=not setting.local or os.path.isdir(prefix))


def in_conda(setting: Setting, name: str) -> Setting:
    named = setting if name == "base" else replace(setting, environment=name)
    return activated(named, _conda_prefix(name, setting), "CONDA_PREFIX")


def _conda_prefix(name: str, setting: Setting) -> str | None:
    """The folder of a conda environment, given by name or by path."""
    if "/" in name or not is_known(name):
        return name
    if not setting.local:
        return None
    home = os.path.expanduser("~")
    conda = setting.variable("CONDA_EXE") or find_program("conda", setting)
    roots = [
        *([os.path.dirname(os.path.dirname(conda))] if conda else []),
        *filter(None, [setting.variable("MAMBA_ROOT_PREFIX")]),
        *(f"{home}/{folder}" for folder in ("miniconda3", "anaconda3", "miniforge3", "micromamba", ".conda")),
        "/opt/conda",
    ]
    folders = [*filter(None, (setting.variable("CONDA_ENVS_PATH") or "").split(":")), *(f"{r}/envs" for r in roots)]
    candidates = roots if name == "base" else [*(f"{folder}/{name}" for folder in folders), *_registered(home, name)]
    return next((path for path in candidates if os.path.isdir(f"{path}/conda-meta")), None)


def project_venv(setting: Setting) -> str | None:
    """The .venv that `uv run` would find from the launch's folder."""
    folder = os.path.abspath(setting.directory or ".")
    while not os.path.isdir(venv := os.path.join(folder, setting.variable("UV_PROJECT_ENVIRONMENT") or ".venv")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return venv


def _registered(home: str, name: str) -> list[str]:
    try:
        with open(f"{home}/.conda/environments.txt", encoding="utf-8", errors="replace") as lines:
            return [line.strip() for line in lines if line.strip().endswith(f"/{name}")]
    except OSError:
        return []


def _activated_python(setting: Setting) -> str | None:
    prefix = setting.env.get("VIRTUAL_ENV") or setting.env.get("CONDA_PREFIX")
    return find_program(f"{prefix}/bin/python", setting) if prefix else None


def _from_shebang(path: str, setting: Setting) -> str | None:
    try:
        with open(path, "rb") as stream:
            start = os.fsdecode(stream.read(4096))
    except OSError:
        return None
    # Installers write this where the interpreter's path is too long for a shebang, has a space, or may move.
    if trampoline := re.match(r"#!/bin/sh\n'''exec' (.+) \"\$0\" \"\$@\"", start):
        named = re.sub("[\"']", "", trampoline[1])
        beside = os.path.join(os.path.dirname(os.path.realpath(path)), os.path.basename(named))
        return find_program(beside if "$(" in named else named, setting)
    shebang = start.partition("\n")[0][2:].split() if start.startswith("#!") else []
    python = next(filter(is_python, shebang), None)
    return find_program(python, setting) if python else _activated_python(setting)
