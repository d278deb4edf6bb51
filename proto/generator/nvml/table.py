"""Reads NVML's table. The format is described at the top of api/nvml/nvml.txt."""

import re
from dataclasses import dataclass
from pathlib import Path

from .. import table

TABLE = Path(__file__).parents[2] / "api/nvml/nvml.txt"
FIRST_NUMBER = 10
SERVER_LINE = re.compile(r"^(\w+) +(\d+) (.*)$", re.MULTILINE)
C_TYPES = {"in": ["unsigned"], "text": ["void*", "unsigned"]}


@dataclass(frozen=True)
class Query:
    name: str
    number: int
    parameters: list[tuple[str, int]]  # kind and size

    @property
    def c_types(self) -> list[str]:
        return [c_type for kind, _ in self.parameters for c_type in C_TYPES.get(kind, ["void*"])]


def _parameter(word: str) -> tuple[str, int]:
    match = re.fullmatch(r"(device|in|text)|(out|versioned)(\d+)", word)
    if not match:
        raise table.TableError(f"'{word}' is not a kind of parameter in {TABLE.name}")
    return match[1] or match[2], int(match[3] or 0)


def queries() -> list[Query]:
    found: dict[int, Query] = {}
    for name, digits, words in SERVER_LINE.findall(TABLE.read_text()):
        number = int(digits)
        if number in found or number < FIRST_NUMBER:
            raise table.TableError(f"{name}: number {number} is taken")
        found[number] = Query(name, number, [_parameter(word) for word in words.split()])
    return list(found.values())


def entries() -> dict[str, table.Entry]:
    """Every name, as served ("client") or refused."""
    return table.parse(SERVER_LINE.sub(r"\1 client", TABLE.read_text()))
