"""Reads a library's table, proto/api/libraries/tables/NAME.txt.

It starts with directives:

    library NUMBER TITLE STEM PREFIX   its number on the wire; libSTEM.so; how its functions begin
    sonames CUDA:MAJOR ...             the headers of that CUDA release are libSTEM.so.MAJOR's
    headers FILE ...                   their functions are classified by the rules
    others FILE ...                    their functions are exported, and refused
    statuses TYPE A B C D E            for a bad argument, a stale context, a refusal, a missing
                                       library and a failure; each without the names' common start
    contexts TYPE                      the handle that has a stream
    accepts TYPE OTHER                 OTHER may be given for TYPE
    attributes TYPE NAME=VALUE ...     names settings in messages; with those of later releases
    define NAME[(A,B)] TEXT            a macro for the rules

A rule is a regular expression for names without the prefix, and then words without spaces inside.
A later word replaces an earlier one, and each word must apply to some function.

    ask         answered from memory once the server has answered the same question
    set         changes an object; deferred once the server has accepted the same values
    work        as set, and adds work to the stream
    run         adds work to the stream; deferred likewise, unless it gives a result to the host
    repeat      as run, but its results follow from its arguments and are remembered
    make        as work, but always waits
    wait        always waits, and may change any descriptor that it is given
    home        runs in the program's own copy of the library, as do calls on what it makes
    copy        a copy between host and device, which the client makes through the driver
    refuse ...  the rest of the line is the cause and the remedy

    NAMES=ROLE  for the parameters that this regular expression matches; `first` is the first one,
                and `*` is each that is written as a pointer to something that is not const
    by=NAME     the parameter that says which of an object's settings is meant
    FACT:EXPR   what the call notes about the objects that it makes or changes: `type`, `mode` or
                `length`; after `?`, only if the function has the parameters that EXPR names
    waits       the call is neither deferred nor remembered, since its arguments do not decide its
                answer; as waits:EXPR, only when that holds
    valid       the call is deferred once the server has accepted one that differs only in its
                sizes, and in those of its descriptors; as valid:EXPR, only when that holds. EXPR
                has all that the manual asks of the sizes
    idempotent  a handle's setting, which is not sent again with the same values
    resets=NAME it also undoes the setting of that idempotent function

These say what the client may ask before the program does.

    nearby      a question about descriptors, which the program will repeat for other sizes
    ahead:EXPR  when that holds, a cheap question that any finished descriptor of the same `mode`
                can answer. Once the program has asked it of one, it is asked of each new one
    finishes    the call makes its descriptor such a one
    found:EXPR  how many of the descriptors or the ADVICE in its array the call has filled in

Numbers, streams, graphs and handles need no role. A function with a pointer that has none is
refused. Only a rule that spells a parameter's name can give it to the device.

    device                 an address that the device follows
    in out inout           host memory: one element, or (COUNT), or (COUNT;FORM)
    scalar                 as in, but its value does not decide whether a call is accepted
    any                    a number that does not decide that either
    size(UNIT)             a number of which `valid` leaves only its rough magnitude, and its
                           alignment up to UNIT; with 0, only whether it is 0
    scratch(BYTES)         host memory whose contents matter only to the library
    object changed ended   a handle that the call uses, changes or destroys
    new                    where it puts a new handle
    started(BYTES)         a descriptor that it sets up in the caller's memory

Expressions are C, over the parameters and the headers' constants. An element of `void` is a byte.
There are also FACT(handle), at(array,i), sum(array,n), and the functions of
proto/api/libraries/values.hpp. FORM says what the pointer leads to:

    PLAIN           bytes; the default, unless the elements are pointers
    SIZES           64-bit numbers, or one of 32 bits, each as size(0)
    ADVICE          cuBLASLt's algorithms: those that it proposes, or the one that a call is given
    DEVICE          device memory after all
    ADDRESSES       device addresses
    OPERANDS        those, or addresses of scalars on the host that later calls read
    scalars(BYTES)  addresses of scalars on the host that this call reads
    VECTORS         one std::vector<std::vector<int64_t>>
    objects(TYPE)   handles that the library uses or fills in
    found(TYPE)     handles that it gives
    NUMBERS         an unknown setting's bytes; the call is refused if they hold an address
    REFUSED         an unknown setting's pointers; the call is refused
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..table import TableError

TABLES = Path(__file__).parents[2] / "api/libraries/tables"
MODES = ("ask", "set", "work", "run", "repeat", "make", "wait", "home", "copy")
DIRECTIVES = (
    "library", "sonames", "headers", "others", "statuses", "contexts", "accepts", "attributes",
)  # fmt: skip


@dataclass(frozen=True)
class Rule:
    where: str
    pattern: re.Pattern[str]
    words: list[str]
    refusal: str


@dataclass
class Table:
    name: str
    directives: dict[str, list[str]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)

    @property
    def number(self) -> int:
        return int(self.directives["library"][0])

    @property
    def title(self) -> str:
        return self.directives["library"][1]

    @property
    def stem(self) -> str:
        return self.directives["library"][2]

    @property
    def prefix(self) -> str:
        return self.directives["library"][3]

    @property
    def sonames(self) -> dict[str, int]:
        pairs = (word.split(":") for word in self.directives["sonames"])
        return {release: int(major) for release, major in pairs}


def take_arguments(text: str, separator: str = ",") -> tuple[list[str], str]:
    """For text that follows an opening bracket: the arguments, and what follows the closing one."""
    arguments, depth, start = [], 0, 0
    for at, letter in enumerate(text):
        if depth == 0 and letter in (separator, ")"):
            arguments.append(text[start:at])
            start = at + 1
            if letter == ")":
                return arguments, text[start:]
        depth += (letter == "(") - (letter == ")")
    raise TableError(f"a bracket is not closed in {text}")


def _expand(text: str, macros: dict[str, tuple[list[str], str]]) -> str:
    for name, (parameters, body) in macros.items():
        while found := re.search(rf"\b{name}\b" + (r"\(" if parameters else ""), text):
            rest, filled = text[found.end() :], body
            if parameters:
                arguments, rest = take_arguments(rest)
                # A parameter may be part of a constant's name.
                for parameter, argument in zip(parameters, arguments, strict=True):
                    filled = re.sub(rf"(?<![A-Za-z]){parameter}(?![A-Za-z])", argument, filled)
            text = text[: found.start()] + filled + rest
    return text


def parse(text: str, name: str) -> Table:
    table = Table(name)
    macros: dict[str, tuple[list[str], str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        line, _, refusal = line.partition(" refuse ")
        first, *words = line.split()
        if first in DIRECTIVES:
            table.directives.setdefault(first, []).extend(words)
        elif first == "define":
            macro, *parameters = re.findall(r"\w+", words[0])
            macros[macro] = (parameters, _expand(words[1], macros))
        else:
            words = [_expand(word, macros) for word in words]
            table.rules.append(Rule(f"{name}.txt:{number}", re.compile(first), words, refusal))
    return table


def tables() -> list[Table]:
    found = [parse(path.read_text(), path.stem) for path in TABLES.glob("*.txt")]
    return sorted(found, key=lambda table: table.number)
