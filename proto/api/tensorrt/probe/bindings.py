"""NVIDIA's Python module, loaded on the recorder, and objects that record what it calls."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from .native import WORD, Frame, Recorder, store, type_info, words
from .reference import Reference

MAX_PARTS = 4
ANY_OBJECT = ("float", "int", "receptacle")  # what is tried for a parameter that takes any


@dataclass(frozen=True)
class Member:
    """One way to call into an object: an overload of a method, or a property's getter or setter."""

    name: str
    prefixes: tuple[str, ...]  # with which the C++ method's name may begin
    function: Callable[..., object]
    parameters: list[str]  # their types as its docstring spells them, without `self`
    optional: list[bool]  # whether each may be None


def load(file: Path, recorder: Recorder) -> ModuleType:
    """The module looks beside itself for TensorRT's libraries, and gets the recorder for each."""
    spec = importlib.util.spec_from_file_location(file.name.partition(".")[0], file)
    assert spec is not None and spec.loader is not None
    while True:
        try:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
        except ImportError as error:
            missing = re.match(r"(lib(nv|tensorrt)[\w.]+): cannot open", str(error))
            if not missing or (file.parent / missing[1]).is_symlink():
                raise
            (file.parent / missing[1]).symlink_to(recorder.path)


def _overloads(function: object) -> Iterator[tuple[list[str], list[bool]]]:
    for listed in re.findall(r"^(?:\d+\. )?\w*\((.*)\) -> ", function.__doc__ or "", re.MULTILINE):
        if listed != "*args, **kwargs":
            declared = re.split(r"(?:^|, )\w+: ", listed)[2:]
            kinds = [one.partition(" = ")[0] for one in declared]
            optional = [one.endswith(" = None") for one in declared]
            for choice in ANY_OBJECT if "object" in kinds else ("",):
                yield [choice if kind == "object" else kind for kind in kinds], optional


def members_of(python_class: type) -> Iterator[Member]:
    for name, value in vars(python_class).items():
        ways: list[tuple[Any, tuple[str, ...]]] = [(value, ("",))]
        if isinstance(value, property):
            ways = [(value.fget, ("", "get", "is", "has")), (value.fset, ("set",))]
        elif name in ("__init__", "__del__") or isinstance(value, type):
            continue
        for function, prefixes in ways:
            if callable(function):
                for parameters, optional in _overloads(function):
                    yield Member(name, prefixes, function, parameters, optional)
    yield Member("__buffer__", ("",), memoryview, [], [])


class Objects:
    """Recording objects, and the Python objects that the bindings make of them."""

    def __init__(self, module: ModuleType, recorder: Recorder, reference: Reference) -> None:
        self.module, self.recorder, self.table = module, recorder, reference.table
        self.receivers: dict[int, tuple[str, int]] = {}  # the whole's class, and the part's offset
        self.wrappers: dict[int, Any] = {}
        self._logger = module.Logger()
        self._part_table = recorder.virtual_table(type_info("4Part"))
        self._runtime = self._construct("Runtime", self.create("IRuntime"), self._logger)
        self._unknown = type(self.wrap(self._create("", type_info("7Unknown"))))
        self.python_classes: dict[str, type] = {}
        for name in self.table.classes:
            self._find_python_class(name)

    def _construct(self, name: str, address: int, *arguments: object) -> Any:
        self.recorder.create_next(address)
        return getattr(self.module, name)(*arguments)

    def _find_python_class(self, name: str) -> None:
        """The bindings choose it by the object's type information, which confirms the C++ name."""
        known = self.table.classes[name]
        versioned = re.sub(r"^N8nvinfer1(5v_1_0)?", "N8nvinfer15v_1_0", known.mangled)
        spellings = (known.mangled, versioned, versioned.replace("5v_1_0", ""))
        for spelling in spellings:
            known.mangled = spelling
            found = type(self.wrap(self.create(name)))
            if found is not self._unknown or name == "ICudaEngine":
                self.python_classes[name] = found
                return
        known.mangled = spellings[0]

    def _create(self, name: str, info: int) -> int:
        parts = [store(words(self._part_table)) for _ in range(MAX_PARTS)]
        address = store(words(self.recorder.virtual_table(info), *parts))
        for index, receiver in enumerate((address, *parts)):
            self.receivers[receiver] = (name, index * WORD)
        return address

    def create(self, name: str) -> int:
        return self._create(name, type_info(*(one.mangled for one in self.table.ancestry(name))))

    def wrap(self, address: int) -> Any:
        """Its Python object, which owns it and stays in `wrappers`."""

        def answer(slot: int, frame: Frame) -> None:
            frame.results[0] = address

        before, self.recorder.on_call = self.recorder.on_call, answer
        self.wrappers[address] = self._runtime.deserialize_cuda_engine(b"plan")
        self.recorder.on_call = before
        return self.wrappers[address]

    def address_of(self, wrapper: object) -> int | None:
        return next((address for address, one in self.wrappers.items() if one is wrapper), None)

    def class_named(self, spelling: str) -> tuple[Any, str]:
        """For a type in a docstring: its Python class, and its C++ class if the table has it."""
        last = re.split(r"::|\.", spelling)[-1]
        if "::" in spelling and last in self.python_classes:
            return self.python_classes[last], last
        homes = [self.module, self.module.ILogger]
        names = (last, f"{last}TRT", f"{last}_")
        found = next((getattr(h, n) for n in names for h in homes if hasattr(h, n)), None)
        return found, next((n for n, one in self.python_classes.items() if one is found), "")
