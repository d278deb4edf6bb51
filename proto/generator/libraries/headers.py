"""Reads a library's functions and constants from its headers."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from clang.cindex import CursorKind, TranslationUnit, Type, TypeKind

from .. import libclang
from ..headers import is_plain
from ..table import TableError

UNSIGNED = (TypeKind.BOOL, TypeKind.UCHAR, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
ARRAYS = (TypeKind.INCOMPLETEARRAY, TypeKind.CONSTANTARRAY)


class Shape(Enum):
    NUMBER = auto()
    REAL = auto()
    STREAM = auto()
    GRAPH = auto()
    HANDLE = auto()
    POINTER = auto()
    VOID = auto()
    PLAIN = auto()  # a struct without pointers
    OTHER = auto()


@dataclass(frozen=True)
class Value:
    shape: Shape
    size: int
    c_type: str  # one that is passed in the same way
    handle: str = ""
    target: "Value | None" = None  # of a pointer
    is_input: bool = False  # a pointer to something const


@dataclass(frozen=True)
class Signature:
    result: str
    parameters: list[tuple[str, Value]]
    header: str


@dataclass
class Declarations:
    functions: dict[str, Signature] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)


def _value(declared: Type, contexts: list[str]) -> Value:
    name = re.sub(r"\bconst\b|Const", "", declared.spelling).strip()
    canonical = declared.get_canonical()
    size = canonical.get_size()
    if declared.kind == TypeKind.POINTER or declared.kind in ARRAYS:
        target = declared.element_type if declared.kind in ARRAYS else declared.get_pointee()
        is_input = target.is_const_qualified()
        return Value(Shape.POINTER, 8, "uint64_t", "", _value(target, contexts), is_input)
    if name in ("cudaStream_t", "cudaGraph_t"):
        return Value(Shape.STREAM if name == "cudaStream_t" else Shape.GRAPH, 8, "uint64_t")
    if canonical.kind == TypeKind.POINTER:
        is_code = canonical.get_pointee().kind == TypeKind.FUNCTIONPROTO
        return Value(Shape.OTHER if is_code else Shape.HANDLE, 8, "uint64_t", name)
    if canonical.kind in (TypeKind.FLOAT, TypeKind.DOUBLE):
        return Value(Shape.REAL, size, "float" if size == 4 else "double")
    if canonical.kind == TypeKind.VOID:
        return Value(Shape.VOID, 1, "void")
    if canonical.kind == TypeKind.RECORD or canonical.kind in ARRAYS:
        return Value(Shape.PLAIN if is_plain(canonical) else Shape.OTHER, size, "uint64_t")
    c_type = f"{'u' if canonical.kind in UNSIGNED else ''}int{8 * size}_t"
    return Value(Shape.HANDLE if name in contexts else Shape.NUMBER, size, c_type, name)


def read(header: str, include: list[Path], prefix: str, contexts: list[str]) -> Declarations:
    top = libclang.parse(
        "all.cpp",
        include,
        "-Wno-deprecated-declarations",
        error=TableError,
        sources={"all.cpp": f"#include <{header}>\n"},
        options=TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD if "cudnn" in header else 0,
    )
    found = Declarations()
    for child in libclang.declarations(top):
        if child.kind == CursorKind.MACRO_DEFINITION and child.spelling.startswith("CUDNN_DIM"):
            found.constants[child.spelling] = int(list(child.get_tokens())[1].spelling)
        elif child.kind == CursorKind.TYPEDEF_DECL:
            declaration = child.underlying_typedef_type.get_canonical().get_declaration()
            if declaration.kind == CursorKind.ENUM_DECL:
                found.enums[child.spelling] = libclang.enumerators(declaration)
                found.constants |= found.enums[child.spelling]
        elif (
            child.kind == CursorKind.FUNCTION_DECL
            and child.spelling.startswith(prefix)
            and child.mangled_name == child.spelling
            and not child.is_definition()
        ):
            found.functions[child.spelling] = Signature(
                child.result_type.spelling,
                [(one.spelling, _value(one.type, contexts)) for one in child.get_arguments()],
                Path(child.location.file.name).name,
            )
    return found
