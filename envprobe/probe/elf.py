"""Reading shared libraries without loading them. Only the sections asked for are read: torch's are gigabytes."""

import os
import re
import struct
from collections.abc import Iterator

from msgspec import Struct

_LITTLE_ENDIAN_64 = b"\x7fELF\x02\x01"
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_CHUNK = 2**20
_OVERLAP = 1024
_LONGEST_NAME = 8192


class Linkage(Struct, frozen=True):
    soname: str | None
    needed: list[str]
    rpath: list[str]
    runpath: list[str]


class Elf:
    """A file that is absent, cut short or of another kind has no sections, and so gives no answers."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._sections: dict[bytes, tuple[int, int]] = {}
        header = self._read(0, 64)
        if len(header) == 64 and header.startswith(_LITTLE_ENDIAN_64):
            start, entry_size, count, names_index = struct.unpack_from("<Q10xHHH", header, 40)
            entries = self._read(start, 64 * count)
            if entry_size == 64 and len(entries) == 64 * count and names_index < count:
                sections = list(struct.iter_unpack("<I20xQQ24x", entries))
                names = self._read(*sections[names_index][1:])
                self._sections = {names[at:].partition(b"\0")[0]: (offset, size) for at, offset, size in sections}

    def __bool__(self) -> bool:
        return bool(self._sections)

    def linkage(self) -> Linkage:
        found: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
        entries = self._section(b".dynamic")
        for tag, value in struct.iter_unpack("<qQ", entries[: len(entries) // 16 * 16]):
            if tag in found:
                found[tag].append(self._name(value))
        origin = os.path.dirname(self.path)
        rpath, runpath = (
            [
                re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: origin, part)
                for text in found[tag]
                for part in text.split(":")
            ]
            for tag in (_RPATH, _RUNPATH)
        )
        return Linkage(next(iter(found[_SONAME]), None), found[_NEEDED], rpath, runpath)

    def symbol_versions(self) -> list[str]:
        """Those that it needs of other libraries, such as GLIBC_2.34."""
        # A library's entry and its versions' entries are all 16 bytes, and only the former start with 1, 0.
        entries = self._section(b".gnu.version_r")
        records = struct.iter_unpack("<H6xI4x", entries[: len(entries) // 16 * 16])
        return [self._name(name) for start, name in records if start != 1]

    def search(self, section: bytes, pattern: bytes) -> Iterator[str]:
        """Matches of a pattern, or of its group, some perhaps twice. It must end in something that closes it."""
        offset, size = self._sections.get(section, (0, 0))
        for start in range(0, size, _CHUNK):
            chunk = self._read(offset + start, min(_CHUNK + _OVERLAP, size - start))
            if not chunk:
                return
            yield from (match.decode(errors="replace") for match in re.findall(pattern, chunk))

    def _name(self, offset: int) -> str:
        start = self._sections.get(b".dynstr", (0, 0))[0]
        return os.fsdecode(self._read(start + offset, _LONGEST_NAME).partition(b"\0")[0])

    def _section(self, name: bytes) -> bytes:
        return self._read(*self._sections.get(name, (0, 0)))

    def _read(self, offset: int, size: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                return os.pread(descriptor, min(size, 4 * _CHUNK), offset)
            finally:
                os.close(descriptor)
        except (OSError, OverflowError, ValueError):
            return b""
