"""Streams a log's lines, and takes off what terminals, ranks and supervisors put around them."""

import codecs
import functools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from envprobe.facts.errors import InputError
from envprobe.matrix.tables.logs import logs_table
from envprobe.support.reading import MIB, open_input
from envprobe.support.text import without_ansi

# vLLM prints its whole config in one line of some 10,000 characters. Of a far longer one, both ends are read.
MAX_LINE = 32_000
_MAX_PREFIXES = 8
# Pasting often loses the escape character of a colour code and keeps the rest.
_BARE_COLOUR = re.compile(r"(?:\^\[|␛|\ufffd)?\[\d{1,2}(?:;\d{1,3}){0,3}m")


class Line(NamedTuple):
    text: str
    level: str | None
    # The process that wrote it, as far as the prefixes tell.
    writer: str


def raw_lines(path: str) -> Iterator[str]:
    with open_input(path) as stream:
        chunk = stream.read(MIB)
        if chunk.startswith(b"\x1f\x8b"):
            raise InputError(f"{path}: compressed; pipe it in, as in zcat FILE | envprobe explain")
        decoder = codecs.getincrementaldecoder(json.detect_encoding(chunk))("replace")
        rest = ""
        end = "\r" if b"\r" in chunk and b"\n" not in chunk and len(chunk) < MIB else "\n"
        while chunk:
            *lines, rest = (rest + decoder.decode(chunk)).split(end)
            yield from lines
            rest = _both_ends(rest)
            chunk = stream.read(MIB)
        yield rest


def _both_ends(line: str) -> str:
    """A progress bar can run on for megabytes before the error."""
    return line if len(line) <= 2 * MAX_LINE else line[:MAX_LINE] + line[-MAX_LINE:]


def cleaned(raw: str) -> Line:
    text = _both_ends(raw)
    if text.startswith('{"log":'):
        text = _from_docker_json(text)
    # A progress bar redraws its line, and what is printed meanwhile lands after the last carriage return.
    text = without_ansi(text).replace("\xa0", " ").rstrip().rpartition("\r")[2]
    text = _BARE_COLOUR.sub("", text) if "m" in text else text
    level = None
    writer = ""
    for _ in range(_MAX_PREFIXES):
        prefix = _prefixes().match(text)
        if prefix is None:
            break
        level = prefix["level"] or level
        text = text[prefix.end() :]
        if "pid=" in prefix[0] or prefix[0].startswith("[rank"):
            writer += prefix[0].strip()
    return Line(text, level, writer)


@functools.cache
def _prefixes() -> re.Pattern[str]:
    return re.compile("|".join(logs_table().prefixes))


def _from_docker_json(text: str) -> str:
    try:
        return str(json.loads(text)["log"])
    except (ValueError, RecursionError):
        return text
