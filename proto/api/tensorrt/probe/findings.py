"""The slots that have been confirmed, and the table that they make."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from table_file import DESTRUCTOR, Class, Method, Table

from .bindings import Objects

UNCONFIRMED = "?"


def identity(method: Method) -> tuple[str, ...]:
    """What stays when probing finds that a result is heeded, or that a reference may be null."""
    return (method.name, *(kind.replace("&", "*") for kind in method.parameters))


class Findings:
    def __init__(self, objects: Objects) -> None:
        self.objects, self.table = objects, objects.table
        self.confirmed: dict[str, dict[int, Method]] = defaultdict(dict)
        self.seen: dict[str, dict[int, str]] = defaultdict(dict)  # by which member of Python's

    def owners(self, whole: str, offset: int) -> list[str]:
        """The classes whose methods that part of an object has, the most derived first."""
        ancestry = self.table.ancestry(whole)
        if offset == 0:
            return [one.name for one in ancestry]
        return [one.parts[offset] for one in ancestry if offset in one.parts]

    def method_at(self, whole: str, offset: int, slot: int) -> Method | None:
        found = (self.confirmed[owner].get(slot) for owner in self.owners(whole, offset))
        return next(filter(None, found), None)

    def has(self, method: Method) -> bool:
        """A destructor is also had if it is a base's."""
        owners = self.owners(method.owner, 0) if method.name == DESTRUCTOR else [method.owner]
        found = [one for owner in owners for one in self.confirmed[owner].values()]
        return identity(method) in map(identity, found)

    def assemble(self, release: str) -> Table:
        made = Table(release, self.table.structs)
        layer_kinds = self.objects.module.LayerType.__members__.items()
        kinds = {name.replace("_", "").lower(): str(int(value)) for name, value in layer_kinds}
        wanted = self._wanted()
        for name in self.table.classes:
            for one in reversed(self.table.ancestry(name) if name in wanted else []):
                if one.name not in made.classes:
                    layer = re.fullmatch(r"I(?:If)?(\w+)Layer", one.name)
                    kind = kinds.get(layer[1].lower(), "") if layer else ""
                    first = sum(len(base.slots) for base in made.ancestry(one.base))
                    made.classes[one.name] = replace(one, kind=kind, slots=self._slots(one, first))
        return made

    def _wanted(self) -> set[str]:
        """The classes that Python has, their parts, and those that their methods name."""
        methods = [str(one) for slots in self.confirmed.values() for one in slots.values()]
        names = {*self.objects.python_classes, *re.findall(r"\w+", " ".join(methods))}
        wholes = [
            one for name in names & self.table.classes.keys() for one in self.table.ancestry(name)
        ]
        return {name for one in wholes for name in (one.name, *one.parts.values())}

    def _slots(self, known: Class, first: int) -> dict[int, Method]:
        """Those from `first` on. One that is not confirmed gets a name for its refusal."""
        confirmed = self.confirmed[known.name]
        former = {identity(method): slot for slot, method in known.slots.items()}
        # How far each confirmed slot has moved since the known release.
        moved = {first - 1: first - min(known.slots, default=first)}
        for slot, method in confirmed.items():
            if method.name != DESTRUCTOR and identity(method) in former:
                moved[slot] = slot - former[identity(method)]

        def probably(slot: int) -> Method | None:
            before = moved[max(one for one in moved if one < slot)]
            after = moved.get(min((one for one in moved if one > slot), default=-2), before)
            method = known.slots.get(slot - before)
            return method if before == after and method and not self.has(method) else None

        # A derived class's slots follow those of its base.
        derived = (one.name for one in self.table.classes.values() if one.base == known.name)
        limit = min((slot for name in derived for slot in self.confirmed[name]), default=None)
        end = max([*confirmed, *self.seen[known.name], first - 1]) + 1
        while end != limit and probably(end):
            end += 1
        return {
            slot: confirmed.get(slot) or self._refused(known.name, slot, probably(slot))
            for slot in range(first, end)
        }

    def _refused(self, owner: str, slot: int, former: Method | None) -> Method:
        if former is None or slot in self.seen[owner]:
            return Method(owner, UNCONFIRMED + self.seen[owner].get(slot, f"slot{slot}"))
        name = "destructor" if former.name == DESTRUCTOR else former.name
        # The failure is returned in a register, which does no harm if the type has changed.
        result = "void" if former.result in self.table.structs else former.result
        return Method(owner, UNCONFIRMED + name, result=result)
