"""The generator of the forwarded libraries, on a made-up one."""

import pytest
from generator.libraries import model, table
from generator.libraries.__main__ import Interface
from generator.table import TableError

HEADER = """
typedef enum { TOY_SUCCESS, TOY_BAD } toyStatus;
typedef struct toyContext *toyHandle;
extern "C" toyStatus toyCreate(toyHandle *handle);
extern "C" toyStatus toyScale(toyHandle handle, int n, const void *alpha, float *x);
"""
START = """
library 0 Toy toy toy
sonames 13:1
headers toy.h
statuses toyStatus BAD BAD BAD BAD BAD
contexts toyHandle
Create make handle=new
"""


@pytest.fixture
def describe(tmp_path):
    (tmp_path / "13").mkdir()
    (tmp_path / "13/toy.h").write_text(HEADER)
    return lambda rules: Interface(
        [model.describe(table.parse(START + rules, "toy"), tmp_path, [])]
    )


def test_a_later_word_replaces_an_earlier_one(describe):
    interface = describe("define TWICE(a) 2*a\nScale wait *=device\nScale run alpha=in(TWICE(n))")
    scale = interface.rows[1].function
    assert (scale.mode, [one.role for one in scale.parameters]) == (
        "run",
        ["object", "value", "in", "device"],
    )
    assert "(2*v.get<std::int32_t>(1))*1" in interface.expressions.numbers


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ("", "toyScale: no rule gives it a mode"),
        ("Scale run x=device", "no rule gives alpha a role"),
        ("Scale run *=in", "alpha needs a size"),
        ("Scale run *=device y=in", "toy.txt:8: y=in applies to nothing"),
        ("Scale run *=device n=in", "n=in applies to nothing"),
        ("Absent refuse it is gone", "the rule applies to nothing"),
        ("Scale run *=elsewhere", "there is no role elsewhere"),
        ("Scale run *=in(m)", "toyScale has no parameter m"),
        ("Scale run *=in(n", "a bracket is not closed"),
        ("Scale run *=new", "does not point at a handle"),
    ],
)
def test_a_bad_table_stops_the_build(describe, rules, complaint):
    with pytest.raises(TableError, match=complaint):
        describe(rules)
