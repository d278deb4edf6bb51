"""Parses C and C++ headers with libclang.

write_table.py uses it too, so it is installed on servers, and imports nothing else of rgpu's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Diagnostic, Index

# Older releases of libclang give an extern "C" block as UNEXPOSED_DECL.
BLOCKS = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL)


def parse(
    file: Path | str,
    include: Iterable[Path | str],
    *flags: str,
    error: type[Exception],
    sources: Mapping[str, str] | None = None,
    options: int = 0,
) -> Cursor:
    """Gives the top scope. `sources` are files that are not on disk, by their names."""
    arguments = [*flags, *(f"-I{folder}" for folder in include)]
    unit = Index.create().parse(str(file), arguments, list((sources or {}).items()), options)
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= Diagnostic.Error:
            raise error(f"cannot read the headers: {diagnostic}")
    return unit.cursor


def children(scope: Cursor, *kinds: CursorKind) -> list[Cursor]:
    return [child for child in scope.get_children() if child.kind in kinds]


def declarations(scope: Cursor) -> Iterator[Cursor]:
    """Those of the scope itself, and of the namespaces and extern "C" blocks in it."""
    for child in scope.get_children():
        if child.kind in BLOCKS:
            yield from declarations(child)
        else:
            yield child


def functions(scope: Cursor) -> list[Cursor]:
    return [found for found in declarations(scope) if found.kind == CursorKind.FUNCTION_DECL]


def enumerators(enum: Cursor) -> dict[str, int]:
    return {one.spelling: one.enum_value for one in children(enum, CursorKind.ENUM_CONSTANT_DECL)}
