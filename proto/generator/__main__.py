"""Renders every template in templates/ into the output folder."""

import argparse
import json
import sys
from pathlib import Path

import jinja2

from . import headers, model, table

HERE = Path(__file__).parent
TABLES = HERE.parent / "tables"


def declare(parameters: list[headers.Parameter], *first: str) -> str:
    return ", ".join([*first, *(f"{p.type} {p.name}" for p in parameters)])


def generate(cuda: Path, compiler: Path, out: Path) -> None:
    entries = table.parse((TABLES / "driver.txt").read_text())
    signatures = headers.signatures(TABLES / "driver_internal.h", [HERE.parents[1], cuda, compiler])
    values = {
        "table": list(entries.values()),
        "signatures": signatures,
        "calls": model.wire_calls(entries, signatures),
        "exports": model.exports(entries, signatures),
        "variants": model.variants(entries, headers.versions(cuda)),
        "errors": table.parse_errors((TABLES / "driver_errors.txt").read_text()),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(declare=declare, literal=json.dumps)
    out.mkdir(parents=True, exist_ok=True)
    for name in templates.list_templates():
        body = templates.get_template(name).render(values)
        source = f"// Generated from proto/tables and proto/generator/templates/{name}.\n{body}\n"
        path = out / name.removesuffix(".j2")
        if not path.exists() or path.read_text() != source:
            path.write_text(source)


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    parser.add_argument("--cuda-include", type=Path, required=True)
    parser.add_argument("--compiler-include", type=Path, required=True, help="has stddef.h")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    try:
        generate(options.cuda_include, options.compiler_include, options.out)
    except table.TableError as error:
        sys.exit(f"{TABLES / 'driver.txt'}: {error}")


if __name__ == "__main__":
    main()
