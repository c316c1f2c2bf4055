"""Masking the arguments and settings that a text quotes: a log's line, an error, or one value."""

import re
from collections.abc import Callable, Iterator

from envprobe.masking.harmless import DASHES, hints_at_secret, is_harmless, is_plain
from envprobe.support.secrets import (
    MASK,
    Span,
    credentials_in,
    is_path,
    is_secret_name,
    key_like_parts,
    masked_at,
)

_QUOTED = r"""\\"(?:(?!\\").)*\\"|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?"""
# The name in `a=1`, `'a': 1` or `--a 1`, with what parts it from its value.
_NAMED = (
    r"""(?<![\w./-])(?P<quote>\\?['"]|)(?P<name>[-\u2013\u2014]{0,2}[A-Za-z_][\w.-]{0,80})(?P=quote)"""
    r"(?P<sign>=(?!=)|\s{0,9}:(?!//)\s{0,9}|,\s{0,9}| = |\s{1,9})"
)
_IN_PROSE = r"(?i)(?:api key|access token|password|secret)(?: [a-z]{1,12}){0,2}:? ['\"]?([\w./+=-]{8,})"
_BARE = r"""[^\s,;()\[\]{}'"]+"""


def hidden_in(text: str, counts: Callable[[str, str], bool] = lambda name, value: True) -> list[Span]:
    """Where the text has credentials, or arguments and settings whose values are not known to be harmless."""
    spans = credentials_in(text)
    if any(mark in text for mark in ("=", ":", " -", "'-", '"-', "\u2013", "\u2014")) or text.startswith("-"):
        named = re.compile(_NAMED)
        at = 0
        while found := named.search(text, at):
            hidden = [span for span in _hidden_after(found, text) if counts(found["name"], text[slice(*span)])]
            spans += hidden
            at = hidden[-1][1] if hidden else found.end()
    return spans


def _is_likely(name: str, value: str) -> bool:
    is_variable = name.rpartition(".")[2].isupper() and name != "PATH"
    return hints_at_secret(name) or is_variable or (bool(key_like_parts(value)) and not is_path(value))


def _hidden_after(found: re.Match[str], text: str) -> Iterator[Span]:
    name, sign = found["name"], found["sign"].strip()
    is_flag = name[0] in DASHES
    if is_flag and sign == "," and found["quote"]:
        values = _listed(text, found.end())
    elif sign == "," and found["quote"] and name.isupper() and text[: found.start()].endswith("("):
        # A variable among the items of an environment.
        values = _listed(text, found.end())[:1]
    elif is_flag and not sign:
        values = _spaced(text, found.end())
    elif sign == "=" or (sign == ":" and (found["quote"] or _is_member(found, text))):
        values = _assigned(text, found.end(), to_space=name.isupper())
    elif sign == ":" or (not sign and is_secret_name(name)):
        # Prose, where only a secret's name says that a value follows.
        is_named = hints_at_secret(name) and name != "KeyError"
        spans = _assigned(text, found.end(), to_space=True) if is_named else []
        is_sure = bool(sign) and is_secret_name(name) and not is_flag
        values = [span for span in spans if is_sure or key_like_parts(text[slice(*span)])]
    else:
        return
    for start, end in values:
        value = text[start:end]
        is_shown = value in (MASK, "None", "null") or re.fullmatch(r"\$\{?\w+\}?", value) or is_harmless(name, value)
        # Sizes in a message, and adapters given as name=path.
        is_ordinary = (value.isdigit() or (sign == "=" and is_path(value))) and not (is_flag or name.isupper())
        if not is_shown and (hints_at_secret(name) or not is_ordinary):
            yield start, end


def _is_member(found: re.Match[str], text: str) -> bool:
    """As in {a: b, c: d}, which is what a shell leaves of JSON."""
    before = text[max(found.start() - 2000, 0) : found.start()].rstrip()
    return before.endswith(("{", ",")) and before.count("{") > before.count("}")


def _inside_quotes(found: re.Match[str]) -> Span:
    quote = '\\"' if found[0][0] == "\\" else found[0][0]
    is_closed = len(found[0]) > len(quote) and found[0].endswith(quote)
    return found.start() + len(quote), found.end() - len(quote) * is_closed


def _assigned(text: str, at: int, *, to_space: bool) -> list[Span]:
    """The value that starts here, or the items of a list. A table's members have names of their own."""
    if opening := re.compile(r"(?:b|SecretStr\()(?=['\"])|[\[(]\s*").match(text, at):
        at = opening.end()
    if opening and opening[0][0] in "[(" and (items := _listed(text, at)):
        return items
    if quoted := re.compile(_QUOTED).match(text, at):
        return [_inside_quotes(quoted)]
    bare = re.compile(r"""[^\s{'"][^\s'"]*(?<![,;)}\]])""" if to_space else _BARE).match(text, at)
    return [bare.span()] if bare and not text.startswith("(", bare.end()) else []


def _listed(text: str, at: int) -> list[Span]:
    """The quoted items from here to the next flag, or to the end of the list."""
    spans = []
    while (item := re.compile(_QUOTED).match(text, at)) and not re.match(r"\W--[a-z][a-z_.-]*\d{0,2}[='\"]", item[0]):
        if re.fullmatch(r"\W-[a-z]{1,3}\W", item[0]):
            break
        spans.append(_inside_quotes(item))
        comma = re.compile(r",\s*").match(text, item.end())
        if comma is None:
            break
        at = comma.end()
    return spans


def _spaced(text: str, at: int) -> list[Span]:
    """The word after a flag, and further ones that look like keys, since a sentence may go on."""
    spans: list[Span] = []
    while (word := re.compile(rf"{_QUOTED}|[^\s'\"]+").match(text, at)) and not re.match(r"--?[a-z]", word[0]):
        if spans and not key_like_parts(word[0]):
            break
        if re.fullmatch(r"is|to|or|and|in|for|with|when|if|must|requires|was|has|can|cannot", word[0]):
            break
        spans.append(_inside_quotes(word) if word[0][0] in "'\"" else word.span())
        at = word.end() + 1
    return spans


def mask_quoted(text: str) -> str:
    """Another program's words, such as a log's line."""
    # pydantic cuts the middle out of what it quotes, and with it a value's name.
    quoted = re.finditer(r"input_value=(.+?)(?=, input_type=|$)", text)
    return _masked(text, [*hidden_in(text), *(found.span(1) for found in quoted if not is_plain(found[1].strip("'")))])


def mask_text(text: str) -> str:
    """An error of ours. It must still name the option and the value that are at fault."""
    return _masked(text, hidden_in(text, _is_likely))


def _masked(text: str, spans: list[Span]) -> str:
    spans += [found.span(1) for found in re.finditer(_IN_PROSE, text) if key_like_parts(found[1])]
    if (at := text.find("unrecognized arguments:")) >= 0:
        words = re.compile(r"\S+").finditer(text, at)
        spans += [word.span() for word in words if key_like_parts(word[0]) and not _is_name(word[0])]
    return masked_at(text, spans)


def _is_name(word: str) -> bool:
    return word.startswith("--") or is_path(word)


def secrets_in(text: str) -> list[Span]:
    """Only the credentials, and the values with a secret's name."""
    return hidden_in(text, lambda name, _: hints_at_secret(name))
