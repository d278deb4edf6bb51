"""Writes the description that both ends follow, each library's exports, and the same as JSON."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ..render import render_all
from ..table import TableError
from . import model, table
from .expressions import Expressions
from .model import CONDITIONS, FACTS, HOST_ROLES, TRAITS, Function, Library, Parameter

TEMPLATES = Path(__file__).parent / "templates"
MAX_PARAMETERS = 40  # as in proto/api/libraries/values.hpp
MAX_REALS = 8


@dataclass(frozen=True)
class Row:
    function: Function
    library: Library
    result: str
    first: int  # of its parameters, among those of all functions
    facts: list[int]
    conditions: list[int]
    traits: list[bool]


def result_of(function: Function, library: Library) -> str:
    declared = function.signature.result
    if declared in (library.table.directives["statuses"][0], "cublasStatus", "cufftResult_t"):
        return "status"
    return {"const char *": "text", "void": "none"}.get(declared, "number")


class Interface:
    def __init__(self, libraries: list[Library]) -> None:
        self.libraries = libraries
        functions = [function for library in libraries for function in library.functions]
        if len({function.number for function in functions}) != len(functions):
            raise TableError("two functions have the same number on the wire")
        self.handles = {one.handle: one for function in functions for one in function.parameters}
        self.types = sorted(self.handles.keys() - {""})
        self.expressions = Expressions(self.types)
        self.parameters: list[tuple[str, int, int, int]] = []
        self._starts: dict[tuple[tuple[str, int, int, int], ...], int] = {}
        self.rows = [self._row(one, library) for library in libraries for one in library.functions]

    def _row(self, function: Function, library: Library) -> Row:
        def add(text: str) -> int:
            return self.expressions.add(text, function, library.constants)

        def describe(one: Parameter) -> tuple[str, int, int, int]:
            has_size = one.role in (*HOST_ROLES, "scratch", "started", "size")
            return (
                one.role,
                self.types.index(one.handle) if one.handle else 0,
                add(f"({one.count})*{one.target.size}") if has_size else 0,
                add(one.form) if has_size and one.form else 0,
            )

        reals = sum(one.role == "real" for one in function.parameters)
        if len(function.parameters) > MAX_PARAMETERS or reals > MAX_REALS:
            raise TableError(f"{function.name} has too many parameters")
        own = tuple(map(describe, function.parameters))
        if own not in self._starts:
            self._starts[own] = len(self.parameters)
            self.parameters += own
        facts = [add(function.facts[fact]) if fact in function.facts else 0 for fact in FACTS]
        result = result_of(function, library)
        conditions = [add(function.conditions.get(name, "0")) for name in CONDITIONS]
        traits = [name in function.traits for name in TRAITS]
        return Row(function, library, result, self._starts[own], facts, conditions, traits)

    def number_of(self, name: str) -> int:
        return next((row.function.number for row in self.rows if row.function.name == name), 0)

    def type_rows(self) -> list[dict[str, object]]:
        directives = [library.table.directives for library in self.libraries]
        contexts = [one["contexts"][0] for one in directives]
        accepted = dict(one["accepts"] for one in directives if "accepts" in one)
        asked_about = {
            one.handle
            for function in (row.function for row in self.rows)
            if "nearby" in function.traits or "ahead" in function.conditions
            for one in function.parameters
        }
        return [
            {
                "name": name,
                "is_context": name in contexts,
                "is_number": self.handles[name].value.size == 4,
                "is_recorded": name in asked_about and name not in contexts,
                "also": self.types.index(accepted.get(name, name)),
            }
            for name in self.types
        ]


def as_json(row: Row) -> dict[str, object]:
    function = row.function
    return {
        "name": function.name,
        "library": row.library.table.title,
        "file": f"lib{row.library.table.stem}.so",
        "sonames": sorted(function.sonames),
        "header": function.signature.header,
        "counted": not function.is_outside and "Xt" not in function.signature.header,
        "mode": function.mode,
        "refusal": function.refusal,
        "result": row.result,
        "parameters": [
            {
                "name": one.name,
                "role": one.role,
                "c_type": one.value.c_type,
                "element": one.target.size,
                "handle": one.handle,
                "count": one.count,
                "form": one.form,
            }
            for one in function.parameters
        ],
    }


def write(interface: Interface, out: Path) -> None:
    refusals = sorted({row.function.refusal for row in interface.rows})
    values = {"interface": interface, "refusals": refusals}
    render_all(TEMPLATES, values, out)
    for library in interface.libraries:
        rows = [(at, row) for at, row in enumerate(interface.rows) if row.library is library]
        render_all(TEMPLATES / "library", {"rows": rows}, out / library.table.stem)
        for soname in set(library.table.sonames.values()):
            names = "".join(f"  {f.name};\n" for f in library.functions if soname in f.sonames)
            file = f"lib{library.table.stem}.so.{soname}"
            (out / f"{file}.map").write_text(f"{file} {{\n global:\n{names} local: *;\n}};\n")
    (out / "functions.json").write_text(json.dumps([as_json(row) for row in interface.rows]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headers", type=Path, required=True)
    parser.add_argument("--include", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    try:
        libraries = [
            model.describe(one, options.headers, options.include) for one in table.tables()
        ]
        write(Interface(libraries), options.out)
    except TableError as error:
        print(f"proto/api/libraries/tables: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
