"""table_changes.py, which stores TensorRT's tables as a base and each release's changes."""

import sys

import pytest
from support.tree import TOP, run, tree_under_test

SOURCE = TOP / "proto/api/tensorrt"

BASE = """\
format 1
release 10.0.0
struct Box 24 memory
class VRoot 8 N5VRootE
0 ~
class VLayer 8 N6VLayerE base=VRoot
2 getName() const -> char const*
3 resize(i32) -> void
4 blur() -> void
class VOld 8 N4VOldE
class ILayer 16 N6ILayerE
part 8 VLayer*
"""

NEXT = """\
format 1
release 10.1.0
struct Range 16 integer integer
struct Box 32 memory
class VRoot 8 N5VRootE
0 clone() -> VRoot*
1 ~
class VLayer 8 N6VLayerE base=VRoot
3 getName() const -> char const*
4 blur() -> void
class VNew 8 N4VNewE base=VRoot
3 focus() -> bool
class ILayer 24 N6ILayerE
part 8 VLayer*
part 16 VNew*
"""

CHANGES = """\
format 1
release 10.1.0
follows 10.0.0

remove VOld

add Range
struct Range 16 integer integer

change Box
- struct Box 24 memory
+ struct Box 32 memory

change VRoot
+ 0 clone() -> VRoot*

change VLayer
- 3 resize(i32) -> void

add VNew after VLayer
class VNew 8 N4VNewE base=VRoot
3 focus() -> bool

change ILayer
- class ILayer 16 N6ILayerE
+ class ILayer 24 N6ILayerE
+ part 16 VNew*
"""


def texts(folder):
    return {path.stem: path.read_text() for path in folder.rglob("*.txt")}


class Tables:
    def __init__(self, folder):
        self.folder, self.stored = folder, folder / "tables"

    def command(self, *words):
        script = SOURCE / "table_changes.py"
        return run([sys.executable, "-B", script, *words, "--tables", self.stored])

    def add(self, table, *flags):
        (self.folder / "whole").write_text(table)
        return self.command("add", self.folder / "whole", *flags)

    def expanded(self):
        result = self.command("expand", self.folder / "out")
        assert (result.returncode, result.stderr) == (0, "")
        return texts(self.folder / "out")


@pytest.fixture
def tables(tmp_path):
    made = Tables(tmp_path)
    assert made.add(BASE).stdout == f"{made.stored}/10/10.0.0.txt\n"
    return made


def test_a_release_is_stored_as_its_changes_and_expands_to_its_table(tables):
    assert tables.add(NEXT).stdout == f"{tables.stored}/10/10.1.0.txt\n"
    assert texts(tables.stored) == {"10.0.0": BASE, "10.1.0": CHANGES}
    assert tables.expanded() == {"10.0.0": BASE, "10.1.0": NEXT}


def test_a_release_may_follow_any_earlier_one(tables):
    tables.add(NEXT)
    tables.add(BASE.replace("10.0.0", "rtx-1.0.0"), "--follows", "10.0.0")
    stored = (tables.stored / "rtx/rtx-1.0.0.txt").read_text()
    assert stored == "format 1\nrelease rtx-1.0.0\nfollows 10.0.0\n"


def test_replacing_a_table_leaves_those_that_follow_it_the_same(tables):
    tables.add(NEXT)
    better = BASE.replace("blur()", "blur(f32)")
    assert tables.add(better).returncode == 0
    assert tables.expanded() == {"10.0.0": better, "10.1.0": NEXT}


@pytest.mark.parametrize(
    ("table", "flags", "words"),
    [
        ("hello\n", [], "must start with the lines"),
        (NEXT.replace("4 blur", "5 blur"), [], "skips a slot"),
        (NEXT + "struct Box 8 sse\n", [], "repeats a name"),
        (NEXT, ["--follows", "11.0.0"], "11.0.0 is no stored release before 10.1.0"),
    ],
    ids=["no table", "a gap", "a name twice", "an unknown release"],
)
def test_a_table_that_would_not_come_back_whole_is_not_stored(tables, table, flags, words):
    result = tables.add(table, *flags)
    assert result.returncode == 1 and words in result.stderr
    assert texts(tables.stored) == {"10.0.0": BASE}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("follows 10.0.0", "follows 10.1.0", "no earlier release"),
        ("release 10.1.0", "release 10.2.0", "must have the name of its release"),
        ("remove VOld", "remove VOlder", "'remove VOlder' does not fit"),
        ("after VLayer", "after VOld", "'add VNew after VOld' does not fit"),
        ("after VLayer", "after Box", "must come after its base"),
        ("- 3 resize", "- 4 resize", "nor removes one that is there"),
        ("+ 0 clone", "+ 7 clone", "the next free slot is 2"),
        ("3 focus", "focus", "the next free slot is 3"),
        ("- struct Box 24 memory\n", "", "Box must have one 'struct Box'"),
    ],
)
def test_changes_that_do_not_fit_are_refused(tables, old, new, words):
    (tables.stored / "10/10.1.0.txt").write_text(CHANGES.replace(old, new))
    result = tables.command("expand", tables.folder / "out")
    assert result.returncode == 1
    assert "10/10.1.0.txt" in result.stderr and words in result.stderr
    assert not (tables.folder / "out").exists()


def test_the_build_has_a_whole_table_of_each_stored_release():
    built = texts(tree_under_test().root / "lib/rgpu/tensorrt/tables")
    assert built.keys() == texts(SOURCE / "tables").keys()
    assert not any("\nfollows " in table for table in built.values())
