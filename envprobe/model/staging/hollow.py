"""Copies of weight files that hold all that a loader parses, and holes in place of the tensors."""

import io
import json
import os
import struct
import zipfile
from typing import Any, BinaryIO

from envprobe.model.shard import LENGTH_BYTES, MAX_HEADER_BYTES, tensors_in
from envprobe.model.source import Source, Unreadable
from envprobe.support.reading import MIB

_TRIAL_HOLE_BYTES = 16 * MIB
_MAX_ZIP_BYTES = 64 * MIB
_LOCAL_HEADER = struct.Struct("<4s5H3L2H")
# torch pads each record's header, so that its tensor starts at a multiple of this.
_ALIGNMENT = 64


def hollow_safetensors(source: Source, name: str, copy: BinaryIO) -> None:
    start = source.read(name, source.read_ahead)
    header_end = LENGTH_BYTES + int.from_bytes(start[:LENGTH_BYTES], "little")
    if header_end > MAX_HEADER_BYTES:
        raise Unreadable("it is not a safetensors file")
    header = (start if header_end <= len(start) else source.read(name, header_end))[:header_end]
    try:
        _, data_bytes = tensors_in(json.loads(header[LENGTH_BYTES:]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Unreadable("its header is not a safetensors header") from error
    _make_hole(copy, header_end + data_bytes)
    copy.write(header)


def hollow_zip(source: Source, name: str, copy: BinaryIO) -> None:
    """A file of torch.save: its directory, its pickle and its other records, but no tensor's."""
    reader = _Copying(source, name, copy)
    _make_hole(copy, reader.file_bytes)
    try:
        with zipfile.ZipFile(io.BufferedReader(reader, source.read_ahead)) as archive:
            for record in archive.infolist():
                if record.filename.split("/")[1:2] == ["data"]:
                    # Fetching these would take one request for each tensor.
                    copy.seek(record.header_offset)
                    copy.write(_local_header(record))
                elif record.file_size > _MAX_ZIP_BYTES:
                    raise Unreadable(f"its record {record.filename} is too large")
                else:
                    archive.read(record)
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, EOFError, ValueError) as error:
        raise Unreadable("it is not in the zip format of torch 1.6 and later, so it cannot be read in parts") from error


def _local_header(record: zipfile.ZipInfo) -> bytes:
    name = record.orig_filename.encode()
    padding = -(record.header_offset + _LOCAL_HEADER.size + len(name) + 4) % _ALIGNMENT
    extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
    fields = (record.extract_version, record.flag_bits, record.compress_type, 0, 0, 0, 0, 0, len(name), len(extra))
    return _LOCAL_HEADER.pack(b"PK\x03\x04", *fields) + name + extra


def _make_hole(copy: BinaryIO, file_bytes: int) -> None:
    copy.truncate(min(file_bytes, _TRIAL_HOLE_BYTES))
    if file_bytes > _TRIAL_HOLE_BYTES and os.fstat(copy.fileno()).st_blocks * 512 >= _TRIAL_HOLE_BYTES:
        raise Unreadable("the scratch folder's file system has no sparse files; point TMPDIR at one that has")
    copy.truncate(file_bytes)


class _Copying(io.RawIOBase):
    """A source's file. Whatever is read of it is also written to the copy, in the same place."""

    def __init__(self, source: Source, name: str, copy: BinaryIO) -> None:
        self._source, self._name, self._copy = source, name, copy
        self.file_bytes = source.files[name] or 0
        self._position = 0
        self._bytes_left = _MAX_ZIP_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.file_bytes)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self.file_bytes - self._position)
        if length <= 0:
            return 0
        self._bytes_left -= length
        if self._bytes_left < 0:
            raise Unreadable("too much of it is not tensors")
        data = self._source.read(self._name, length, self._position)
        buffer[: len(data)] = data
        self._copy.seek(self._position)
        self._position += self._copy.write(data)
        return len(data)
