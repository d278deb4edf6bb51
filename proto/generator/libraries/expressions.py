"""Turns the tables' expressions into C++ over the Values of proto/api/libraries/values.hpp."""

import re

from ..table import TableError
from .model import FACTS, Function

FORMS = (
    "PLAIN", "SIZES", "ADVICE", "DEVICE", "ADDRESSES", "OPERANDS", "STREAM", "VECTORS", "NUMBERS",
    "REFUSED",
)  # fmt: skip
HELPERS = ("least", "most", "size_of", "parts_of", "is_matrix")


class Expressions:
    """Numbers them, each once. Number 0 stands for none."""

    def __init__(self, types: list[str]) -> None:
        self.types = types
        self.numbers = {"0": 0}

    def add(self, text: str, function: Function, constants: dict[str, int]) -> int:
        def place_of(name: str) -> int:
            if (index := function.index_of(name)) is None:
                raise TableError(f"{function.name} has no parameter {name}, for {text}")
            return index

        def translate(found: re.Match[str]) -> str:
            called, subject, name = found.groups()
            if called in FACTS:
                return f"v.fact({place_of(subject)}, k{called.title()}"
            if called in ("at", "sum"):
                return f"v.{called}({place_of(subject)}"
            if called:
                return f"(k{called.title()} + {self.types.index(subject)}"
            if name in FORMS:
                return f"k{name.title()}"
            if name == "scalars":
                return "form_of_scalars"
            if name in HELPERS:
                return name
            if name in constants:
                return str(constants[name])
            index = place_of(name)
            return f"v.get<std::{function.parameters[index].value.c_type}>({index})"

        calls = "|".join((*FACTS, "at", "sum", "objects", "found"))
        code = re.sub(rf"\b({calls})\((\w+)|\b([A-Za-z_]\w*)", translate, text)
        return self.numbers.setdefault(code, len(self.numbers))
