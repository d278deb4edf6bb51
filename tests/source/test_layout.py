"""What keeps the source easy to enter: who may include whom, how full a folder is, its words."""

import re
from collections import Counter

import pytest
from support.tree import TOP

FOLDERS = ["client", "cmake", "deploy", "docs", "proto", "server", "shim", "tests"]
DATA = ("tests/fuzz/corpus/", "tests/pool/stored/")
MOST_FILES = 25

# Each part may include itself, proto/, generated code, and these.
MAY_INCLUDE = {
    "proto": [],
    "client": [],
    "shim/driver": ["client"],
    "shim/libraries": ["client"],
    "shim/loader": [],
    "shim/nvml": ["client"],
    "shim/runtime": [],
    "shim/tensorrt": ["client"],
    "server/common": [],
    "server/state": ["server/common"],
    "server/store": ["server/common"],
    "server/pool": ["server/common", "server/state", "server/store"],
    "server/daemon": ["server/common", "server/state", "server/store", "server/pool"],
    "server/worker": ["server/common", "server/store"],
    "server/simulator": ["server/common"],
}

# Metaphors for things that have a usual term, such as registered region or replay buffer.
PRIVATE_WORDS = re.compile(
    r"\b(loan(s|ed)?|lend(s|er|ing)?|lent|mover|carrier|lifeline|pledge[sd]?|twins?|briefing"
    r"|doubt(s|ed)?|vouch(es|ed)?|mender|door|desk|wish(es)?|bidding|roll call|sentry|witness"
    r"|stands? ins?)\b"
)


def files():
    found = [*TOP.glob("*.md"), *(path for name in FOLDERS for path in (TOP / name).rglob("*"))]
    names = (str(path.relative_to(TOP)) for path in found if path.is_file())
    return [name for name in names if "__pycache__" not in name and not name.startswith(DATA)]


def part_of(name):
    return next((part for part in MAY_INCLUDE if name.startswith(f"{part}/")), None)


def words_of(line):
    return re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", line).lower()


def test_all_code_is_in_a_known_part():
    code = [name for name in files() if re.match(r"(client|proto|server|shim)/.*/", name)]
    assert code and [name for name in code if not part_of(name)] == []


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_a_part_includes_only_those_below_it(part):
    allowed = [part, "proto", *MAY_INCLUDE[part]]
    includes = [
        (name, header)
        for name in files()
        if part_of(name) == part and name.endswith((".c", ".h", ".cpp", ".hpp"))
        for header in re.findall(r'#include "(.+/.+)"', (TOP / name).read_text())
        if not header.startswith("generated/")
    ]
    assert includes
    assert [(name, header) for name, header in includes if part_of(header) not in allowed] == []


def test_no_folder_is_crowded():
    sizes = Counter(name.rpartition("/")[0] for name in files())
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}


def test_names_and_sentences_use_the_usual_words():
    found = [
        f"{name}:{number}: {word[0]}"
        for name in files()
        if TOP / name != TOP / "tests/source/test_layout.py"
        for number, line in enumerate([name, *(TOP / name).read_text(errors="replace").split("\n")])
        if (word := PRIVATE_WORDS.search(words_of(line)))
    ]
    assert found == []
