"""Following a command through wrappers, containers, `bash -c` and scripts to the engines that it starts."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.launch import ASSIGNMENT
from envprobe.launch.entry_points import EntryPoint, entry_point
from envprobe.launch.named_files import text_of
from envprobe.launch.options import leading_options
from envprobe.launch.setting import Setting
from envprobe.launch.slurm import valued_options, with_directives
from envprobe.launch.words import NAME, reference
from envprobe.launch.wrappers import unwrap
from envprobe.matrix.tables.launches import commands_table

MAX_DEPTH = 4


class Found(Struct, frozen=True):
    """A command, with its secrets still in it."""

    words: list[str]
    program: str
    entry_point: EntryPoint | None
    arguments_at: int
    setting: Setting


class _Frame(Struct, frozen=True):
    """How the command in hand is written within the whole one."""

    # Counts the steps taken in all the scripts that one command or file leads to.
    steps: Iterator[int]
    # The words before it, such as `docker run IMAGE`.
    head: Sequence[str] = ()
    # How many of its first words are an image's entrypoint, and so not written.
    unwritten: int = 0
    # The head to use where the command is replaced by the one inside its `bash -c`.
    open_head: Sequence[str] = ()
    depth: int = 0


def follow(words: Sequence[str], setting: Setting) -> list[Found]:
    """The engines that a command starts, or failing any, the command itself. Empty if it names no program."""
    return _follow(list(words), setting, _Frame(itertools.count()))


def follow_script(text: str, setting: Setting, name: str, line: int | None, *, only_engines: bool) -> list[Found]:
    return _follow_script(text, setting, name, line, None, _Frame(itertools.count()), only_engines)


def as_meant(pasted: str) -> str:
    """Shell text from a page, without the prompts, and without spaces and remarks after a line's backslash."""
    return re.sub(r"(?m)^\$ |(?<=\\)[ \t]+(#.*)?$", "", pasted)


def shown_variables(setting: Setting, before: Setting | None = None) -> list[str]:
    """Words that give a command the variables which matter to it and which its file has set."""
    shown = commands_table().variables.shown
    changed = {
        name: value
        for name, value in setting.env.items()
        if name.startswith(shown) and re.fullmatch(NAME, name) and (before is None or before.env.get(name) != value)
    }
    unset = [word for name, value in changed.items() if value is False for word in ("-u", name)]
    assignments = [f"{name}={value}" for name, value in changed.items() if value is not False]
    return ["env", *unset, *assignments] if unset else assignments


def _follow(words: list[str], outer: Setting, frame: _Frame, document: str | None = None) -> list[Found]:
    at, setting = unwrap(words, 0, outer)
    if at >= len(words):
        return []
    start = entry_point(words, at)
    if start is None and frame.depth < MAX_DEPTH and (inner := _inside(words, at, setting, frame, document)):
        return inner
    arguments_at = len(frame.head) + max((start.arguments_at if start else at + 1) - frame.unwritten, 0)
    return [Found([*frame.head, *words[frame.unwritten :]], words[at], start, arguments_at, setting)]


def _inside(words: list[str], at: int, setting: Setting, frame: _Frame, document: str | None) -> list[Found]:
    if os.path.basename(words[at]) in commands_table().containers.programs:
        return [] if setting.container else _inside_container(words, at, setting, frame)
    head = [*frame.open_head, *words[:at]]
    inner = replace(frame, head=head, unwritten=0, open_head=head, depth=frame.depth + 1)
    text, path, arguments = _script_run_by(words[at:], document)
    if path is None:
        return _follow_script(text, setting, setting.origin, None, arguments, inner, True) if text else []
    # Whatever else a command runs, an installer or a binary, is no fault of the file in hand.
    with contextlib.suppress(InputError):
        text = text_of(path, setting)
        if text and (path != words[at] or path.endswith(".sh") or re.match(r"#!.*\b(ba|da|z|k)?sh\b", text)):
            return _follow_script(
                text, with_directives(text, setting), setting.resolved(path), 1, arguments, inner, True
            )
    return []


def _inside_container(words: list[str], at: int, setting: Setting, frame: _Frame) -> list[Found]:
    from envprobe.launch.containers.docker import container_run

    words = [*frame.head, *words]
    run = container_run(words, len(frame.head) + at, setting)
    if run is None:
        return []
    inner = _Frame(frame.steps, words[: run.command_at], len(run.entrypoint), run.open_head, frame.depth + 1)
    # With no command either, it runs the image's own, which is not known.
    found = _follow([*run.entrypoint, *words[run.command_at :]], run.setting, inner)
    return found or [Found(words, reference("COMMAND"), None, len(words), run.setting)]


def _script_run_by(words: list[str], document: str | None) -> tuple[str | None, str | None, list[str]]:
    """The text or the path of the shell script that a command runs, and the script's arguments."""
    program = os.path.basename(words[0])
    if program in commands_table().shells:
        options, at = leading_options(words, 1, valued=("-o", "-O", "--rcfile"))
        if at >= len(words):
            return document, None, []
        is_text = any(option.name == "-c" for option in options)
        return (words[at], None, words[at + 2 :]) if is_text else (None, words[at], words[at + 1 :])
    if program == "sbatch":
        at = leading_options(words, 1, valued=valued_options())[1]
        return document, next(iter(words[at:]), None), words[at + 1 :]
    if program in ("tmux", "su", "runuser"):
        return next((word for word in words[1:] if " " in word), None), None, []
    return None, words[0] if "/" in words[0] or program.endswith(".sh") else None, words[1:]


def _follow_script(
    text: str, setting: Setting, name: str, line: int | None, arguments: list[str] | None, frame: _Frame, only: bool
) -> list[Found]:
    from envprobe.launch.shell.script import Place, commands_in
    from envprobe.launch.shell.variables import Shell

    def found_in(every_branch: bool) -> Iterator[Found]:
        for command in commands_in(
            text, Shell(setting, arguments=arguments), Place(name, line), frame.steps, every_branch
        ):
            # `exec` belongs to the shell, which is no longer there once the command stands alone.
            typed = command.words[1:] if re.match(r"exec [^-]", " ".join(command.words[:2])) else command.words
            words = _after(frame.head, [*shown_variables(command.setting, setting), *typed])
            yield from _follow(words, command.setting, frame, command.document)

    found = list(found_in(False))
    engines = [one for one in found if one.entry_point] or [one for one in found_in(True) if one.entry_point]
    if cut := next((one for one in engines if one.words[-1].isspace()), None):
        raise InputError(
            f"{cut.setting.origin}: a space after a \\ ends this command early; make the \\ last on its line"
        )
    return engines if engines or only else found


def _after(head: Sequence[str], words: list[str]) -> list[str]:
    """Only a shell and `env` take assignments."""
    return ["env", *words] if ASSIGNMENT.fullmatch(words[0]) and not all(map(ASSIGNMENT.fullmatch, head)) else words
