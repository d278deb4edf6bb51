"""Renders every template into the output folder, those of templates/area/ once for each area."""

import argparse
import json
import sys
from pathlib import Path

import jinja2

from . import areas, before_init, headers, mock, model, table

HERE = Path(__file__).parent


def declare(parameters: list[headers.Parameter], *first: str) -> str:
    return ", ".join([*first, *(f"{p.type} {p.name}" for p in parameters)])


def generate(cuda: Path, compiler: Path, out: Path) -> None:
    entries = areas.entries()
    signatures = areas.signatures(cuda, compiler)
    values = {
        "areas": areas.areas(),
        "table": list(entries.values()),
        "signatures": signatures,
        "before_init": before_init.rules(),
        "calls": model.wire_calls(entries, signatures),
        "exports": model.exports(entries, signatures),
        "mocks": mock.functions(entries, signatures),
        "variants": model.variants(entries, headers.versions(cuda)),
        "errors": table.parse_errors((areas.DRIVER / "errors.txt").read_text()),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(declare=declare, literal=json.dumps)
    templates.tests.update(patchable=model.is_patchable)
    for name in templates.list_templates():
        for area in areas.areas() if name.startswith("area/") else areas.areas()[:1]:
            body = templates.get_template(name).render(values, area=area)
            source = f"// Generated from proto/api and generator/templates/{name}.\n{body}\n"
            path = out / area.folder / Path(name).stem
            path.parent.mkdir(parents=True, exist_ok=True)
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
        sys.exit(f"the driver's tables: {error}")


if __name__ == "__main__":
    main()
