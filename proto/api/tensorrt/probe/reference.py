"""What is known before probing: the nearest release's signatures, and how Python names them."""

from __future__ import annotations

import re
from pathlib import Path

import table_file
from table_file import Method, Table

HERE = Path(__file__).parent


def _lines(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if line and line[0] != "#"]


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


class Reference:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.methods = {name: list(one.slots.values()) for name, one in table.classes.items()}
        self._add_declarations(HERE / "declarations.txt")
        self._renames = {row[0]: row[1:] for row in _lines(HERE / "names.txt")}
        self._wholes = {
            part: one.name for one in table.classes.values() for part in one.parts.values()
        }
        notes = _lines(HERE.parent / "notes.txt")
        self._notes = {row[0]: row[1:] for row in notes}
        self.callbacks = [name for row in notes if row[0] == "callback" for name in row[1:]]
        self.kinds = {row[1]: " ".join(row[2:]) for row in notes if row[0] == "kind"}

    def _add_declarations(self, path: Path) -> None:
        for name, one in table_file.parse(path.read_text()).classes.items():
            self.table.classes.setdefault(name, one)
        for line in path.read_text().splitlines():
            if declared := re.fullmatch(r"(\w+)::(.+)", line):
                method = table_file.parse_method(declared[1], declared[2])
                known = self.methods.setdefault(method.owner, [])
                if all(one.name != method.name for one in known):
                    known.append(method)

    def methods_of(self, name: str) -> list[Method]:
        """Those that a program reaches through an object of this class."""
        ancestry = self.table.ancestry(name)
        owners = [owner for one in ancestry for owner in (one.name, *one.parts.values())]
        return [method for owner in owners for method in self.methods.get(owner, [])]

    def outputs(self, method: Method) -> dict[int, str]:
        """The parameters that the method writes through, each with notes.txt's count."""
        notes = self._notes.get(
            f"{self._wholes.get(method.owner, method.owner)}::{method.name}", []
        )
        found = {
            int(at): count for at, count in re.findall(r"(\d+)=(?:out|room):(\w+)", " ".join(notes))
        }
        for at, kind in enumerate(method.parameters):
            if kind.endswith("&") and "const&" not in kind and kind[:-1] not in self.table.classes:
                found[at] = "one"
        return found

    def candidates(self, name: str, member: str, prefixes: tuple[str, ...]) -> list[list[Method]]:
        """What a member of the Python class may call. Each is a sequence, mostly of one method."""
        methods = self.methods_of(name)
        renames = self._renames.get(f"{name}.{member}") or [
            member,
            *self._renames.get(f"*.{member}", []),
        ]

        def named(stem: str) -> list[Method]:
            stems = {_plain(stem), _plain(re.sub("^num_", "nb", stem))}
            names = {f"{a}{stem}{b}" for a in prefixes for stem in stems for b in ("", "v2")}
            return [method for method in methods if method.name.lower() in names]

        found: list[list[Method]] = []
        for rename in renames:
            sequences: list[list[Method]] = [[]]
            for stem in rename.split("+"):
                sequences = [[*start, method] for start in sequences for method in named(stem)]
            found += [sequence for sequence in sequences if sequence not in found]
        return found
