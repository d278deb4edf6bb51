"""Applies a table's rules to the functions of its headers."""

import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from ..table import TableError
from . import headers
from .headers import Shape, Signature, Value
from .table import MODES, Rule, Table, take_arguments

FACTS = ("type", "mode", "length")
CONDITIONS = ("waits", "valid", "ahead", "found")
TRAITS = ("idempotent", "nearby", "finishes")
OUTSIDE = "this part of {title} is not forwarded; use the functions of {header}"
UNCOVERED = "rgpu does not know whether `{name}` leads to the host or the device. Upgrade rgpu"

DEFAULT_ROLES = {
    Shape.NUMBER: "value",
    Shape.REAL: "real",
    Shape.STREAM: "stream",
    Shape.GRAPH: "graph",
    Shape.HANDLE: "object",
}
HOST_ROLES = ("in", "scalar", "out", "inout")
FITTING_SHAPES = {
    **dict.fromkeys(("any", "size"), (Shape.NUMBER,)),
    "device": (Shape.POINTER, Shape.HANDLE),
    **dict.fromkeys(("object", "changed", "ended", "started"), (Shape.HANDLE,)),
    **dict.fromkeys(("new", "scratch", *HOST_ROLES), (Shape.POINTER,)),
}


@dataclass
class Parameter:
    name: str
    value: Value
    role: str = ""
    count: str = "1"
    form: str = ""

    @property
    def target(self) -> Value:
        return self.value.target or Value(Shape.VOID, 1, "void")

    @property
    def handle(self) -> str:
        """The type of the object that it names or makes, if any."""
        if self.role == "new":
            return self.target.handle
        return self.value.handle if self.role in ("object", "changed", "ended", "started") else ""


@dataclass
class Function:
    name: str
    signature: Signature
    sonames: set[int]
    is_outside: bool  # of the headers that the rules are for
    parameters: list[Parameter] = field(default_factory=list)
    mode: str = ""
    refusal: str = ""
    setting: str = ""
    resets: str = ""
    traits: set[str] = field(default_factory=set)
    conditions: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return zlib.crc32(self.name.encode())

    def index_of(self, name: str) -> int | None:
        return next((at for at, one in enumerate(self.parameters) if one.name == name), None)


@dataclass
class Library:
    table: Table
    functions: list[Function]
    constants: dict[str, int]
    statuses: dict[str, int]
    attributes: dict[str, int]

    @property
    def failures(self) -> list[int]:
        """The five of the `statuses` directive."""
        start = next(iter(self.statuses)).removesuffix("SUCCESS")
        return [self.statuses[start + end] for end in self.table.directives["statuses"][1:]]


def _give_role(function: Function, names: str, note: str) -> bool:
    role, _, rest = note.partition("(")
    if role not in FITTING_SHAPES:
        raise TableError(f"there is no role {role}")
    if role == "device" and (names in ("*", "first") or re.search(r"\.|\\|\[\^", names)):
        raise TableError(f"{names}=device does not spell the parameters' names")
    arguments = take_arguments(rest, ";")[0] if rest else []
    # A handle is the device's only for a rule that is about it alone.
    is_one_name = names.isidentifier()
    shapes = FITTING_SHAPES[role] if role != "device" or is_one_name else (Shape.POINTER,)
    chosen = [
        parameter
        for at, parameter in enumerate(function.parameters)
        if parameter.value.shape in shapes
        and (
            parameter.value.shape == Shape.POINTER and not parameter.value.is_input
            if names == "*"
            else at == 0
            if names == "first"
            else re.fullmatch(names, parameter.name)
        )
    ]
    for parameter in chosen:
        parameter.role = role
        parameter.count, parameter.form = [*arguments, *["1", ""][len(arguments) :]]
    return bool(chosen)


def _apply(function: Function, word: str) -> bool:
    """Says whether the word means anything for this function."""
    if word in MODES:
        function.mode, function.refusal = word, ""
        return True
    if word in TRAITS:
        function.traits.add(word)
        return True
    if condition := re.fullmatch(rf"({'|'.join(CONDITIONS)})(?::(.+))?", word):
        function.conditions[condition[1]] = condition[2] or "1"
        return True
    if word.startswith("resets="):
        function.resets = word.removeprefix("resets=")
        return True
    if word.startswith("by="):
        function.setting = word[3:]
        return function.index_of(function.setting) is not None
    if fact := re.fullmatch(rf"(\??)({'|'.join(FACTS)}):(.*)", word):
        if fact[1] and function.index_of(fact[3]) is None:
            return False
        function.facts[fact[2]] = fact[3]
        return True
    names, _, note = word.partition("=")
    return _give_role(function, names, note)


