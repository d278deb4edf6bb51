"""Values that can be recognised on the other side of the bindings.

Each value, in Python or in C++, is reduced to its atoms: the numbers, strings and addresses in it.
A signature is confirmed when the atoms that went in at one side come out at the other.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .bindings import Objects
from .native import WORD, peek, store, text_at, type_names, word_at, words
from .reference import Reference

Atoms = set[object]

SCALARS = {"bool": "?", "enum": "i", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f"}
SCALARS |= {"f64": "d", "stream": "Q", "event": "Q", "void*": "Q", "void const*": "Q"}

# More than any marker: counts are answered with it, so that an index that is a marker is in range.
MANY = 100
TRUE, FALSE = ("bool", True), ("bool", False)

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class NoMarker(Exception):
    """There is none of this type."""


@dataclass
class Marker:
    value: Any  # a Python object, or a C++ value's bytes
    atoms: Atoms


def pointee(kind: str) -> str:
    return kind[:-1].removesuffix(" const")


class Markers:
    def __init__(self, objects: Objects, reference: Reference, callbacks: dict[str, Any]) -> None:
        self.objects, self.reference, self.callbacks = objects, reference, callbacks
        self.table = reference.table
        self._numbers = itertools.count(40, 2)  # above the values of enums

    def number(self) -> int:
        return next(self._numbers)

    def size_of(self, kind: str) -> int:
        if kind in self.table.structs:
            return int(self.table.structs[kind].split()[2])
        return struct.calcsize(SCALARS.get(kind, "Q"))

    def for_python(self, spelling: str, in_range: bool = False) -> Marker:
        """An argument of a type that a docstring names. Some members check an enum's range."""
        module, number = self.objects.module, self.number()
        text = f"marker{number}"
        if sequence := re.fullmatch(r"[\w.]*(?:Sequence|[lL]ist)\[(.+)\]", spelling):
            first, second = self.for_python(sequence[1]), self.for_python(sequence[1])
            return Marker([first.value, second.value], first.atoms | second.atoms)
        name = re.split(r"::|\.", spelling)[-1].lower().removeprefix("supports")
        pair = (
            [number, self.number()] if re.match("dims(64)?$|permutation|list|tuple", name) else []
        )
        makers: dict[str, Any] = {
            "int": lambda: (number, {number}),
            "float": lambda: (number + 0.5, {number + 0.5}),
            "bool": lambda: (True, {TRUE}),
            "str": lambda: (text, {text}),
            "buffer": lambda: (text.encode(), {text}),
            "capsule": lambda: (_new_capsule(room := store(bytes(16 * MANY)), None, None), {room}),
            "dims": lambda: (module.Dims(pair), {*pair}),
            "list": lambda: (pair, {*pair}),
            "permutation": lambda: (module.Permutation(pair), {*pair}),
            "weights": lambda: (np.full(3, number + 0.5, np.float32), {number + 0.5}),
            "receptacle": lambda: ([], set()),
            "pluginfieldcollection_": lambda: (self._fields(text), {text}),
            "timingcachekey": lambda: (
                module.TimingCacheKey.parse(f"0x{number:02x}" + "0" * 30),
                {number},
            ),
            "timingcachevalue": lambda: (module.TimingCacheValue(number, 0.5), {number}),
        }
        same = {"bytes": "buffer", "capsuletype": "capsule", "dims64": "dims"}
        if maker := makers.get(same.get(name, name)):
            return Marker(*maker())
        python_class, known = self.objects.class_named(spelling)
        if hasattr(python_class, "__members__"):
            number = max(map(int, python_class.__members__.values())) if in_range else number
            return Marker(python_class(number), {number})
        if known in self.callbacks:
            return Marker(self.callbacks[known], {("callback", known)})
        if known:
            address = self.objects.create(known)
            return Marker(self.objects.wrap(address), {("object", address)})
        if name.endswith("plugintensordesc"):
            return Marker(python_class(), set())
        raise NoMarker(spelling)

    def _fields(self, name: str) -> object:
        module = self.objects.module
        return module.PluginFieldCollection([module.PluginField(name, np.zeros(1, np.float32))])

    def for_cpp(self, kind: str, number: int) -> Marker:
        """A value of a type that a table names. A pointer points at MANY equal values."""
        text = f"marker{number}"
        if kind == "bool":
            return Marker(words(number != 0), {TRUE if number else FALSE})
        if kind in ("f32", "f64"):
            return Marker(struct.pack(SCALARS[kind], number + 0.5), {number + 0.5})
        if kind == "void":
            return Marker(text.encode().ljust(WORD * 2, b"\0"), {text})
        if kind in ("char const*", "void*", "void const*"):
            address = store(text.encode().ljust(MANY * 8, b"\0"))
            return Marker(words(address), {text, address})
        if kind in SCALARS:
            return Marker(struct.pack(SCALARS[kind], number), {number})
        if kind == "Dims64":
            return Marker(words(1, number).ljust(self.size_of(kind), b"\0"), {number})
        if kind == "Weights":
            values = self.for_cpp("f32 const*", number)
            return Marker(words(0) + values.value + words(3), values.atoms)
        if kind == "InterfaceInfo":
            return Marker(words(store(text.encode()), 1), {text})
        if kind == "PluginFieldCollection":
            return Marker(words(1, store(words(store(text.encode()), 0, 0))), {text})
        if kind in self.table.structs:
            filled = struct.pack("i", number) * (self.size_of(kind) // 4)
            return Marker(filled, {number, number << 32 | number})
        if kind[-1] not in "*&":
            raise NoMarker(kind)
        if pointee(kind) in self.table.classes:
            address = self.objects.create(self._concrete(pointee(kind)))
            self.objects.wrap(address)
            return Marker(words(address), {("object", address)})
        element = self.for_cpp(pointee(kind), number)
        return Marker(
            words(store(element.value[: self.size_of(pointee(kind))] * MANY)), element.atoms
        )

    def _concrete(self, name: str) -> str:
        """The bindings ask some objects for their kind, and take only those that they know."""
        derived = (one for one in self.reference.kinds if one in self.objects.python_classes)
        return next((d for d in derived if self.table.classes[d].base == name), name)

    def read(self, kind: str, address: int) -> Atoms:
        """The atoms of the C++ value there."""
        word = word_at(address)
        if kind == "bool":
            return {("bool", word & 0xFF == 1)} if word & 0xFF < 2 else set()
        if kind in SCALARS:
            [value] = struct.unpack(SCALARS[kind], peek(address, self.size_of(kind)))
            return {value, text_at(word)} if kind.startswith("void") else {value}
        if kind == "char const*":
            return {text_at(word)}
        if kind == "Dims64":
            rank, *sizes = struct.unpack("i8q", peek(address, self.size_of(kind)))
            return set(sizes[:rank])
        if kind == "Weights":
            is_whole = word & 0xFFFFFFFF == 0 and word_at(address + 16) == 3
            return self.read("f32", word_at(address + 8)) if is_whole else set()
        if kind == "InterfaceInfo":
            return {text_at(word)}
        if kind == "PluginFieldCollection":
            return self.read("char const*", word_at(address + 8))
        if kind in self.table.structs:
            return set(struct.unpack("2i", peek(address, 8)))
        if kind[-1] not in "*&":
            return set()
        if (name := pointee(kind)) in self.table.classes:
            return self._read_object(name, word)
        return self.read(name, word) | self.read(name, word + self.size_of(name))

    def _read_object(self, name: str, address: int) -> Atoms:
        if address in self.objects.receivers:
            ancestry = self.table.ancestry(self.objects.receivers[address][0])
            return {("object", address)} if self.table.classes[name] in ancestry else set()
        is_callback = self.table.classes[name].mangled in type_names(address)
        return {("callback", name)} if is_callback else set()

    def atoms(self, value: Any) -> Atoms:
        """Those of a Python value."""
        return set(self._atoms(value))

    def _atoms(self, value: Any) -> Iterator[object]:
        if isinstance(value, bool):
            yield TRUE if value else FALSE
        elif isinstance(value, int | float | str):
            yield value
        elif isinstance(value, bytes | memoryview):
            yield from (bytes(value).partition(b"\0")[0].decode(errors="replace"), len(value))
        elif isinstance(value, np.ndarray):
            yield from (value.size, *value.flat[:1].tolist())
        elif hasattr(value, "__members__"):
            yield int(value)
        elif type(value).__name__ == "PyCapsule":
            yield _open_capsule(value, None)
        elif (address := self.objects.address_of(value)) is not None:
            yield ("object", address)
        else:
            yield from (atom for part in self._parts(value) for atom in self._atoms(part))

    @staticmethod
    def _parts(value: Any) -> Iterable[object]:
        if type(value).__name__ == "Weights":
            return [value.numpy()]
        if hasattr(value, "__len__"):
            return [len(value), *itertools.islice(value, 3)]
        if type(value).__name__ == "TimingCacheKey":
            return [int(str(value)[2:4], 16)]
        parts = []
        for name, field in vars(type(value)).items():
            if isinstance(field, property):
                with contextlib.suppress(Exception):
                    parts.append(getattr(value, name))
        return parts
