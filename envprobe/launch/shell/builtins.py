"""The commands that change the shell itself, and so the launches that follow."""

import os
import re

from msgspec.structs import replace

from envprobe.launch.interpreter import activated, in_conda
from envprobe.launch.shell.expansion import arguments_of, value_of
from envprobe.launch.shell.tokens import tokenize
from envprobe.launch.shell.variables import Shell, Value
from envprobe.launch.words import NAME, is_known, reference, whole_number
from envprobe.matrix.tables.launches import commands_table

ASSIGNS = re.compile(rf"({NAME})(\[[^\]]*\])?(\+?)=(.*)", re.DOTALL)
DECLARES = ("export", "declare", "typeset", "local", "readonly")
_MAX_ARRAY_LENGTH = 10_000


def assign(source: str, shell: Shell, *, export: bool = False) -> None:
    assignment = ASSIGNS.fullmatch(source)
    assert assignment
    name, subscript, appends, right = assignment.groups()
    before = shell.value(name) if appends else None
    value: Value
    if subscript or right.startswith("(["):
        value = reference(name)
    elif right.startswith("("):
        value = [before] if isinstance(before, str) else list(before or [])
        for token in tokenize(right[1:-1]):
            value += [] if token.is_operator else arguments_of(token.text, shell)
        if len(value) > _MAX_ARRAY_LENGTH:
            value = reference(name)
    else:
        value = (before if isinstance(before, str) else "") + value_of(right, shell)
    shell.assign(name, value, export=export)


def declare(sources: list[str], shell: Shell) -> None:
    export = sources[0] == "export" or any(re.fullmatch(r"-\w*x\w*", source) for source in sources)
    for source in sources[1:]:
        if sources[0] == "local" and (local := re.match(NAME, source)):
            shell.shadowed.setdefault(local[0], shell.value(local[0]))
            if local[0] == source:
                shell.assign(source, "")
        if ASSIGNS.fullmatch(source):
            assign(source, shell, export=export)
            continue
        for word in arguments_of(source, shell):
            name, equals, value = word.partition("=")
            if re.fullmatch(NAME, name) and equals:
                shell.assign(name, value, export=export)
            elif re.fullmatch(NAME, name) and export:
                shell.exported.add(name)
                if name in shell.values:
                    shell.assign(name, shell.values[name])


def read_into_array(words: list[str], text: str, shell: Shell) -> bool:
    """Whether this was `read -a NAME` of known text, which is how scripts split a string into arguments."""
    is_plain = is_known(text) and "IFS" not in shell.values and "\\" not in text
    if not (is_plain and (array := re.fullmatch(rf"read (?:-r )?-r?a ({NAME})", " ".join(words)))):
        return False
    shell.assign(array[1], re.findall(r"[^ \t]+", text.partition("\n")[0]))
    return True


def run_builtin(words: list[str], shell: Shell) -> bool:
    """Whether this was one."""
    operands = [word for word in words[1:] if not word.startswith("-")]
    match words:
        case ["cd" | "pushd", *_]:
            shell.setting = shell.setting.moved_to(operands[0] if operands else value_of("~", shell))
        case ["popd", *_]:
            shell.setting = replace(shell.setting, directory_is_certain=False)
        case ["unset", *_]:
            for name in filter(re.compile(NAME).fullmatch, operands):
                shell.unset(name)
        case ["read" | "mapfile" | "readarray", *_] | ["printf", "-v", *_]:
            for name in filter(re.compile(NAME).fullmatch, operands):
                shell.assign(name, reference(name))
        case ["set", "--", *arguments]:
            shell.arguments = arguments
        case ["set", option, *_] if re.fullmatch(r"[-+]\w*a\w*", option) or "allexport" in words:
            shell.exports_all = option.startswith("-")
        case ["shift", *_] if shell.arguments:
            shell.arguments = shell.arguments[whole_number("".join(operands)) or 1 :]
        case ["exit", *_]:
            shell.exit()
        case ["return", *_]:
            shell.has_left = True
        case _:
            return _change_environment(words, operands, shell)
    return True


def _change_environment(words: list[str], operands: list[str], shell: Shell) -> bool:
    setting = shell.setting
    match words:
        case ["source" | ".", script] if script.endswith("/bin/activate"):
            shell.setting = activated(setting, script.removesuffix("/bin/activate"))
        case ["source" | ".", script, name] if os.path.basename(script) == "activate":
            shell.setting = in_conda(setting, name)
        case ["conda" | "mamba" | "micromamba", "activate", *_]:
            name = operands[1] if len(operands) > 1 else "base"
            shell.setting = in_conda(setting, name)
        case ["module" | "spack", "load" | "add", *_] | ["ml", _, *_]:
            pythons = (
                name for name in operands if any(part in name.lower() for part in commands_table().python_modules)
            )
            shell.setting = activated(replace(setting, environment=next(pythons, setting.environment)), None)
        case ["workon", name, *_] | ["pyenv", "activate" | "shell", name, *_]:
            shell.setting = activated(replace(setting, environment=name), None)
        case _:
            return False
    return True
