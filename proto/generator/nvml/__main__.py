"""Renders NVML's templates into the output folder."""

import argparse
import sys
from pathlib import Path

from ..render import render_all
from ..table import TableError
from . import table


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator.nvml", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    try:
        values = {"nvml_queries": table.queries(), "nvml_table": table.entries().values()}
    except TableError as error:
        sys.exit(f"{table.TABLE}: {error}")
    render_all(Path(__file__).parent / "templates", values, out)


if __name__ == "__main__":
    main()
