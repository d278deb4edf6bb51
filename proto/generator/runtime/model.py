"""Joins the table with the headers: the C++ expression behind each served name."""

from dataclasses import dataclass
from pathlib import Path

from clang.cindex import Type, TypeKind

from .. import libclang
from ..table import TableError
from .table import Entry

Signature = dict[str, Type]
STREAM = "cudaStream_t"


@dataclass(frozen=True)
class Export:
    entry: Entry
    parameters: dict[str, str]  # name to type
    callee: str
    arguments: list[str]

    @property
    def takes_order(self) -> bool:
        return bool(self.entry.per_thread) and STREAM not in self.parameters.values()


def signatures(header: Path, include: list[Path]) -> dict[str, Signature]:
    """The functions of both APIs."""
    top = libclang.parse(header, include, "-xc++", error=TableError)
    return {
        cursor.spelling: {p.spelling: p.type for p in cursor.get_arguments()}
        for cursor in libclang.functions(top)
        if cursor.mangled_name == cursor.spelling
    }


def _layout(declared: Type, offset: int = 0) -> set[tuple[int, int]]:
    """The offset and size of each scalar or array in a type. Empty for an opaque one."""
    canonical = declared.get_canonical()
    if canonical.kind == TypeKind.FUNCTIONPROTO or canonical.get_size() < 0:
        return set()
    if canonical.kind != TypeKind.RECORD:
        return {(offset, canonical.get_size())}
    fields = canonical.get_fields()
    return {part for f in fields for part in _layout(f.type, offset + f.get_field_offsetof() // 8)}


def _fits(given: Type, wanted: Type) -> bool:
    pair = given.get_canonical(), wanted.get_canonical()
    if all(side.kind == TypeKind.POINTER for side in pair):
        ours, theirs = (_layout(side.get_pointee()) for side in pair)
        return ours == theirs or not ours
    return _layout(given) == _layout(wanted)


def _converted(name: str, given: Type, wanted: Type) -> str:
    ours, theirs = given.get_canonical(), wanted.get_canonical()
    if ours == theirs or (ours.kind, theirs.kind) == (TypeKind.UINT, TypeKind.ULONGLONG):
        return name
    if not _fits(given, wanted):
        raise TableError(f"{name} is {given.spelling}, whose layout is not {wanted.spelling}'s")
    return f"std::bit_cast<{wanted.spelling}>({name})"


def _export(entry: Entry, declared: dict[str, Signature]) -> Export:
    for name in filter(None, (entry.name, entry.target)):
        if name not in declared:
            raise TableError(f"no header declares {name}")
    own = declared[entry.name]
    parameters = {name: kind.spelling for name, kind in own.items()}
    if entry.how != "calls":
        return Export(entry, parameters, f"by_hand::{entry.target or entry.name}", list(own))
    words, wanted = entry.arguments or tuple(own), declared[entry.target].values()
    if len(words) != len(wanted):
        raise TableError(f"{entry.target} takes {len(wanted)} arguments, not {len(words)}")
    arguments = [
        _converted(word, own[word], kind) if word in own else word
        for word, kind in zip(words, wanted, strict=True)
    ]
    return Export(entry, parameters, entry.target, arguments)


def exports(entries: dict[str, Entry], declared: dict[str, Signature]) -> list[Export]:
    """The served names whose outside is generated."""
    found = []
    for entry in entries.values():
        try:
            if entry.how not in ("bare", "refused"):
                found.append(_export(entry, declared))
        except TableError as error:
            raise TableError(f"{entry.name}: {error}") from None
    return found
