"""Joins a table with the headers into what the templates need."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from .headers import Parameter
from .table import MODES, PARAMETER_NOTES, Entry, TableError

HANDLES = re.findall(
    r"X\(k\w+, (\w+),", (Path(__file__).parents[1] / "wire/handle_kind.hpp").read_text()
)
OUTPUTS = ("out", "inout", "finds", "fills", "text", "bytes_out")
NOTED_KINDS = {
    "owner": "handle",
    "foreign": "handle",
    "beside": "handle",
    "uses": "value",
    "flag": "value",
}
ORDERED_HANDLES = ("CUstream", "CUevent")

Signatures = dict[str, list[Parameter]]


@dataclass(frozen=True)
class Argument:
    """How one parameter crosses the wire."""

    name: str
    kind: str
    type: str  # of the value that crosses
    capacity: str = ""  # of a text or an array: a parameter, with * if it points at the number

    @property
    def is_handle(self) -> bool:
        return self.type in HANDLES

    @property
    def is_pointer(self) -> bool:
        return self.kind in ("creates", "in", "array", *OUTPUTS) and self.kind != "bytes_out"

    @property
    def count(self) -> str:
        """The capacity, as the client computes it."""
        pointer = self.capacity.removeprefix("*")
        return f"{pointer} ? *{pointer} : 0" if pointer != self.capacity else pointer


@dataclass(frozen=True)
class WireCall:
    entry: Entry
    parameters: list[Parameter]
    arguments: list[Argument]
    after: str

    @property
    def stream(self) -> str:
        return next((p.name for p in self.parameters if p.type == "CUstream"), "nullptr")


@dataclass(frozen=True)
class Export:
    """A served symbol, as a call of the function that does its work."""

    symbol: str
    parameters: list[Parameter]
    target: Entry
    arguments: list[str]
    default_stream: str
    forwards: bool  # the target is another function that has an exported signature
    blocking: bool  # the target is its asynchronous form


@dataclass(frozen=True)
class Variant:
    name: str
    version: int
    per_thread: bool
    symbol: str


def _noted(entry: Entry, note: str) -> dict[str, str]:
    """The parameters that a note names, each with its count if it has one."""
    items = (item.partition(":") for item in entry.notes.get(note, "").split(",") if item)
    return {name: count for name, _, count in items}


def _argument(entry: Entry, p: Parameter) -> Argument:
    element = p.pointee.removeprefix("const ")
    is_handle = element in HANDLES
    if p.name in _noted(entry, "text"):
        return Argument(p.name, "text", "char", _noted(entry, "text")[p.name])
    for kind in ("array", "fills", "finds", "in", "inout"):
        allowed = kind not in ("in", "inout") if is_handle else p.plain and kind != "finds"
        if p.name in _noted(entry, kind) and element and allowed:
            return Argument(p.name, kind, element, _noted(entry, kind)[p.name])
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
            f"cannot be sent as its bytes; give it a note such as in={p.name} or "
            f"array={p.name}:COUNT, or serve the call by hand"
        )
    return Argument(p.name, "out" if p.pointee else "value", p.pointee or p.type)


def _signature(name: str, signatures: Signatures) -> list[Parameter]:
    if name not in signatures:
        raise TableError(f"{name} is served, but the headers do not declare it")
    return signatures[name]


def _check_notes(entry: Entry, arguments: list[Argument]) -> None:
    kinds = {a.name: a.kind for a in arguments}
    for note in PARAMETER_NOTES:
        wanted = NOTED_KINDS.get(note, note)
        for name, count in _noted(entry, note).items():
            count_kind = "inout" if count.startswith("*") else "value"
            counted = note not in ("text", "array", "fills") or (
                kinds.get(count.removeprefix("*")) == count_kind
            )
            if kinds.get(name) != wanted or not counted:
                raise TableError(
                    f"{entry.name}: {note}={entry.notes[note]} names no such parameter"
                )
    if list(kinds.values()).count("creates") > 1:
        raise TableError(f"{entry.name} can create only one handle; mark the others with finds=")
    if entry.how in ("defer", "repeat", "post") and set(kinds.values()) & set(OUTPUTS):
        raise TableError(f"{entry.name} has outputs, so it cannot be deferred")


def _wire_call(entry: Entry, parameters: list[Parameter]) -> WireCall:
    arguments = [_argument(entry, p) for p in parameters]
    _check_notes(entry, arguments)
    ordered = entry.how == "remember" or any(
        a.type in ORDERED_HANDLES and a.kind != "finds" for a in arguments
    )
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
            blocking = len(wanted) > len(parameters)
            found.append(Export(symbol, parameters, target, arguments, stream, forwards, blocking))
    return found


def is_patchable(symbol: str) -> bool:
    """Whether memory trackers hook it; see proto/api/driver/exports/patchable.hpp."""
    return bool(re.match(r"cu(Mem(Alloc|Free|Map|Unmap)|(Module|Library)GetGlobal)", symbol))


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
