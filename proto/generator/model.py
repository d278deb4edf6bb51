"""Joins a table with the headers into what the templates need."""

import re
from collections import defaultdict
from dataclasses import dataclass

from .headers import Parameter
from .table import MODES, Entry, TableError

HANDLES = ("CUcontext", "CUmodule", "CUfunction", "CUstream", "CUevent")
ORDERED_HANDLES = ("CUstream", "CUevent")

Signatures = dict[str, list[Parameter]]


@dataclass(frozen=True)
class Argument:
    """How one parameter crosses the wire."""

    name: str
    kind: str
    type: str  # of the value that crosses
    capacity: str = ""  # of a text


@dataclass(frozen=True)
class WireCall:
    entry: Entry
    parameters: list[Parameter]
    arguments: list[Argument]
    after: str


@dataclass(frozen=True)
class Export:
    """A served symbol, as a call of the function that does its work."""

    symbol: str
    parameters: list[Parameter]
    target: Entry
    arguments: list[str]
    default_stream: str
    forwards: bool  # the target is another function that has an exported signature


@dataclass(frozen=True)
class Variant:
    name: str
    version: int
    per_thread: bool
    symbol: str


def _argument(entry: Entry, p: Parameter) -> Argument:
    text, _, capacity = entry.notes.get("text", "").partition(":")
    if p.name == text:
        return Argument(p.name, "text", "char", capacity)
    if p.type in HANDLES:
        return Argument(p.name, "ends" if entry.notes.get("ends") == p.name else "handle", p.type)
    if p.pointee in HANDLES:
        return Argument(p.name, "creates", p.pointee)
    if p.pointee == "const char":
        return Argument(p.name, "string", p.type)
    if p.pointee == "rgpuBytes":
        return Argument(p.name, "bytes_out", p.pointee)
    if p.type in ("rgpuBytes", "rgpuBulk", "rgpuTicket"):
        return Argument(p.name, p.type.removeprefix("rgpu").lower(), p.type)
    if not p.plain or p.pointee.startswith("const ") or p.pointee == "char":
        raise TableError(
            f"{entry.name}: '{p.type} {p.name}' holds a pointer or has no known length, so it "
            "cannot be sent as its bytes; describe it in the table, or serve the call by hand"
        )
    return Argument(p.name, "out" if p.pointee else "value", p.pointee or p.type)


def _signature(name: str, signatures: Signatures) -> list[Parameter]:
    if name not in signatures:
        raise TableError(f"{name} is served, but the headers do not declare it")
    return signatures[name]


def _wire_call(entry: Entry, parameters: list[Parameter]) -> WireCall:
    arguments = [_argument(entry, p) for p in parameters]
    kinds = {a.kind for a in arguments}
    for note in ("ends", "text"):
        if note in entry.notes and note not in kinds:
            raise TableError(f"{entry.name}: {note}={entry.notes[note]} names no such parameter")
    if entry.how in ("defer", "repeat") and kinds & {"out", "text", "bytes_out"}:
        raise TableError(f"{entry.name} has outputs, so it cannot be deferred")
    ordered = entry.how == "remember" or any(a.type in ORDERED_HANDLES for a in arguments)
    return WireCall(
        entry, parameters, arguments, entry.notes.get("after", "none" if ordered else "all")
    )


def wire_calls(table: dict[str, Entry], signatures: Signatures) -> list[WireCall]:
    entries = sorted((e for e in table.values() if e.how in MODES), key=lambda e: e.number)
    return [_wire_call(e, _signature(e.name, signatures)) for e in entries]


def exports(table: dict[str, Entry], signatures: Signatures) -> list[Export]:
    found = []
    for entry in table.values():
        if not entry.exported or entry.how in ("refused", "common"):
            continue
        target = table[entry.target or entry.name]
        parameters = _signature(entry.name, signatures)
        wanted = _signature(target.name, signatures)
        for symbol in entry.symbols:
            per_thread = symbol != entry.name
            stream = "CU_STREAM_PER_THREAD" if per_thread else "nullptr"
            arguments = [
                f"({p.name} ? {p.name} : {stream})"
                if per_thread and p.type == "CUstream"
                else p.name
                for p in parameters
            ] + [stream] * (len(wanted) - len(parameters))
            takes_stream = any(p.type == "CUstream" for p in wanted)
            forwards = symbol != target.name and (takes_stream or not per_thread)
            found.append(Export(symbol, parameters, target, arguments, stream, forwards))
    return found


def variants(table: dict[str, Entry], versions: dict[tuple[str, bool], list[int]]) -> list[Variant]:
    """What cuGetProcAddress can return: a name's nth symbol came with its nth typedef."""
    families = defaultdict(list)
    for entry in sorted((e for e in table.values() if e.exported), key=lambda e: e.name):
        for symbol in entry.symbols:
            families[re.sub(r"_v\d+$", "", entry.name), symbol != entry.name].append(
                (entry, symbol)
            )
    found = []
    for (name, per_thread), members in sorted(families.items()):
        releases = iter(versions.get((name, per_thread), []))
        for entry, symbol in members:
            typedef = next(releases, 0)
            if version := entry.since or typedef:
                found.append(Variant(name, version, per_thread, symbol))
    return found


def unclassified(table: dict[str, Entry], signatures: Signatures) -> list[str]:
    """Functions of the headers that the table does not list."""
    return sorted(set(signatures) - {s for entry in table.values() for s in entry.symbols})
