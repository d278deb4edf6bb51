"""Reads a call table. The format is described at the top of api/driver/tables/driver.txt."""

import re
import shlex
from dataclasses import dataclass, field

MODES = ("wait", "remember", "defer", "repeat", "post")
SHORTCUTS = ("launch", "copy", "free", "event", "pool", "capture", "other")
PARAMETER_NOTES = (
    "ends",
    "text",
    "in",
    "inout",
    "array",
    "fills",
    "finds",
    "owner",
    "beside",
    "uses",
    "flag",
    "foreign",
)
NOTES = (
    "client",
    "worker",
    "if",
    "kind",
    "forgets",
    "after",
    "frees",
    "settles",
    "works",
    "resets",
    "captured",
    "declines",
    "relaxed",
    "observes",
    "spares",
    *PARAMETER_NOTES,
)


class TableError(Exception):
    """The table is malformed, or does not fit the headers."""


@dataclass
class Entry:
    name: str
    how: str  # a mode, "client", "common", "as" or "refused"
    per_thread: str = ""  # "_ptsz" or "_ptds"
    area: str = ""
    since: int = 0
    number: int = 0
    target: str = ""
    reason: str = ""
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def exported(self) -> bool:
        return not self.name.startswith("rgpu")

    @property
    def by_hand(self) -> bool:
        return self.how == "client" or "client" in self.notes

    @property
    def shortcut(self) -> str:
        """The kind that RGPU_NO_SHORTCUT knows it by, if it is deferred."""
        return self.notes.get("kind", "free" if "frees" in self.notes else "other")

    @property
    def symbols(self) -> list[str]:
        return [self.name, self.name + self.per_thread] if self.per_thread else [self.name]


def _entry(word: str, how: str) -> Entry:
    match = re.fullmatch(r"(\w+)(?:\+(ptsz|ptds))?(?:@(\d+))?", word)
    if not match:
        raise TableError(f"'{word}' is not NAME[+ptsz|+ptds][@VERSION]")
    name, suffix, since = match.groups()
    return Entry(name, how, f"_{suffix}" if suffix else "", since=int(since or 0))


def _served(line: str) -> Entry:
    match shlex.split(line):
        case [name, "client" | "common" as how]:
            return _entry(name, how)
        case [name, "client", "early"]:
            entry = _entry(name, "client")
            entry.notes["early"] = ""
            return entry
        case [name, "as", target]:
            entry = _entry(name, "as")
            entry.target = target
            return entry
        case [name, number, mode, *notes] if number.isdigit() and mode in MODES:
            entry = _entry(name, mode)
            entry.number = int(number)
            for note in notes:
                key, _, value = note.partition("=")
                if key not in NOTES:
                    raise TableError(f"'{key}' is not one of {', '.join(NOTES)}")
                entry.notes[key] = value
            if entry.shortcut not in SHORTCUTS:
                raise TableError(f"kind= takes one of {', '.join(SHORTCUTS)}")
            return entry
    raise TableError("expected 'client', 'common', 'as OTHER' or 'NUMBER MODE' after the name")


def parse(source: str, area: str = "", earlier: dict[str, Entry] | None = None) -> dict[str, Entry]:
    entries = dict(earlier or {})
    numbers = {entry.number for entry in entries.values()}
    reason = ""
    for row, line in enumerate(source.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if section := re.fullmatch(r"\[refused: (.+)\]", line):
            reason = section[1]
            continue
        try:
            for entry in (
                [_entry(w, "refused") for w in line.split()] if reason else [_served(line)]
            ):
                if entry.name in entries:
                    raise TableError(f"{entry.name} is listed twice")
                if entry.how in MODES and (entry.number in numbers or not entry.number):
                    raise TableError(f"call number {entry.number} is taken")
                entry.reason = reason
                entry.area = area
                entries[entry.name] = entry
                numbers.add(entry.number)
        except TableError as error:
            raise TableError(f"line {row}: {error}") from None
    return entries


def parse_errors(source: str) -> list[list[str]]:
    """Each error's code, name and text."""
    return [line.split(" ", 2) for line in source.splitlines() if not line.startswith("#")]
