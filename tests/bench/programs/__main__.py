"""python -m bench.programs MODULE ROW… runs these functions, and prints a line of JSON for each."""

import importlib
import json
import sys

module, *rows = sys.argv[1:]
program = importlib.import_module(f"bench.programs.{module}")
for row in rows:
    print(json.dumps({"row": row, **getattr(program, row)()}), flush=True)
