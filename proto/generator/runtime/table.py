"""Reads the runtime's table. The format is described at the top of api/runtime/runtime.txt."""

import re
from dataclasses import dataclass, replace

from ..table import TableError

MAJORS = (12, 13)
NAME = re.compile(r"(\w+)(?:\+(ptsz|ptds))?(?:@(12|13))?")
HOW = re.compile(r"(client|bare|(?:as|calls) \w+)(?:\((.+)\))?(?: needs=(driver|nothing))?")


@dataclass(frozen=True)
class Entry:
    name: str
    per_thread: str  # "", "_ptsz" or "_ptds"
    majors: tuple[int, ...]
    how: str = "refused"  # or "calls", "client", "as" or "bare"
    target: str = ""
    arguments: tuple[str, ...] = ()
    needs: str = "context"
    reason: str = ""

    @property
    def symbols(self) -> list[str]:
        return [self.name, self.name + self.per_thread] if self.per_thread else [self.name]


def _entry(word: str) -> Entry:
    if not (match := NAME.fullmatch(word)):
        raise TableError(f"'{word}' is not NAME[+ptsz|+ptds][@12|@13]")
    name, suffix, major = match.groups()
    return Entry(name, f"_{suffix}" if suffix else "", (int(major),) if major else MAJORS)


def _split(arguments: str) -> tuple[str, ...]:
    """Splits at the commas that are outside parentheses."""
    parts: list[str] = []
    for piece in arguments.split(", "):
        if parts and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
    return tuple(parts)


def _served(line: str) -> Entry:
    word, _, rest = line.partition(" ")
    if not (match := HOW.fullmatch(rest.strip())):
        raise TableError("expected 'calls cuNAME', 'client', 'as OTHER' or 'bare' after the name")
    how, _, target = match[1].partition(" ")
    arguments = _split(match[2]) if match[2] else ()
    return replace(
        _entry(word), how=how, target=target, arguments=arguments, needs=match[3] or "context"
    )


def parse(source: str, major: int) -> dict[str, Entry]:
    """The names that this major version exports."""
    entries: dict[str, Entry] = {}
    reason = ""
    for row, line in enumerate(source.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if section := re.fullmatch(r"\[refused: (.+)\]", line):
            reason = section[1]
            continue
        try:
            for entry in map(_entry, line.split()) if reason else [_served(line)]:
                if major not in entry.majors:
                    continue
                if entry.name in entries:
                    raise TableError(f"{entry.name} is listed twice")
                entries[entry.name] = replace(entry, reason=reason)
        except TableError as error:
            raise TableError(f"line {row}: {error}") from None
    return entries
