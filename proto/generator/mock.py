"""Describes each function of the driver for the mock of tests/wire."""

from dataclasses import dataclass

from .headers import Parameter
from .model import HANDLES, Signatures
from .table import Entry

# Kernels read these, so they have no handle ids. A driver makes them up all the same.
OBJECTS = ("CUtexObject", "CUsurfObject", "CUgraphConditionalHandle")


@dataclass(frozen=True)
class MockFunction:
    name: str
    parameters: list[Parameter]
    outputs: list[str]  # for each parameter, an Output of tests/wire/mock_functions.hpp
    is_exported: bool  # by the shim


def _output(p: Parameter) -> str:
    """In cuda.h only its name tells an array, which may be an input or have no room, from one."""
    if p.name.endswith("s") or p.name in ("from", "to"):
        return "kNone"
    if p.pointee in HANDLES or p.pointee in OBJECTS:
        return "kHandle"
    return "kAddress" if p.pointee == "CUdeviceptr" else "kNone"


def functions(table: dict[str, Entry], signatures: Signatures) -> list[MockFunction]:
    """Those of worker::Driver."""
    return [
        MockFunction(name, parameters, [_output(p) for p in parameters], name in table)
        for name, parameters in sorted(signatures.items())
        if name.startswith("cu") and not name.endswith(("_ptsz", "_ptds"))
    ]
