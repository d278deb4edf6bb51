"""Finds the slots of the classes that a program implements, by calling a Python subclass's."""

from __future__ import annotations

from typing import Any

from table_file import DESTRUCTOR, Method

from .bindings import Objects
from .findings import Findings
from .markers import TRUE, Markers
from .native import in_child, type_names, virtual_functions, word_at, words

RESULT = 37

# The bindings keep these counts themselves, and call no Python.
COUNTERS = {"incRefCount": 1, "decRefCount": -1}


class Listener:
    """Overrides whichever method the bindings look for, and keeps the first call."""

    heard: tuple[str, tuple[object, ...]] | None = None
    reply: object = None

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)

        def override(*arguments: object) -> object:
            Listener.heard = Listener.heard or (name, arguments)
            return Listener.reply

        return override


def make_listeners(objects: Objects, names: list[str]) -> dict[str, Any]:
    """An object of a Python subclass for each of these classes that can have one.

    The others, whose constructors need a driver, are probed as TensorRT's own classes are.
    """
    listeners = {}
    for name in filter(objects.python_classes.__contains__, names):
        python_class = objects.python_classes[name]
        subclass = type(python_class)(f"Listening{name}", (Listener, python_class), {})
        if in_child(lambda: subclass() is not None):  # noqa: B023 - it is called at once
            listeners[name] = subclass()
    return listeners


class CallbackProber:
    def __init__(self, markers: Markers, findings: Findings, name: str) -> None:
        self.markers, self.findings, self.name = markers, findings, name
        self.recorder, self.table = markers.objects.recorder, markers.table
        self.address = self._address(markers.callbacks[name])

    def _address(self, listener: object) -> int:
        """pybind11 keeps it after the header of the Python object, or behind a pointer there."""
        first = word_at(id(listener) + object.__basicsize__)
        mangled = self.table.classes[self.name].mangled
        return next((one for one in (first, word_at(first)) if mangled in type_names(one)), 0)

    def find_base(self) -> None:
        """The object's type information names it. Some classes gained one in TensorRT 11."""
        known, names = self.table.classes[self.name], type_names(self.address)
        if known.mangled in names:
            bases = names[names.index(known.mangled) + 1 :][:1]
            classes = self.table.classes.values()
            known.base = next((one.name for one in classes if [one.mangled] == bases), "")

    def probe(self) -> None:
        functions = dict(enumerate(virtual_functions(self.address)))
        for method in self.markers.reference.methods[self.name]:
            if method.name == DESTRUCTOR or not self.recorder.can_pass(method):
                continue
            check = self._counts if method.name in COUNTERS else self._reaches
            slots = [
                slot
                for slot, function in functions.items()
                if not self.findings.method_at(self.name, 0, slot)
                and in_child(lambda: check(function, method))  # noqa: B023 - it is called at once
            ]
            if len(slots) == 1:
                self.findings.confirmed[self.name][slots[0]] = method

    def _counts(self, function: int, method: Method) -> bool:
        results = [self.recorder.invoke(function, method, [words(self.address)]) for _ in range(3)]
        [first], [second], [third] = (self.markers.read("i32", one) for one in results)
        assert isinstance(first, int) and isinstance(second, int) and isinstance(third, int)
        return Listener.heard is None and second - first == third - second == COUNTERS[method.name]

    def _reaches(self, function: int, method: Method) -> bool:
        """Whether it hands the arguments to Python's method of that name, and its reply back."""
        markers = self.markers
        sent = [markers.for_cpp(kind, markers.number()) for kind in method.parameters]
        replies: dict[str, tuple[object, object]] = {
            "void": (None, None),
            "bool": (True, TRUE),
            "char const*": ("marker", "marker"),
        }
        Listener.reply, expected = replies.get(method.result, (RESULT, RESULT))
        if method.result == "enum":
            Listener.reply = markers.objects.module.ErrorCodeTRT(RESULT)
        arguments = [words(self.address), *(one.value for one in sent)]
        result = self.recorder.invoke(function, method, arguments)
        if Listener.heard is None:
            return False
        name, received = Listener.heard
        candidates = markers.reference.candidates(self.name, name, ("", "get", "has"))
        known = set().union(*(one.atoms for one in sent))
        return (
            [method] in candidates
            and all(markers.atoms(one) & known for one in received)
            and (expected is None or expected in markers.read(method.result, result))
        )
