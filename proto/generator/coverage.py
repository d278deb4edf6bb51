"""Writes what `rgpu coverage` prints: each API's functions as served or refused, and the totals."""

import argparse
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from . import areas, libclang, table
from .libraries.table import tables
from .nvml import table as nvml_table
from .runtime import table as runtime_table

INTEROP = "graphics, video and external resources"


@dataclass(frozen=True)
class Function:
    name: str
    served: bool
    reason: str | None
    counted: bool  # in its header's figures


@dataclass(frozen=True)
class Header:
    name: str
    version: str
    served: int
    total: int
    interop: int  # left out of the total


@dataclass(frozen=True)
class Api:
    name: str
    library: str
    served: int
    total: int
    header: Header | None
    functions: list[Function]


@dataclass(frozen=True)
class Declarations:
    """The functions that a C program gets from a header, under the names that its macros select."""

    header: str
    version: str
    names: set[str]


def declarations(header: str, include: list[Path]) -> Declarations:
    path = include[0] / header
    top = libclang.parse(path, include, "-xc", error=table.TableError)
    release = re.search(r"#define +CUDA(?:RT)?_VERSION +(\d+)", path.read_text())
    if not release:
        raise table.TableError(f"cannot read {path}")
    names = {
        cursor.spelling
        for cursor in libclang.functions(top)
        if cursor.location.file.name == str(path) and not cursor.is_definition()
    }
    number = int(release[1])
    return Declarations(header, f"{number // 1000}.{number % 1000 // 10}", names)


def api(
    name: str,
    library: str,
    entries: Iterable[table.Entry | runtime_table.Entry],
    declared: Declarations | None = None,
) -> Api:
    reasons = {symbol: entry.reason for entry in entries for symbol in entry.symbols}
    names = declared.names if declared else set()
    if unlisted := sorted(names - set(reasons)):
        raise table.TableError(f"the table of {name} lacks {', '.join(unlisted)}")
    counted = {symbol for symbol in names if not reasons[symbol].startswith(INTEROP)}
    functions = [
        Function(symbol, not reason, reason or None, symbol in counted)
        for symbol, reason in sorted(reasons.items())
    ]
    header = None
    if declared:
        served = sum(function.served for function in functions if function.counted)
        header = Header(
            declared.header, declared.version, served, len(counted), len(names - counted)
        )
    return Api(name, library, sum(f.served for f in functions), len(functions), header, functions)


def library_apis(described: Path) -> list[Api]:
    """From the functions.json of generator.libraries. A header's functions are those of all its
    releases."""
    by_file: dict[str, list[Function]] = {}
    for one in json.loads(described.read_text()):
        function = Function(one["name"], not one["refusal"], one["refusal"] or None, one["counted"])
        by_file.setdefault(one["file"], []).append(function)
    apis = []
    for described_table, (file, functions) in zip(tables(), by_file.items(), strict=True):
        counted = [function.served for function in functions if function.counted]
        header = Header(
            described_table.directives["headers"][0],
            " and ".join(map(str, sorted(set(described_table.sonames.values())))),
            sum(counted),
            len(counted),
            0,
        )
        functions.sort(key=lambda function: function.name)
        served = sum(function.served for function in functions)
        apis.append(Api(described_table.name, file, served, len(functions), header, functions))
    return apis


def all_apis(cuda: Path, cuda12: Path, compiler: Path) -> list[Api]:
    driver = [entry for entry in areas.entries().values() if entry.exported]
    runtime = (areas.TOP / "proto/api/runtime/runtime.txt").read_text()
    return [
        api("driver", "libcuda.so.1", driver, declarations("cuda.h", [cuda, compiler])),
        *(
            api(
                f"runtime-{major}",
                f"libcudart.so.{major}",
                runtime_table.parse(runtime, major).values(),
                declarations("cuda_runtime_api.h", [own, cuda, compiler]),
            )
            for major, own in ((12, cuda12), (13, cuda))
        ),
        api("nvml", "libnvidia-ml.so.1", nvml_table.entries().values()),
    ]


def totals(one: Api) -> str:
    line = f"{one.name}: {one.served} of the {one.total} names in {one.library} are served"
    if header := one.header:
        percent = 1000 * header.served // header.total / 10
        line += (
            f", and {header.served} of the {header.total} functions in {header.name}"
            f" {header.version} ({percent}%)"
        )
        line += f", leaving out {header.interop} for interop" if header.interop else ""
    return line


def report(apis: list[Api]) -> str:
    lines = [
        f"{one.name:<11}{'served' if f.served else 'refused':<8}{f.name}"
        + (f": {f.reason}" if f.reason else "")
        for one in apis
        for f in one.functions
    ]
    return "\n".join([*lines, "", *map(totals, apis), ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator.coverage", description=__doc__)
    for folder in ("cuda-include", "cuda12-include", "compiler-include", "libraries", "out"):
        parser.add_argument(f"--{folder}", type=Path, required=True)
    options = parser.parse_args()
    try:
        apis = all_apis(options.cuda_include, options.cuda12_include, options.compiler_include)
        apis += library_apis(options.libraries)
    except table.TableError as error:
        parser.exit(1, f"{error}\n")
    (options.out / "coverage.txt").write_text(report(apis))
    (options.out / "coverage.json").write_text(json.dumps({"apis": [*map(asdict, apis)]}) + "\n")


if __name__ == "__main__":
    main()
