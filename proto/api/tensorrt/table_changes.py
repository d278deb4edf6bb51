"""Keeps TensorRT's tables in the source as a base and each release's changes.

    table_changes.py add TABLE     stores a whole table, from write_table.py or probe_table.py
    table_changes.py expand OUT    writes every whole table, as the build does

The base, in tables/, is a whole table, as table.hpp describes it. The file of any other release
starts with the same two lines, and goes on:

    follows RELEASE         the earlier release whose table is changed
    remove NAME             a struct or class that is gone, or that is added again elsewhere
    add NAME [after NAME]   one that is new, and then its lines. Without "after" it comes first
    change NAME             and then its lines that differ:
    - LINE                  as the earlier table has it
    + LINE                  as this table has it

A method that is not named keeps its order, and takes the next free slot.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from table_file import DESTRUCTOR, save

RELEASE = r"(?:rtx-)?\d+\.\d+\.\d+"

# The lines of each struct and class, by its name, in the table's order.
Entries = dict[str, list[str]]


class ChangeError(Exception):
    pass


@dataclass
class Release:
    name: str
    format: int
    follows: str = ""
    entries: Entries = field(default_factory=dict)

    def lines(self) -> list[str]:
        return [line for lines in self.entries.values() for line in lines]


def order_of(release: str) -> tuple[int, ...]:
    """TensorRT-RTX comes after all of TensorRT."""
    return release.startswith("rtx"), *map(int, re.findall(r"\d+", release))


def sections(lines: list[str], *heads: str) -> list[list[str]]:
    """Each starts with a line whose first word is one of `heads`."""
    found: list[list[str]] = []
    for line in filter(None, lines):
        if line.partition(" ")[0] in heads and " " in line:
            found.append([])
        elif not found:
            raise ChangeError(f"'{line}' must come after a line of {' or '.join(heads)}")
        found[-1].append(line)
    return found


def without_slot(line: str) -> str:
    return re.sub(r"^\d+ ", "", line)


def width_of(method: str) -> int:
    return 2 if without_slot(method) == DESTRUCTOR else 1


def first_slot(head: str, entries: Entries) -> int:
    """That which follows the slots of the class's bases."""
    if not (base := re.search(r" base=(\S+)", head)):
        return 0
    if base[1] not in entries:
        raise ChangeError(f"'{head}' must come after its base")
    lines = entries[base[1]]
    if lines[-1][0].isdigit():
        return int(lines[-1].split()[0]) + width_of(lines[-1])
    return first_slot(lines[0], entries)


def changed(name: str, old: list[str], changes: list[str], before: Entries) -> list[str]:
    """The lines of one entry. `before` has the entries that come before it in the new table."""
    added = [line[2:] for line in changes if line.startswith("+ ")]
    kept = list(old)
    for line in changes:
        if line.startswith("- ") and line[2:] in kept:
            kept.remove(line[2:])
        elif not line.startswith("+ "):
            raise ChangeError(f"'{line}' neither adds a line nor removes one that is there")
    lines = [line for line in kept + added if line.startswith(("struct ", "class "))]
    if [line.split(" ")[1] for line in lines] != [name]:
        raise ChangeError(f"{name} must have one 'struct {name}' or 'class {name}' line")
    parts = (line for line in kept + added if line.startswith("part "))
    lines += sorted(parts, key=lambda part: int(part.split(" ")[1]))
    unplaced = [line for line in added if line not in lines]
    methods = [without_slot(line) for line in kept if line[0].isdigit()]
    slot = first_slot(lines[0], before)
    while methods or unplaced:
        if unplaced and unplaced[0].startswith(f"{slot} "):
            lines.append(unplaced.pop(0))
        elif methods:
            lines.append(f"{slot} {methods.pop(0)}")
        else:
            raise ChangeError(f"'+ {unplaced[0]}' has no place: the next free slot is {slot}")
        slot += width_of(lines[-1])
    return lines


def apply(earlier: Entries, changes: list[str]) -> Entries:
    entries, names = dict(earlier), list(earlier)
    edits: Entries = {}
    for head, *lines in sections(changes, "remove", "add", "change"):
        match head.split():
            case ["remove", name] if name in names and not lines:
                names.remove(name)
            case ["add", name] if name not in names:
                names.insert(0, name)
                entries[name], edits[name] = [], [f"+ {line}" for line in lines]
            case ["add", name, "after", other] if name not in names and other in names:
                names.insert(names.index(other) + 1, name)
                entries[name], edits[name] = [], [f"+ {line}" for line in lines]
            case ["change", name] if name in names and name not in edits:
                edits[name] = lines
            case _:
                raise ChangeError(f"'{head}' does not fit the table that it changes")
    result: Entries = {}
    for name in names:
        result[name] = changed(name, entries[name], edits.get(name, []), result)
    return result


