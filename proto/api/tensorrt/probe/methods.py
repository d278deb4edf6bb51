"""Finds the slots of TensorRT's own objects, by calling each member of their Python classes."""

from __future__ import annotations

import gc
import itertools
import struct
from dataclasses import dataclass, field, replace

from table_file import DESTRUCTOR, Method

from .bindings import Member, members_of
from .findings import Findings
from .markers import MANY, SCALARS, Atoms, Markers, pointee
from .native import Frame, in_child, poke, store, word_at, words

# Before its own call, a member may check its arguments with others. They are answered in each of
# these ways, until one lets it go on.
ANSWERS = ({"bool": 1, "enum": 1}, {"bool": 1, "enum": 0}, {"bool": 0, "enum": 0})
RESULT = 37
UPPER_HALF = b"\x01\0\0\0"


@dataclass
class Outcome:
    """What one call of a member did."""

    slots: list[tuple[str, int]] = field(default_factory=list)  # not yet confirmed; with an owner
    fits: bool = True
    unexplained: int = 0  # the parameters in which no marker arrived
    returned: object = None
    nullable: set[int] = field(default_factory=set)  # the parameters that Python lets be None


class Trial:
    """Calls a member once, taking the slots that it reaches for these methods, in order."""

    def __init__(self, markers: Markers, findings: Findings, methods: list[Method]) -> None:
        self.markers, self.findings, self.methods = markers, findings, methods
        self.objects, self.recorder = markers.objects, markers.objects.recorder
        self.outcome = Outcome()
        self.sent: Atoms = set()
        self.arrived: Atoms = set()
        self.results: dict[Method, Atoms] = {}
        self.explained: dict[Method, set[int]] = {method: set() for method in methods}

    def run(self, whole: str, member: Member, answers: dict[str, int], result: int) -> Outcome:
        self.answers, self.result = answers, result
        subject = self.objects.wrap(self.objects.create(whole))
        arguments = [
            self.markers.for_python(one, answers != ANSWERS[0]) for one in member.parameters
        ]
        self.sent = set().union(*(one.atoms for one in arguments))
        optional = itertools.compress(arguments, member.optional)
        self.optional = set().union(*(one.atoms for one in optional))
        self.recorder.on_call = self._on_call
        try:
            value = member.function(subject, *(one.value for one in arguments))
        except Exception as error:
            return replace(self.outcome, fits=False, returned=type(error).__name__)
        self.recorder.on_call = lambda slot, frame: None
        shown = self.markers.atoms(value)
        # A result that the member does not hand on contradicts nothing.
        results_arrive = value is None or all(atoms & shown for atoms in self.results.values())
        is_dropped = value is not None and not self.results
        reached_all = len(self.outcome.slots) == len(self.methods)
        self.outcome.fits &= reached_all and self.sent <= self.arrived and results_arrive
        self.outcome.fits &= not is_dropped
        for method, explained in self.explained.items():
            self.outcome.unexplained += len(method.parameters) - len(explained)
        return replace(self.outcome, returned=sorted(map(str, shown)))

    def _on_call(self, slot: int, frame: Frame) -> None:
        # Where the result is returned in memory, `this` is the second argument.
        receiver = next(one for one in frame.integers[:2] if one in self.objects.receivers)
        whole, offset = self.objects.receivers[receiver]
        if known := self.findings.method_at(whole, offset, slot):
            return self._answer(known, whole, frame)
        owners = self.findings.owners(whole, offset)
        slots = self.outcome.slots
        index = next(
            (at for at, one in enumerate(slots) if one[1] == slot and one[0] in owners), None
        )
        if index is None:
            index = len(slots)
        if index >= len(self.methods) or self.methods[index].owner not in owners:
            self.outcome.fits = False
            slots[index : index + 1] = [(owners[0] if owners else "", slot)]
            return None
        method = self.methods[index]
        slots[index : index + 1] = [(method.owner, slot)]
        this, *arguments = self.recorder.arguments(method, frame)
        if word_at(this) != receiver:
            self.outcome.fits = False
            return None
        self._check_arguments(method, arguments)
        return self._give_result(method, frame, arguments)

    def _check_arguments(self, method: Method, arguments: list[int]) -> None:
        outputs = self.markers.reference.outputs(method)
        for at, (kind, address) in enumerate(zip(method.parameters, arguments, strict=True)):
            atoms = self.markers.read(kind, address)
            self.arrived |= atoms
            if atoms & self.optional and pointee(kind) in self.markers.table.classes:
                self.outcome.nullable.add(at)
            if atoms & self.sent or at in outputs:
                self.explained[method].add(at)
            elif kind in SCALARS:  # a length, or a constant of the bindings'
                self.outcome.fits &= any(not isinstance(a, int) or abs(a) <= MANY for a in atoms)
            elif not kind.endswith("Desc const*"):  # Python cannot put a marker in those
                self.outcome.fits &= kind.endswith("*") and word_at(address) == 0

    def _give_result(self, method: Method, frame: Frame, arguments: list[int]) -> None:
        written = self._write_outputs(method, arguments)
        if method.result == "void":
            self.results |= {method: written} if written else {}
            frame.results[0] = self.result != 0
            return
        number = self.result and self.result + 2 * self.methods.index(method)
        marker = self.markers.for_cpp(method.result, number)
        self.results[method] = self.results.get(method, set()) | marker.atoms | written
        is_narrow = method.result in ("i32", "u32", "enum")
        self.recorder.set_result(method, frame, marker.value + (UPPER_HALF if is_narrow else b""))

    def _write_outputs(self, method: Method, arguments: list[int]) -> Atoms:
        written: Atoms = set()
        for at, count in self.markers.reference.outputs(method).items():
            if at < len(arguments) and (target := word_at(arguments[at])):
                kind = pointee(method.parameters[at])
                marker = self.markers.for_cpp(kind, RESULT)
                room = word_at(arguments[int(count)]) & 0xFFFF if count.isdigit() else 1
                poke(target, marker.value * room)
                written |= marker.atoms
        return written

    def _answer(self, method: Method, whole: str, frame: Frame) -> None:
        """Serves a method that is already confirmed."""
        if method.name == DESTRUCTOR:
            return
        _, *arguments = self.recorder.arguments(method, frame)
        self._write_outputs(method, arguments)
        if method.result == "InterfaceInfo":
            kind = store(self.markers.reference.kinds.get(whole, "").encode())
            self.recorder.set_result(method, frame, words(kind) + struct.pack("ii", 1, 0))
        elif method.result != "void":
            number = self.answers.get(method.result, MANY)
            self.recorder.set_result(
                method, frame, self.markers.for_cpp(method.result, number).value
            )


