"""Reads, and changes in place, the names by which a 64-bit ELF file is linked."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

DYNAMIC, VERSIONS_DEFINED, VERSIONS_NEEDED = 6, 0x6FFFFFFD, 0x6FFFFFFE
END, NEEDED, SONAME, SYMBOLIC = 0, 1, 14, 16
HIDDEN = 0x8000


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

    def bind_strictly(self, is_strict: Callable[[str], bool]) -> None:
        """Its own symbols come first, and for these versions no symbol that lacks one will do."""
        for name in self._needed():
            if name.hash_at and is_strict(self._text(name)):
                (index,) = self._read("H", name.hash_at + 6)
                struct.pack_into("<H", self.content, name.hash_at + 6, index | HIDDEN)
        # The linker leaves spare entries, of which one must stay.
        first, _second, *_ = (at for at, tag, _ in self._entries() if tag == END)
        struct.pack_into("<qQ", self.content, first, SYMBOLIC, 0)

    def _read(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self.content, at)

    def _text(self, name: Name) -> str:
        return self.content[name.at : self.content.index(0, name.at)].decode()

    def _chain(self, at: int, count: int, next_at: int) -> Iterator[int]:
        for _ in range(count):
            yield at
            at += self._read("I", at + next_at)[0]

    def _entries(self) -> Iterator[tuple[int, ...]]:
        """The offset, tag and value of each in the dynamic section."""
        section = self._sections[DYNAMIC]
        for at in range(section.start, section.start + section.size, 16):
            yield at, *self._read("qQ", at)

    def _libraries(self) -> Iterator[Name]:
        for _, tag, value in self._entries():
            if tag in (NEEDED, SONAME):
                yield Name(self._sections[DYNAMIC].strings + value)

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
