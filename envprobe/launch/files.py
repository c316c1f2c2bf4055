"""Every launch in a file, whose kind is told from its content."""

import contextlib
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.launch import Launch
from envprobe.launch.assembly import assemble
from envprobe.launch.entry_points import engine_commands
from envprobe.launch.following import Found, as_meant, follow_script
from envprobe.launch.setting import Setting
from envprobe.launch.slurm import with_directives
from envprobe.matrix.engine_spec import engine_headings
from envprobe.support.reading import MIB, pasting_hint, read_text

MAX_LAUNCHES = 1000
_FENCE = r"[ \t]*(```+|~~~+)[ \t]*\{?([\w-]*)"
_APPLIED_MANIFEST = r"""(?m)^(?=.*kubectl ).{0,200}?<<-? ?(['"]?)(\w+)\1.*\n((?:.*\n){0,2000}?)[ \t]*\2$"""
_SHELL_LANGUAGES = ("", "sh", "bash", "zsh", "shell", "console", "shell-session", "text")


def launches_in_file(path: str, *, local: bool) -> list[Launch]:
    # A shell takes any bytes, and passes them on as they are.
    text = read_text(path, 2 * MIB, "surrogateescape")
    # A file that is one fenced block was copied from a page or a chat.
    if text.startswith("```") and text.count("```") == 2 and text.rstrip().endswith("```"):
        text = as_meant(re.sub("```.*", "", text))
    is_markdown = not text.startswith("#!") and re.search(f"(?m)^{_FENCE}", text)
    found = _in_markdown(text, path, local) if is_markdown else _in_text(text, path, local)
    # A loop, or a function that is called twice, can come to the same launch again.
    distinct = {(one.setting.origin, one.setting.name, *one.words): one for one in found if one.entry_point}
    if not distinct:
        *others, last = (heading.title for heading in engine_headings().values())
        engines = f"{', '.join(others)} and {last}"
        raise InputError(f"{path}: no launch found; looked for {engines}{pasting_hint(text)}")
    if len(distinct) > MAX_LAUNCHES:
        raise InputError(f"{path}: more than the limit of {MAX_LAUNCHES:,} launches")
    stem = "stdin" if path == "-" else os.path.splitext(os.path.basename(path))[0]
    return named_apart([replace(assemble(one), name=one.setting.name or stem) for one in distinct.values()])


def named_apart(launches: list[Launch]) -> list[Launch]:
    """Waivers and the audit's memory go by name, so each needs its own, and one that a moved line does not change."""
    seen: Counter[str] = Counter()
    named = []
    for launch in launches:
        name = launch.name or ""
        seen[name] += 1
        named.append(replace(launch, name=name if seen[name] == 1 else f"{name}-{seen[name]}"))
    return named


def _in_text(text: str, path: str, local: bool) -> Iterator[Found]:
    first_line = re.search(r"(?m)^[ \t]*([^#\s].*)", text)
    if text.startswith("#!") or first_line is None:
        yield from _in_script(text, path, local)
    elif re.search(r"(?m)^[ \t]*\[Service\][ \t]*$", text) and first_line[1].startswith(("[", ";")):
        from envprobe.launch.formats.systemd import found_in_unit

        yield from found_in_unit(text, path, local)
    elif re.match(r"""---|%YAML|\{\s*("|\{|$)|["']?[\w.-]+["']?[ \t]*:(\s|$)""", first_line[1]):
        yield from _in_yaml(text, path, local)
    else:
        yield from _in_script(text, path, local)


def _in_script(text: str, path: str, local: bool) -> list[Found]:
    if re.match(r"#!.*(python|perl|ruby|node)", text):
        return []
    try:
        found = follow_script(text, with_directives(text, Setting(local)), path, 1, only_engines=True)
    except InputError:
        # Prose or a log is no broken script: it is a file with no launch.
        if text.startswith("#!") or any(command in text for command in engine_commands()):
            raise
        return []
    for applied in re.finditer(_APPLIED_MANIFEST, text) if 0 < text.count("kubectl") <= MAX_LAUNCHES else ():
        # The shell would fill in $NAME first, so it is as unknown here as Kubernetes' own $(NAME).
        manifest = applied[3] if applied[1] else re.sub(r"(?<!\\)\$\{?(\w+)\}?", r"$(\1)", applied[3])
        with contextlib.suppress(InputError):
            found += _in_yaml("\n" * text.count("\n", 0, applied.start(3)) + manifest, path, local)
    return found


def _in_yaml(text: str, path: str, local: bool) -> Iterator[Found]:
    from envprobe.launch.formats.compose import found_in_compose
    from envprobe.launch.formats.documents import documents_in
    from envprobe.launch.formats.kubernetes import found_in_manifests
    from envprobe.launch.formats.settings_file import found_in_settings

    documents = documents_in(text, path)
    yield from found_in_manifests([document for document in documents if document["kind"]], path)
    for document in documents:
        if document["services"].members:
            yield from found_in_compose(document, path, local)
        elif len(documents) == 1 and not document["kind"]:
            yield from found_in_settings(document, text, path, local)


def _in_markdown(text: str, path: str, local: bool) -> Iterator[Found]:
    """Each fenced block by itself. One that cannot be read may be a template or a log, and matters only if all are."""
    failure, has_found = None, False
    blocks = list(_fenced_blocks(text))
    if len(blocks) > MAX_LAUNCHES:
        raise InputError(f"{path}: more than the limit of {MAX_LAUNCHES:,} code blocks")
    for line, language, block in blocks:
        if language in _SHELL_LANGUAGES:
            block = as_meant(block)
        elif language not in ("yaml", "yml", "ini", "systemd"):
            continue
        try:
            # Blank lines in front keep the line numbers those of the file.
            for found in _in_text("\n" * line + block, path, local):
                # A block of settings has no file that a launch could name.
                if found.entry_point and path not in found.words:
                    has_found = True
                    yield found
        except InputError as error:
            failure = failure or error
    if failure and not has_found:
        raise failure


def _fenced_blocks(text: str) -> Iterator[tuple[int, str, str]]:
    """The number of lines before each block, its language and its text."""
    lines = text.split("\n")
    opened = None
    start = 0
    for number, line in enumerate(lines):
        fence = re.match(_FENCE, line)
        if fence and opened is None:
            opened = fence
            start = number + 1
        elif fence and opened and fence[1].startswith(opened[1]):
            block = textwrap.dedent("\n".join(lines[start:number])) + "\n"
            if _mentions_an_engine(block):
                yield start, opened[2].lower(), block
            opened = None


def _mentions_an_engine(text: str) -> bool:
    programs = {command.split()[0] for command in engine_commands()}
    return any(name in text for name in (*programs, *(heading.package for heading in engine_headings().values())))
