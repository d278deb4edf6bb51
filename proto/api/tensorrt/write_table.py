"""Writes the table of one TensorRT release from its headers. table.hpp describes the format.

It needs nothing but libclang's Python package: no compiler, and no CUDA toolkit. Run the copy in
lib/rgpu/tensorrt of a build or an installation, which has generator/libclang.py beside it.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Nothing is written into the installation.
sys.dont_write_bytecode = True
try:
    from clang.cindex import AccessSpecifier, Cursor, CursorKind, TranslationUnit, Type, TypeKind
    from generator.libclang import children, declarations, enumerators, parse
    from table_file import save
except ImportError:
    sys.exit(f"{sys.executable} lacks libclang, which reads the headers. Run: pip install libclang")

FORMAT = 1
NAMESPACES = ("nvinfer1", "nvonnxparser")
PARSER_HEADER = "NvOnnxParser.h"

# All that TensorRT's headers take from others.
PRELUDE = """
#pragma once
typedef __SIZE_TYPE__ size_t;
#define SIZED(N) typedef __INT##N##_TYPE__ int##N##_t; typedef __UINT##N##_TYPE__ uint##N##_t;
SIZED(8) SIZED(16) SIZED(32) SIZED(64)
#define UINT64_MAX __UINT64_MAX__
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
namespace std {
using ::size_t; using ::int32_t; using ::int64_t; using ::uint8_t; using ::uint32_t;
template <class A, class B> struct pair;
template <class T> class vector;
class string;
}
"""
PRELUDE_NAMES = (
    *("cstddef", "cstdint", "stddef.h", "stdint.h", "string", "utility", "vector"),
    *("cuda_runtime_api.h", "driver_types.h"),
)

SIGNED = (TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG)
UNSIGNED = (TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
WORDS = {
    TypeKind.VOID: "void",
    TypeKind.BOOL: "bool",
    TypeKind.CHAR_S: "char",
    TypeKind.FLOAT: "f32",
    TypeKind.DOUBLE: "f64",
}
HANDLES = {"CUstream_st": "stream", "CUevent_st": "event"}
RECORDS = (CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL)

# The structs that rgpu looks into. One that is laid out otherwise is spelt "other".
KNOWN_STRUCTS = {
    "Dims64": "i32 i64[8]",
    "Weights": "enum void const* i64",
    "InterfaceInfo": "char const* i32 i32",
    "PluginField": "char const* void const* enum i32",
    "PluginFieldCollection": "i32 PluginField const*",
}


class HeaderError(Exception):
    pass


def scopes(cursor: Cursor) -> list[str]:
    if cursor.kind == CursorKind.TRANSLATION_UNIT:
        return []
    return [*scopes(cursor.semantic_parent), cursor.spelling]


def name_of(record: Cursor) -> str:
    """A later version of an interface has the first one's name, in a namespace of its own."""
    version = re.fullmatch(r"v_(?!1_0)(\d+_\d+)", record.semantic_parent.spelling)
    return str(record.spelling) + (f"_{version[1]}" if version else "")


def bases_of(record: Cursor) -> list[Cursor]:
    bases = children(record, CursorKind.CXX_BASE_SPECIFIER)
    return [base.type.get_canonical().get_declaration() for base in bases]


def virtuals_of(record: Cursor) -> list[Cursor]:
    members = children(record, CursorKind.CXX_METHOD, CursorKind.DESTRUCTOR)
    return [member for member in members if member.is_virtual_method()]


def is_interface(record: Cursor) -> bool:
    return bool(virtuals_of(record)) or any(map(is_interface, bases_of(record)))


def is_deletable(record: Cursor) -> bool:
    """A class that declares no destructor is meant to be treated as its base is."""
    if destructors := children(record, CursorKind.DESTRUCTOR):
        return bool(destructors[0].access_specifier == AccessSpecifier.PUBLIC)
    return any(map(is_deletable, bases_of(record)))


