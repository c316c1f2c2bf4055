"""Which values may be shown. A list of secrets' names would always leak, so a value is masked unless it is known."""

import functools
import re

from envprobe.matrix import releases
from envprobe.matrix.tables.reporting import harmless_table
from envprobe.support.secrets import (
    NO_SECRETS,
    is_path,
    is_secret,
    is_secret_name,
    key_like_parts,
)

_NUMBER = r"[-+]?(\d{1,6}(\.\d{1,9}){0,3}|\.\d{1,9})([eE][-+]?\d{1,2})?([kKmMgGtT]i?[bB]?|%)?"
DASHES = "-\u2013\u2014"
_ENGINES = ("vllm", "sglang")


def is_plain(value: str) -> bool:
    """Whether it is only small numbers, a switch's value or punctuation."""
    if value.lower() in NO_SECRETS or (value.isascii() and value.isdigit() and len(value) < 7):
        return True
    items = re.split(r"[\s,:;\[\]]+|(?<=\d)-", value.strip())
    if len(items) <= 256 and all(re.fullmatch(_NUMBER, item) or not re.search(r"\w", item) for item in items):
        return True
    return value.strip().lower() in harmless_table().values


def hints_at_secret(name: str) -> bool:
    return is_secret_name(name) or any(word in harmless_table().secret_words for word in _words_of(name))


def is_harmless(name: str, value: str, *, declared: bool = False) -> bool:
    """Whether a value may be shown under this name, but for `hidden_in` it. `declared` is an engine's own flag."""
    if value.lower() in NO_SECRETS:
        return True
    words = _words_of(name)
    table = harmless_table()
    if is_plain(value):
        # In --max-token-len 512 the word names no secret.
        ends_as_secret = is_secret_name(name) or words[-1] in table.secret_words or words[-1] == "pin"
        return not ends_as_secret or (not is_secret(name, value) and (declared or _is_mined(name)))
    if hints_at_secret(name):
        return False
    if declared or "_".join(words) in table.names:
        return True
    return (words[-1] in table.endings and (is_path(value) or not key_like_parts(value))) or _is_mined(name)


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+", name.rpartition(".")[2])] or [""]


@functools.lru_cache(4096)
def _is_mined(name: str) -> bool:
    if name.isupper():
        engine = name.partition("_")[0].lower()
        return engine in _ENGINES and bool(releases.history(engine, "variables", name))
    key = name.lstrip(DASHES).rpartition(".")[2].replace("-", "_")
    if key in _json_keys() or releases.history("llamafactory", "arguments", key):
        return True
    return any(releases.history(engine, "flags", f"--{key.replace('_', '-')}") for engine in _ENGINES)


@functools.cache
def _json_keys() -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in releases.every_name("vllm", "json_keys"))
