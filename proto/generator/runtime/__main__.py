"""Renders the templates for one major version of the runtime into the output folder."""

import argparse
import json
import sys
from pathlib import Path

import jinja2

from ..table import TableError, parse_errors
from . import model, table

HERE = Path(__file__).parent
TOP = HERE.parents[2]
TABLES = TOP / "proto/api/runtime"


def declare(parameters: dict[str, str]) -> str:
    return ", ".join(f"{kind} {name}" for name, kind in parameters.items())


def generate(major: int, include: list[Path], out: Path) -> None:
    entries = table.parse((TABLES / "runtime.txt").read_text(), major)
    declared = model.signatures(TABLES / "runtime_internal.h", [TOP, *include])
    values = {
        "major": major,
        "table": list(entries.values()),
        "exports": model.exports(entries, declared),
        "errors": parse_errors((TABLES / "errors.txt").read_text()),
    }
    loader = jinja2.FileSystemLoader(HERE / "templates")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True)
    templates.undefined = jinja2.StrictUndefined
    templates.filters.update(declare=declare, literal=json.dumps)
    out.mkdir(parents=True, exist_ok=True)
    for name in templates.list_templates():
        origin = f"/* Generated from proto/api and proto/generator/runtime/templates/{name}. */"
        source = f"{origin}\n{templates.get_template(name).render(values)}\n"
        (out / name.removesuffix(".j2")).write_text(source)


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator.runtime", description=__doc__)
    parser.add_argument("--major", type=int, choices=table.MAJORS, required=True)
    parser.add_argument("--include", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    try:
        generate(options.major, options.include, options.out)
    except TableError as error:
        sys.exit(f"{TABLES / 'runtime.txt'}: {error}")


if __name__ == "__main__":
    main()
