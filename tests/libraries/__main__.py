"""Runs one function of a test module, and prints what it returns as JSON. See conftest.py."""

import importlib
import json
import sys

module, name, *arguments = sys.argv[1:]
program = getattr(importlib.import_module(module), name)
print(json.dumps(program(*map(json.loads, arguments))))
