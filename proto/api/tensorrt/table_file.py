"""Reads and writes a table of TensorRT's interface. table.hpp describes the format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

DESTRUCTOR = "~"


@dataclass(frozen=True)
class Method:
    owner: str
    name: str
    parameters: tuple[str, ...] = ()
    result: str = "void"
    is_const: bool = False

    def __str__(self) -> str:
        if self.name == DESTRUCTOR:
            return self.name
        const = " const" if self.is_const else ""
        return f"{self.name}({', '.join(self.parameters)}){const} -> {self.result}"


@dataclass
class Class:
    name: str
    size: int
    mangled: str
    base: str = ""
    is_deletable: bool = False
    kind: str = ""
    parts: dict[int, str] = field(default_factory=dict)  # its own, by offset
    slots: dict[int, Method] = field(default_factory=dict)  # its own; a destructor has two

    def lines(self) -> Iterator[str]:
        base, kind = self.base and f" base={self.base}", self.kind and f" kind={self.kind}"
        deletable = " deletable" if self.is_deletable else ""
        yield f"class {self.name} {self.size} {self.mangled}{base}{deletable}{kind}"
        yield from (f"part {offset} {part}*" for offset, part in self.parts.items())
        for slot, method in sorted(self.slots.items()):
            if method.name != DESTRUCTOR or self.slots.get(slot - 1) != method:
                yield f"{slot} {method}"


@dataclass
class Table:
    release: str = ""
    structs: dict[str, str] = field(default_factory=dict)  # each one's line
    classes: dict[str, Class] = field(default_factory=dict)

    def ancestry(self, name: str) -> list[Class]:
        """The class, and then its bases."""
        return [self.classes[name], *self.ancestry(self.classes[name].base)] if name else []

    def lines(self) -> list[str]:
        classes = (line for one in self.classes.values() for line in one.lines())
        return [*self.structs.values(), *classes]


def parse_method(owner: str, declaration: str) -> Method:
    if parts := re.fullmatch(r"(.+)\((.*)\)( const)? -> (.+)", declaration):
        parameters = tuple(filter(None, parts[2].split(", ")))
        return Method(owner, parts[1], parameters, parts[4], bool(parts[3]))
    return Method(owner, declaration)


def parse(text: str) -> Table:
    table = Table()
    for line in text.splitlines():
        first, *words = line.split(" ")
        if first == "release":
            table.release = words[0]
        elif first == "struct":
            table.structs[words[0]] = line
        elif first == "class":
            named = dict(word.split("=") for word in words if "=" in word)
            last = Class(words[0], int(words[1]), words[2], named.get("base", ""))
            last.is_deletable, last.kind = "deletable" in words, named.get("kind", "")
            table.classes[last.name] = last
        elif first == "part":
            last.parts[int(words[0])] = words[1].rstrip("*")
        elif first.isdigit():
            method = parse_method(last.name, " ".join(words))
            for slot in range(int(first), int(first) + (2 if method.name == DESTRUCTOR else 1)):
                last.slots[slot] = method
    return table


def save(folder: Path, release: str, version: int, lines: Iterable[str]) -> Path:
    """A worker that reads meanwhile gets the old table or the new one, whole."""
    folder.mkdir(parents=True, exist_ok=True)
    path, draft = folder / f"{release}.txt", folder / f".{os.getpid()}.draft"
    try:
        draft.write_text("\n".join([f"format {version}", f"release {release}", *lines, ""]))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path
