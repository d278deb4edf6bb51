"""Loads the plugin libraries that are named, and prints what the lean runtime then has."""

import json
import sys
from pathlib import Path

import tensorrt_lean_bindings as trt


def describe(creator):
    # The runtime's own creators have no fields, and complain when asked.
    fields = creator.field_names if creator.name.endswith("_TRT") else []
    return [
        creator.name,
        creator.plugin_version,
        creator.plugin_namespace,
        type(creator).__name__,
        [[field.name, field.type.name, field.size] for field in fields],
    ]


def creators():
    return sorted(map(describe, registry.all_creators))


registry = trt.get_plugin_registry()
handles = [registry.load_library(path) for path in sys.argv[1:]]
report = {"loaded": [handle is not None for handle in handles], "creators": creators()}
for handle in filter(None, handles):
    registry.deregister_library(handle)
report["left"] = creators()
report["runs_here"] = "tensorrt_lean_libs/libnvinfer_lean" in Path("/proc/self/maps").read_text()
print(json.dumps(report))
