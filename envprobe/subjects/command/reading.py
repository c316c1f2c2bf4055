"""A context's arguments, parsed once for each release however many what-ifs look at them."""

import functools
import json

from envprobe.arguments.grammar import Grammar, grammar_of, newest_release
from envprobe.arguments.parsed import Parsed, Word
from envprobe.arguments.styles import parse
from envprobe.facts.unknown import NotApplicable
from envprobe.rules.context import Context, derived


@derived
def grammar(context: Context) -> Grammar:
    """By the installed release's table or, where that is not known, by the newest."""
    if context.engine_name is None:
        raise NotApplicable
    match = context.release_match
    release = match.release if match and context.spec.syntax.style == "server" else None
    if release is None or not release.flags:
        release = newest_release(context.engine_name)
    return grammar_of(context.engine_name, context.launch.entry, match.version if match else None, release)


@derived
def parsed(context: Context) -> Parsed:
    launch = context.launch
    return _parse(grammar(context), launch.arguments, launch.unresolved, json.dumps(launch.files))


@functools.lru_cache(maxsize=1024)
def _parse(grammar: Grammar, arguments: tuple[str, ...], unresolved: frozenset[str], files: str) -> Parsed:
    words = [Word(text, index, text not in unresolved) for index, text in enumerate(arguments)]
    return parse(words, json.loads(files), grammar)
