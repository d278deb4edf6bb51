"""Reads, and changes in place, the names by which a 64-bit ELF file is linked."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

DYNAMIC, VERSIONS_DEFINED, VERSIONS_NEEDED = 6, 0x6FFFFFFD, 0x6FFFFFFE
NEEDED, SONAME = 1, 14


def hash_of(name: str) -> int:
    """The System V hash, which stands beside the name of each symbol version."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


@dataclass(frozen=True)
class Section:
    start: int
    size: int
    strings: int
    count: int


@dataclass(frozen=True)
class Name:
    """The offsets in the file of a name and of its hash."""

    at: int
    hash_at: int | None = None


class Elf:
    def __init__(self, path: Path) -> None:
        self.content = bytearray(path.read_bytes())
        (table,), (size, count) = self._read("Q", 0x28), self._read("HH", 0x3A)
        rows = [self._read("4xI16xQQII", table + size * index) for index in range(count)]
        self._sections = {
            kind: Section(start, length, rows[link][1], info)
            for kind, start, length, link, info in rows
        }

    @staticmethod
    def all_in(folder: Path) -> Iterator["Elf"]:
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink() and path.read_bytes()[:4] == b"\x7fELF":
                yield Elf(path)

    def versions_needed(self) -> list[str]:
        return [self._text(name) for name in self._needed() if name.hash_at]

    def rename(self, new_name: Callable[[str], str]) -> None:
        """Applies to libraries and symbol versions, its own and those that it needs."""
        names = [*self._libraries(), *self._defined(), *self._needed()]
        for name, old in [(name, self._text(name)) for name in names]:
            new = new_name(old)
            if new == old:
                continue
            # A linker may store one name as the end of another.
            if len(new) != len(old) or self.content[name.at - 1] != 0:
                raise ValueError(f"{old} cannot become {new} in place")
            self.content[name.at : name.at + len(new)] = new.encode()
            if name.hash_at:
                struct.pack_into("<I", self.content, name.hash_at, hash_of(new))

    def _read(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self.content, at)

    def _text(self, name: Name) -> str:
        return self.content[name.at : self.content.index(0, name.at)].decode()

    def _chain(self, at: int, count: int, next_at: int) -> Iterator[int]:
        for _ in range(count):
            yield at
            at += self._read("I", at + next_at)[0]

    def _libraries(self) -> Iterator[Name]:
        if section := self._sections.get(DYNAMIC):
            for at in range(section.start, section.start + section.size, 16):
                tag, value = self._read("qQ", at)
                if tag in (NEEDED, SONAME):
                    yield Name(section.strings + value)

    def _defined(self) -> Iterator[Name]:
        if section := self._sections.get(VERSIONS_DEFINED):
            for at in self._chain(section.start, section.count, 16):
                first = at + self._read("I", at + 12)[0]
                yield Name(section.strings + self._read("I", first)[0], at + 8)

    def _needed(self) -> Iterator[Name]:
        if section := self._sections.get(VERSIONS_NEEDED):
            for at in self._chain(section.start, section.count, 12):
                count, file, first = self._read("2xHII", at)
                yield Name(section.strings + file)
                for version in self._chain(at + first, count, 12):
                    yield Name(section.strings + self._read("I", version + 8)[0], version)
