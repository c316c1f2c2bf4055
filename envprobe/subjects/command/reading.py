"""A context's arguments, parsed once for each release however many what-ifs look at them."""

import functools
import json

from envprobe.arguments.grammar import Grammar, grammar_of
from envprobe.arguments.parsed import Parsed, Word
from envprobe.arguments.styles import STYLES
from envprobe.matrix import releases
from envprobe.rules.context import Context, derived


@derived
def grammar(context: Context) -> Grammar:
    """By the installed release's table or, where that is not known, by the newest."""
    package, release_match = context.engine_data["package"], context.release_match
    version, release = (release_match.version, release_match.release) if release_match else (None, None)
    if context.engine_data["syntax"]["style"] != "server":
        release = None
    elif release is None or not release.flags:
        mined = releases.versions(package)
        release = releases.release(package, mined[-1]) if mined else None
    return grammar_of(context.engine, context.launch.entry, version, release)


@derived
def parsed(context: Context) -> Parsed:
    launch = context.launch
    return _parse(grammar(context), launch.arguments, launch.unresolved, json.dumps(launch.files))


@functools.lru_cache(maxsize=1024)
def _parse(grammar: Grammar, arguments: tuple[str, ...], unresolved: frozenset[str], files: str) -> Parsed:
    words = [Word(text, index, text not in unresolved) for index, text in enumerate(arguments)]
    return STYLES[grammar.syntax["style"]](words, json.loads(files), grammar)
