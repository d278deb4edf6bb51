"""The generator of the forwarded libraries, on a made-up one."""

import pytest
from generator.libraries import model, table
from generator.libraries.__main__ import Interface
from generator.table import TableError
from libraries import api

HEADER = """
typedef enum { TOY_SUCCESS, TOY_BAD } toyStatus;
typedef struct toyContext *toyHandle;
extern "C" toyStatus toyCreate(toyHandle *handle);
extern "C" toyStatus toyScale(toyHandle handle, int n, const void *alpha, float *x);
extern "C" toyStatus toyGetScaled(toyHandle handle, float **x);
"""
START = """
library 0 Toy toy toy
sonames 13:1
headers toy.h
statuses toyStatus BAD BAD BAD BAD BAD
contexts toyHandle
Create make handle=new
Get.* ask *=out
"""


@pytest.fixture
def describe(tmp_path):
    (tmp_path / "13").mkdir()
    (tmp_path / "13/toy.h").write_text(HEADER)
    return lambda rules: Interface(
        [model.describe(table.parse(START + rules, "toy"), tmp_path, [])]
    )


def test_a_later_word_replaces_an_earlier_one(describe):
    interface = describe(
        "define TWICE(a) 2*a\nScale wait alpha|x=device\nScale run alpha=in(TWICE(n))"
    )
    scale = interface.rows[1].function
    assert (scale.mode, [one.role for one in scale.parameters]) == (
        "run",
        ["object", "value", "in", "device"],
    )
    assert "(2*v.get<std::int32_t>(1))*1" in interface.expressions.numbers


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ("Scale alpha|x=device", "toyScale: no rule gives it a mode"),
        ("Scale run *=device", "does not spell the parameters' names"),
        ("Scale run a.*|x=device", "does not spell the parameters' names"),
        ("Scale run alpha|x=in", "alpha needs a size"),
        ("Scale run alpha|x=device y=in", "toy.txt:9: y=in applies to nothing"),
        ("Scale run alpha|x=device n=in", "n=in applies to nothing"),
        ("Absent refuse it is gone", "the rule applies to nothing"),
        ("Scale run *=elsewhere", "there is no role elsewhere"),
        ("Scale run alpha|x=in(m)", "toyScale has no parameter m"),
        ("Scale run *=in(n", "a bracket is not closed"),
        ("Scale run alpha|x=new", "does not point at a handle"),
        ("Scale run alpha|x=device alpha=size(1)", "alpha=size.1. applies to nothing"),
        ("Scale run alpha|x=device valid:m>0", "toyScale has no parameter m"),
        ("Scale run alpha|x=device idempotent", "takes a handle, and then only words"),
        ("Scale run alpha|x=device resets=Create", "must both be idempotent"),
    ],
)
def test_a_bad_table_stops_the_build(describe, rules, complaint):
    with pytest.raises(TableError, match=complaint):
        describe(rules)


@pytest.mark.parametrize(
    ("rules", "function", "pointer"),
    [
        ("Scale run", 1, "alpha"),
        ("Scale run alpha=in(4)", 1, "x"),
        ("Scale ask *=out", 1, "alpha"),
        ("Scale run alpha|x=device", 2, "x"),
    ],
)
def test_a_pointer_that_no_rule_covers_refuses_its_function(describe, rules, function, pointer):
    refused = describe(rules).rows[function].function
    assert (refused.refusal, refused.parameters) == (model.UNCOVERED.format(name=pointer), [])


def test_the_tables_cover_every_pointer_of_the_headers():
    start = model.UNCOVERED.partition("`")[0]
    assert [f["name"] for f in api.functions().values() if f["refusal"].startswith(start)] == []