def unmatched(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    for tag, i, j, k, n in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield slice(i, j), slice(k, n)


def changes_between(earlier: Entries, later: Entries) -> Iterator[str]:
    old_names, names = list(earlier), list(later)
    runs = list(unmatched(old_names, names))
    if removed := [name for run, _ in runs for name in old_names[run]]:
        yield from ("", *(f"remove {name}" for name in removed))
    added = {name for _, run in runs for name in names[run]}
    for index, (name, new) in enumerate(later.items()):
        if name in added:
            yield from ("", f"add {name}" + (f" after {names[index - 1]}" if index else ""), *new)
            continue
        old = earlier[name]
        runs = list(unmatched([*map(without_slot, old)], [*map(without_slot, new)]))
        if runs:
            yield from ("", f"change {name}")
        for gone, come in runs:
            yield from (f"- {line}" for line in old[gone])
            yield from (f"+ {line}" for line in new[come])


def read(path: Path, earlier: dict[str, Release]) -> Release:
    try:
        text = path.read_text()
        start = re.match(rf"format (\d+)\nrelease ({RELEASE})\n(?:follows (.*)\n)?", text)
        if not start:
            raise ChangeError("it must start with the lines 'format N' and 'release RELEASE'")
        release = Release(start[2], int(start[1]), start[3] or "")
        lines = text[start.end() :].splitlines()
        if not release.follows:
            release.entries = {
                one[0].split(" ")[1]: one for one in sections(lines, "struct", "class")
            }
            if release.lines() != lines or apply(release.entries, []) != release.entries:
                raise ChangeError("it repeats a name, skips a slot or has a line of no known kind")
        elif release.follows in earlier:
            release.entries = apply(earlier[release.follows].entries, lines)
        else:
            raise ChangeError(f"it follows {release.follows}, which is no earlier release")
    except (ChangeError, ValueError) as error:
        raise ChangeError(f"{path}: {error}") from None
    return release


def read_all(tables: Path) -> dict[str, Release]:
    """Oldest first."""
    releases: dict[str, Release] = {}
    for path in sorted(tables.glob("*/*.txt"), key=lambda path: order_of(path.stem)):
        releases[path.stem] = read(path, releases)
        if releases[path.stem].name != path.stem:
            raise ChangeError(f"{path} must have the name of its release")
    return releases


def store(tables: Path, release: Release, releases: dict[str, Release]) -> Path:
    lines = release.lines()
    if release.follows:
        changes = changes_between(releases[release.follows].entries, release.entries)
        lines = [f"follows {release.follows}", *changes]
    series = re.split(r"[.-]", release.name)[0]
    return save(tables / series, release.name, release.format, lines)


def add(tables: Path, whole: Path, follows: str | None) -> list[Path]:
    """Where it replaces a table, those that follow that one are stored again, to stay the same."""
    releases, new = read_all(tables), read(whole, {})
    earlier = [name for name in releases if order_of(name) < order_of(new.name)]
    if follows and follows not in earlier:
        raise ChangeError(f"{follows} is no stored release before {new.name}. Leave --follows out")
    new.follows = follows or (earlier[-1] if earlier else "")
    releases[new.name] = new
    followers = [one for one in releases.values() if one.follows == new.name]
    return [store(tables, one, releases) for one in (new, *followers)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=("add", "expand"))
    parser.add_argument("path", type=Path, help="the table to add, or the folder to expand into")
    parser.add_argument("--follows", help="for add; by default, the last release before it")
    parser.add_argument("--tables", type=Path, default=Path(__file__).parent / "tables")
    arguments = parser.parse_args()
    try:
        if arguments.command == "add":
            print(*add(arguments.tables, arguments.path, arguments.follows), sep="\n")
        else:
            for release in read_all(arguments.tables).values():
                save(arguments.path, release.name, release.format, release.lines())
    except (ChangeError, OSError) as error:
        sys.exit(f"{error}. See {parser.prog} --help")


if __name__ == "__main__":
    main()