class Prober:
    def __init__(self, markers: Markers, findings: Findings) -> None:
        self.markers, self.findings = markers, findings
        self.objects, self.reference = markers.objects, markers.reference

    def probe(self, wholes: list[str]) -> None:
        """Goes round until nothing is added, as a member may need what a later one confirms."""
        for whole in wholes:
            self._find_destructor(whole)
        classes = self.objects.python_classes
        members = [(whole, member) for whole in wholes for member in members_of(classes[whole])]
        while sum(self._confirm(*one) for one in members):
            pass
        for whole, member in members:
            self._note_slot(whole, member)

    def _try(
        self,
        whole: str,
        member: Member,
        methods: list[Method],
        answers: dict[str, int],
        result: int,
    ) -> Outcome | None:
        trial = Trial(self.markers, self.findings, methods)
        return in_child(lambda: trial.run(whole, member, answers, result))

    def _confirm(self, whole: str, member: Member) -> bool:
        """Whether this member has confirmed another method."""
        candidates = self.reference.candidates(whole, member.name, member.prefixes)
        unconfirmed = [[one for one in each if not self.findings.has(one)] for each in candidates]
        passable = [m for m in unconfirmed if m and all(map(self.objects.recorder.can_pass, m))]
        fitting = [found for methods in passable if (found := self._fit(whole, member, methods))]
        fitting.sort(key=lambda found: found[1].unexplained)
        if not fitting:
            return False
        (methods, outcome), *others = fitting
        if any((o.slots, o.unexplained) == (outcome.slots, outcome.unexplained) for _, o in others):
            return False  # nothing tells the two apart
        for method, (owner, slot) in zip(methods, outcome.slots, strict=True):
            kinds = enumerate(method.parameters)
            parameters = (k.replace("&", "*") if at in outcome.nullable else k for at, k in kinds)
            self.findings.confirmed[owner][slot] = replace(method, parameters=tuple(parameters))
        return True

    def _fit(
        self, whole: str, member: Member, methods: list[Method]
    ) -> tuple[list[Method], Outcome] | None:
        for answers in ANSWERS:
            outcome = self._try(whole, member, methods, answers, RESULT)
            if outcome is None or not outcome.slots:
                continue
            if methods[-1].result in ("void", "bool"):
                # Whether the bindings heed the result shows where `false` makes a difference.
                other = self._try(whole, member, methods, answers, 0)
                if other is None or other.returned != outcome.returned:
                    methods = [*methods[:-1], replace(methods[-1], result="bool")]
                    outcome = self._try(whole, member, methods, answers, RESULT)
                elif outcome.returned and methods[-1].result == "bool":
                    continue
            if outcome is not None and outcome.fits:
                return methods, outcome
        return None

    def _note_slot(self, whole: str, member: Member) -> None:
        """Lets a refusal name a method that has no known signature as Python does."""
        if member.name.startswith("__"):
            return
        outcome = self._try(whole, member, [], ANSWERS[0], RESULT)
        if (
            outcome
            and outcome.slots
            and not self.reference.candidates(whole, member.name, member.prefixes)
        ):
            owner, slot = outcome.slots[0]
            self.findings.seen[owner].setdefault(slot, member.name)

    def _find_destructor(self, whole: str) -> None:
        def drop() -> list[int]:
            address = self.objects.create(whole)
            self.objects.wrap(address)
            called: list[int] = []
            self.objects.recorder.on_call = lambda slot, frame: called.append(
                slot if frame.integers[0] == address else -1
            )
            del self.objects.wrappers[address]
            gc.collect(0)
            return called

        known = [one for one in self.reference.methods_of(whole) if one.name == DESTRUCTOR]
        if not known or self.findings.has(known[0]):
            return
        called = in_child(drop)
        if called and len(called) == 1 and called[0] > 0:
            # Of a destructor's two slots, `delete` calls the second.
            for slot in (called[0] - 1, called[0]):
                self.findings.confirmed[known[0].owner][slot] = known[0]
