"""The zip of a `.pt2` file: its JSON documents, and its storages as read-only arrays."""

import io
import json
import mmap
import os
import struct
import zipfile
import zlib
from typing import IO, Any, TypeAlias

import numpy as np
from numpy import ndarray

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

MOST_JSON_BYTES = 128 << 20
_UNPACKED_BYTES, _UNPACKED_RATIO = 1 << 30, 20  # a file may unpack to the larger of the two
_ALIGNMENT = 16  # enough for every dtype
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and extras
_CHUNK = 1 << 24


class BadFile(ValueError):
    """Its message is the cause."""


class Archive:
    def __init__(self, source: Source) -> None:
        self._bytes = _contents(source)
        try:
            self._zip = zipfile.ZipFile(_as_file(self._bytes))
        except zipfile.BadZipFile:
            raise BadFile("it is not a zip archive, or it is truncated") from None
        marks = [x for x in self._zip.namelist() if x.rpartition("/")[2] == "archive_format"]
        if len(marks) != 1:
            raise BadFile("it is a zip archive, but not one that torch.export.save wrote")
        self._folder = marks[0].removesuffix("archive_format")
        self._room = max(_UNPACKED_BYTES, _UNPACKED_RATIO * len(self._bytes))
        self._storages: dict[str, ndarray] = {}
        for name, known in ("archive_format", b"pt2"), ("archive_version", b"0"):
            if (found := self._read(name, 100)) != known:
                raise BadFile(f"its {name} is {found!r}, and only {known!r} is known")
        if self._read("byteorder", 100) != b"little":
            raise BadFile("it was written on a big-endian machine")

    def document(self, name: str) -> Any:
        try:
            return json.loads(self._read(name, MOST_JSON_BYTES))
        except RecursionError:
            raise BadFile(f"{name} is nested too deeply") from None

    def storage(self, name: str) -> ndarray:
        """Its bytes, where they lie unless they are compressed or misaligned."""
        if name not in self._storages:
            entry = self._entry(name)
            mapped = self._mapped(entry)
            self._storages[name] = self._unpacked(entry) if mapped is None else mapped
        return self._storages[name]

    def release(self) -> None:
        """Give up the pages that have been read. Those that are needed again come back."""
        if isinstance(self._bytes, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self._bytes.madvise(mmap.MADV_DONTNEED)

    def _entry(self, name: str) -> zipfile.ZipInfo:
        try:
            entry = self._zip.getinfo(self._folder + name)
        except KeyError:
            raise BadFile(f"it has no {name!r:.200}") from None
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFile("it is compressed, by a method other than deflate")
        if entry.flag_bits & 1:
            raise BadFile("it is encrypted")
        self._room -= entry.file_size
        if self._room < 0:
            raise BadFile(f"it unpacks to over 1 GiB, and over {_UNPACKED_RATIO} times its size")
        return entry

    def _read(self, name: str, most: int) -> bytes:
        entry = self._entry(name)
        if entry.file_size > most:
            raise BadFile(f"{name} has more than {most:,} bytes")
        return self._unpacked(entry).tobytes()

    def _mapped(self, entry: zipfile.ZipInfo) -> ndarray | None:
        signature, *lengths = _LOCAL_HEADER.unpack_from(self._bytes, entry.header_offset)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if entry.compress_type != zipfile.ZIP_STORED or start % _ALIGNMENT:
            return None
        storage = np.frombuffer(self._bytes, np.uint8, entry.file_size, start)
        if signature != b"PK\3\4" or zlib.crc32(storage.data) != entry.CRC:
            raise BadFile(f"{entry.filename!r:.200} is damaged: its checksum is wrong")
        return storage

    def _unpacked(self, entry: zipfile.ZipInfo) -> ndarray:
        storage = np.empty(entry.file_size, np.uint8)
        with self._zip.open(entry) as file:
            for start in range(0, len(storage), _CHUNK):
                storage[start : start + _CHUNK].data[:] = file.read(_CHUNK)
        storage.flags.writeable = False
        return storage


def _contents(source: Source) -> mmap.mmap | bytes:
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            if not os.fstat(file.fileno()).st_size:  # empty, or a pipe
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if source.seekable():
        source.seek(0)
    return source.read()


class _MappedFile(io.RawIOBase):
    """`zipfile` needs more of a file than an `mmap` has."""

    def __init__(self, mapping: mmap.mmap) -> None:
        self.read, self.tell, self._mapping = mapping.read, mapping.tell, mapping  # type: ignore[method-assign]

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: Any = 0) -> int:
        try:
            self._mapping.seek(offset, whence)
        except ValueError as error:
            raise OSError(error) from None
        return self.tell()


def _as_file(contents: mmap.mmap | bytes) -> Any:
    return io.BytesIO(contents) if isinstance(contents, bytes) else _MappedFile(contents)