def _follow(rule: Rule, functions: list[Function], prefix: str) -> None:
    chosen = [one for one in functions if rule.pattern.fullmatch(one.name.removeprefix(prefix))]
    for word in rule.words:
        applied = [_apply(function, word) for function in chosen]
        if not any(applied):
            raise TableError(f"{rule.where}: {word} applies to nothing")
    if rule.refusal and not chosen:
        raise TableError(f"{rule.where}: the rule applies to nothing")
    for function in chosen:
        function.refusal = rule.refusal or function.refusal


def _settle_form(parameter: Parameter) -> None:
    target = parameter.target
    if parameter.form or target.shape in (Shape.NUMBER, Shape.REAL, Shape.PLAIN, Shape.VOID):
        parameter.form = parameter.form or "PLAIN"
    elif parameter.role == "out" and target.shape == Shape.STREAM:
        parameter.form = "STREAM"
    elif parameter.role == "out" and target.shape == Shape.HANDLE:
        parameter.form = f"found({target.handle})"
    else:
        raise TableError(f"{parameter.name} cannot be sent as its bytes")


def _is_uncovered(parameter: Parameter) -> bool:
    if parameter.role in HOST_ROLES:
        return parameter.target.shape == Shape.POINTER and not parameter.form
    return parameter.value.shape == Shape.POINTER and not parameter.role


def _refuse_uncovered(function: Function) -> None:
    for parameter in function.parameters:
        if function.mode in ("home", "copy"):
            # The client follows these pointers itself, so they are only words to the table.
            if parameter.value.shape == Shape.POINTER and parameter.role != "new":
                parameter.role = "value"
        elif _is_uncovered(parameter):
            function.refusal = function.refusal or UNCOVERED.format(name=parameter.name)


def _complete(function: Function) -> None:
    if not function.mode:
        raise TableError("no rule gives it a mode")
    for parameter in function.parameters:
        parameter.role = parameter.role or DEFAULT_ROLES.get(parameter.value.shape, "")
        if not parameter.role:
            raise TableError(f"no rule gives {parameter.name} a role")
        if parameter.role == "new" and parameter.target.shape != Shape.HANDLE:
            raise TableError(f"{parameter.name} does not point at a handle")
        if parameter.role not in HOST_ROLES:
            continue
        if parameter.target.shape == Shape.VOID and parameter.count == "1":
            raise TableError(f"{parameter.name} needs a size")
        _settle_form(parameter)
    if "idempotent" in function.traits:
        first, *others = (parameter.role for parameter in function.parameters)
        if first != "changed" or set(others) - {"value", "stream", "device"}:
            raise TableError("an idempotent function takes a handle, and then only words")


def _same_call(one: Signature, other: Signature) -> bool:
    def passing(signature: Signature) -> list[tuple[Shape, int]]:
        return [(value.shape, value.size) for _, value in signature.parameters]

    return passing(one) == passing(other)


def describe(table: Table, folder: Path, include: list[Path]) -> Library:
    """`folder` has a subfolder of headers for each CUDA release."""
    functions: dict[str, Function] = {}
    constants: dict[str, int] = {}
    statuses: dict[str, int] = {}
    attribute_type, *later = table.directives.get("attributes", [""])
    attributes = {name: int(value) for name, value in (one.split("=") for one in later)}
    served = table.directives["headers"]
    for release, soname in table.sonames.items():
        for header in served + table.directives.get("others", []):
            found = headers.read(
                header, [folder / release, *include], table.prefix, table.directives["contexts"]
            )
            constants |= found.constants
            statuses |= found.enums[table.directives["statuses"][0]]
            attributes |= found.enums.get(attribute_type, {})
            for name, signature in found.functions.items():
                known = functions.setdefault(
                    name, Function(name, signature, set(), header not in served)
                )
                known.sonames.add(soname)
                if header in served and not _same_call(known.signature, signature):
                    raise TableError(f"{name} differs between CUDA releases")

    inside = [function for function in functions.values() if not function.is_outside]
    for function in functions.values():
        if function.is_outside:
            function.refusal = OUTSIDE.format(title=table.title, header=served[0])
        else:
            function.parameters = [Parameter(*one) for one in function.signature.parameters]
    for rule in table.rules:
        _follow(rule, inside, table.prefix)
    for function in inside:
        _refuse_uncovered(function)
        try:
            if function.refusal:
                function.parameters, function.facts = [], {}
                function.setting, function.conditions = "", {}
            else:
                _complete(function)
            if function.resets:
                function.resets = table.prefix + function.resets
                other = functions.get(function.resets)
                if other is None or "idempotent" not in other.traits & function.traits:
                    raise TableError(f"it and {function.resets} must both be idempotent")
        except TableError as error:
            raise TableError(f"{table.name}.txt: {function.name}: {error}") from None
    return Library(table, list(functions.values()), constants | attributes, statuses, attributes)