def definitions(top: Cursor) -> Iterator[Cursor]:
    for namespace in children(top, CursorKind.NAMESPACE):
        for item in declarations(namespace) if namespace.spelling in NAMESPACES else ():
            if item.kind in (*RECORDS, CursorKind.ENUM_DECL) and item.is_definition():
                yield item


def scalars(kind: Type, offset: int = 0) -> Iterator[tuple[int, Type]]:
    kind = kind.get_canonical()
    if kind.kind == TypeKind.CONSTANTARRAY:
        for index in range(kind.element_count):
            yield from scalars(kind.element_type, offset + index * kind.element_type.get_size())
    elif kind.kind == TypeKind.RECORD:
        for base in bases_of(kind.get_declaration()):
            yield from scalars(base.type, offset)
        for field in kind.get_fields():
            yield from scalars(field.type, offset + field.get_field_offsetof() // 8)
    else:
        yield offset, kind


class Table:
    def __init__(self, top: Cursor) -> None:
        found = list(definitions(top))
        records = [item for item in found if item.kind in RECORDS and len(bases_of(item)) < 2]
        self.classes = [record for record in records if is_interface(record)]
        self.named = {record.get_usr() for record in self.classes}
        self.structs: list[Cursor] = []
        for record in records:
            if not is_interface(record) and self.can_cross(record):
                self.structs.append(record)
                self.named.add(record.get_usr())
        self.layer_kinds = {
            name[1:].replace("_", "").lower(): value
            for item in found
            if item.spelling == "LayerType"
            for name, value in enumerators(item).items()
        }

    def can_cross(self, record: Cursor) -> bool:
        if record.spelling in KNOWN_STRUCTS:
            layout = " ".join(self.spell(field.type) for field in record.type.get_fields())
            return layout == KNOWN_STRUCTS[record.spelling]
        kinds = [kind.kind for _, kind in scalars(record.type)]
        return bool(kinds) and record.type.is_pod() and TypeKind.POINTER not in kinds

    def spell(self, kind: Type) -> str:
        kind = kind.get_canonical()
        if kind.kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
            target = kind.get_pointee()
            if handle := HANDLES.get(target.get_declaration().spelling):
                return handle
            const = " const" if target.is_const_qualified() else ""
            return self.spell(target) + const + ("*" if kind.kind == TypeKind.POINTER else "&")
        if kind.kind == TypeKind.CONSTANTARRAY:
            return f"{self.spell(kind.element_type)}[{kind.element_count}]"
        if kind.kind in SIGNED + UNSIGNED:
            return f"{'i' if kind.kind in SIGNED else 'u'}{8 * kind.get_size()}"
        if kind.kind == TypeKind.ENUM and kind.get_size() == 4:
            return "enum"
        if kind.kind == TypeKind.RECORD and kind.get_declaration().get_usr() in self.named:
            return name_of(kind.get_declaration())
        return WORDS.get(kind.kind, "other")

    def signature(self, method: Cursor) -> str:
        if method.kind == CursorKind.DESTRUCTOR:
            return "~"
        parameters = ", ".join(map(self.spell, method.type.get_canonical().argument_types()))
        return f"{method.spelling}({parameters})" + (" const" if method.is_const_method() else "")

    def slots(self, record: Cursor) -> list[Cursor]:
        """The Itanium ABI's order. A destructor has two: the second also frees the object."""
        slots = [slot for base in bases_of(record) for slot in self.slots(base)]

        def identity(method: Cursor) -> tuple[str, list[str]]:
            kinds = method.type.get_canonical().argument_types()
            return self.signature(method), [kind.spelling for kind in kinds]

        inherited = list(map(identity, slots))
        for method in virtuals_of(record):
            if identity(method) not in inherited:
                slots += [method] * (2 if method.kind == CursorKind.DESTRUCTOR else 1)
        return slots

    def describe_struct(self, record: Cursor) -> str:
        size = record.type.get_size()
        passing = ["memory"]
        if size <= 16:
            passing = ["sse"] * ((size + 7) // 8)
            for offset, kind in scalars(record.type):
                if kind.kind not in (TypeKind.FLOAT, TypeKind.DOUBLE):
                    passing[offset // 8] = "integer"
        return f"struct {record.spelling} {size} {' '.join(passing)}"

    def describe_class(self, record: Cursor) -> Iterator[str]:
        name, bases = name_of(record), bases_of(record)
        mangled = "N" + "".join(f"{len(scope)}{scope}" for scope in scopes(record)) + "E"
        head = f"class {name} {record.type.get_size()} {mangled}"
        head += "".join(f" base={name_of(base)}" for base in bases if is_interface(base))
        if is_deletable(record):
            head += " deletable"
        layer = re.fullmatch(r"I(?:If)?(\w+)Layer", name)
        if layer and layer[1].lower() in self.layer_kinds:
            head += f" kind={self.layer_kinds[layer[1].lower()]}"
        yield head
        for field in record.type.get_fields():
            yield f"part {field.get_field_offsetof() // 8} {self.spell(field.type)}"
        slots = self.slots(record)
        for number, method in enumerate(slots):
            if method.semantic_parent != record or (number and slots[number - 1] == method):
                continue
            is_method = method.kind != CursorKind.DESTRUCTOR
            result = f" -> {self.spell(method.result_type)}" if is_method else ""
            yield f"{number} {self.signature(method)}{result}"

    def lines(self) -> list[str]:
        classes = [line for record in self.classes for line in self.describe_class(record)]
        used = set(re.findall(r"\w+", " ".join(classes)))
        structs = [record for record in self.structs if record.spelling in used]
        return [*map(self.describe_struct, structs), *classes]


def read_headers(include: Path, parser_header: Path | None) -> Cursor:
    parts = ("MAJOR", "MINOR", "PATCH")
    source = '#include <cstdint>\n#include "NvInfer.h"\n'
    source += "enum Release { " + ", ".join(f"k{part} = NV_TENSORRT_{part}" for part in parts)
    source += " };\n" + (f'#include "{parser_header.resolve()}"\n' if parser_header else "")
    sources = {"/prelude/all.h": PRELUDE, "/prelude/main.cpp": source}
    sources.update((f"/prelude/{name}", '#include "/prelude/all.h"\n') for name in PRELUDE_NAMES)
    flags = "-std=c++17", "--target=x86_64-linux-gnu", "-nostdinc", "-I/prelude"
    options = TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    return parse(
        "/prelude/main.cpp", [include], *flags, error=HeaderError, sources=sources, options=options
    )


def write(include: Path, out: Path, parser_header: Path | None) -> Path:
    if not (include / "NvInferImpl.h").is_file():
        raise HeaderError(f"{include} has no NvInferImpl.h. Name the folder of TensorRT's headers")
    if parser_header is None and (include / PARSER_HEADER).is_file():
        parser_header = include / PARSER_HEADER
    top = read_headers(include, parser_header)
    numbers = list(enumerators(children(top, CursorKind.ENUM_DECL)[0]).values())
    release = ".".join(map(str, numbers))
    if numbers[0] < 10:
        raise HeaderError(f"these are the headers of TensorRT {release}; rgpu serves 10 and later")
    if parser_header is None:
        print(f"{include} has no {PARSER_HEADER}, so ONNX will not be served", file=sys.stderr)
    return save(out, release, FORMAT, Table(top).lines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include", type=Path, help="the folder of NvInfer.h")
    parser.add_argument("out", type=Path, help="the folder of tables")
    parser.add_argument("--parser-header", type=Path, help=f"{PARSER_HEADER}, if it is elsewhere")
    arguments = parser.parse_args()
    try:
        print(write(arguments.include, arguments.out, arguments.parser_header))
    except (HeaderError, OSError) as error:
        sys.exit(f"no table was written: {error}")


if __name__ == "__main__":
    main()
