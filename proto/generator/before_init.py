"""Reads the checks that come before initialisation. See api/driver/before_init.txt."""

import re
from pathlib import Path

from .table import TableError

TABLE = Path(__file__).parents[1] / "api/driver/before_init.txt"
AFTER_FAILURE = "[after a cuInit that failed]"

Rule = tuple[str, int]  # a condition in C++, and its result


def _rule(word: str, also: list[str]) -> Rule:
    match = re.fullmatch(r"([\w.&]+)=(\d+)", word)
    if not match:
        raise TableError(f"'{word}' in {TABLE.name} is not PARAM[&PARAM]=CODE")
    return " && ".join([f"!{name}" for name in match[1].split("&")] + also), int(match[2])


def rules() -> dict[str, list[Rule]]:
    found: dict[str, list[Rule]] = {}
    also: list[str] = []
    for line in TABLE.read_text().splitlines():
        if line == AFTER_FAILURE:
            also = ["init_has_failed()"]
        elif line and not line.startswith("#"):
            name, *words = line.split()
            found[name] = [_rule(word, also) for word in words]
    for name in list(found):
        for suffix in ("_ptsz", "_ptds"):
            found.setdefault(name + suffix, found[name])
    return found
