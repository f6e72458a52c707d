"""The parts of ELF that the audit needs.

A node's Python may use only the standard library, which has no ELF reader.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from k2box.audit.sources import Source, Unreadable, require_within

MAGIC = b"\x7fELF"
MAX_TABLE_BYTES = 8 << 20

# Class and byte order, type, machine; the section table's offset, entry size, count and names.
_HEADER = struct.Struct("<4x2s10xHH20xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_LITTLE_ENDIAN_64 = b"\x02\x01"
_OTHER_LAYOUTS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")  # CUDA has no 32-bit or big-endian host
_ET_REL, _EM_CUDA = 1, 190
_SHT_NULL, _SHT_STRTAB, _SHT_NOBITS = 0, 3, 8
_SHN_XINDEX = 0xFFFF
_NAMES_BEFORE_TABLE = 1 << 14


class Section(NamedTuple):
    name_offset: int
    type: int
    offset: int
    size: int
    link: int


class Elf:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._sections: list[Section] = []
        self._names = b""
        if source.read(0, min(source.size, len(MAGIC))) != MAGIC:
            raise Unreadable("is not an ELF library" if source.size else "is empty")
        layout, kind, machine, *table = _HEADER.unpack(source.read(0, _HEADER.size))
        self.is_object_file = kind == _ET_REL
        if layout in _OTHER_LAYOUTS:
            return
        if layout != _LITTLE_ENDIAN_64:
            raise Unreadable("is corrupt: its ELF header names no known class")
        if machine == _EM_CUDA:
            raise Unreadable("is a bare cubin, not a library")
        self._read_sections(*table)

    def _read_sections(self, offset: int, entry_size: int, count: int, names_index: int) -> None:
        if not offset:
            raise Unreadable("has no section table, so its GPU code cannot be found")
        if entry_size != _SECTION.size:
            raise Unreadable(f"is corrupt: it declares section headers of {entry_size} bytes")
        require_within(self._source, offset + entry_size)
        # The names lie just before the table. Taking them on the way saves inflating a wheel again.
        before_offset = max(0, offset - _NAMES_BEFORE_TABLE)
        before = self._source.read(before_offset, offset - before_offset)

        # Numbers too large for the ELF header are kept in section 0.
        first = Section(*_SECTION.unpack(self._source.read(offset, entry_size)))
        table = self._read_table(offset, (count or first.size) * entry_size)
        self._sections = [Section(*fields) for fields in _SECTION.iter_unpack(table)]
        for section in self._sections:
            if section.type not in (_SHT_NULL, _SHT_NOBITS):
                require_within(self._source, section.offset + section.size)

        names = self._strings(first.link if names_index == _SHN_XINDEX else names_index)
        if before_offset <= names.offset <= offset - names.size:
            self._names = before[names.offset - before_offset :][: names.size]
        else:
            self._names = self._read_table(names.offset, names.size)
        if any(section.name_offset >= names.size for section in self._sections):
            raise Unreadable("is corrupt: a section's name lies outside the table of names")

    def _read_table(self, offset: int, size: int) -> bytes:
        if size > MAX_TABLE_BYTES:
            raise Unreadable(
                f"declares a table of {size:,} bytes, and the limit is {MAX_TABLE_BYTES >> 20} MiB"
            )
        return self._source.read(offset, size)

    def _strings(self, index: int) -> Section:
        if index >= len(self._sections) or self._sections[index].type != _SHT_STRTAB:
            raise Unreadable("is corrupt: its table of names is missing")
        return self._sections[index]

    def section(self, name: str) -> Section | None:
        """None too where the file holds no bytes for it, as in a file of debug symbols."""
        wanted = name.encode() + b"\0"
        for section in self._sections:
            if self._names.startswith(wanted, section.name_offset):
                return None if section.type == _SHT_NOBITS else section
        return None
