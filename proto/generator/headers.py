"""Reads signatures and versions from the vendor's headers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from clang.cindex import Type, TypeKind

from . import libclang
from .table import TableError


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    pointee: str  # empty unless the parameter is written as a pointer
    plain: bool  # the value, or what it points at, can be sent as its bytes


def is_plain(declared: Type) -> bool:
    canonical = declared.get_canonical()
    if canonical.kind == TypeKind.RECORD:
        return canonical.get_size() > 0 and all(is_plain(f.type) for f in canonical.get_fields())
    if canonical.kind == TypeKind.CONSTANTARRAY:
        return is_plain(canonical.element_type)
    return canonical.kind not in (TypeKind.POINTER, TypeKind.VOID, TypeKind.FUNCTIONPROTO)


def _parameter(name: str, declared: Type) -> Parameter:
    if declared.kind == TypeKind.POINTER:
        pointee = declared.get_pointee()
        return Parameter(name, declared.spelling, pointee.spelling, is_plain(pointee))
    return Parameter(name, declared.spelling, "", is_plain(declared))


def signatures(headers: list[Path], include: list[Path]) -> dict[str, list[Parameter]]:
    """The functions that the headers declare, or those that they include, with a CUresult."""
    source = "".join(f'#include "{header}"\n' for header in headers)
    top = libclang.parse("all.cpp", include, error=TableError, sources={"all.cpp": source})
    return {
        cursor.spelling: [_parameter(p.spelling, p.type) for p in cursor.get_arguments()]
        for cursor in libclang.functions(top)
        if cursor.result_type.spelling == "CUresult"
    }


def versions(cuda_include: Path) -> dict[tuple[str, bool], list[int]]:
    """For a name, and whether it is the per-thread form, the releases that gave it a variant."""
    found = defaultdict(set)
    for header in cuda_include.glob("cuda*Typedefs.h"):
        typedefs = re.findall(r"\*\s*PFN_(cu\w+?)_v(\d+)(_pt..)?\)", header.read_text())
        for name, version, suffix in typedefs:
            found[name, bool(suffix)].add(int(version))
    return {key: sorted(releases) for key, releases in found.items()}
