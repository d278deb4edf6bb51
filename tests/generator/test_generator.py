"""The call table against the vendor's headers, and the generator's refusals."""

import pytest
from generator import areas, headers, model, table
from support.headers import driver_signatures


@pytest.fixture(scope="module")
def entries():
    return areas.entries()


@pytest.fixture(scope="module")
def signatures():
    return driver_signatures()


def test_the_table_classifies_every_function_of_the_header(entries, signatures):
    assert len(signatures) > 500
    assert model.unclassified(entries, signatures) == []
    assert model.unclassified(entries, {**signatures, "cuNovelty": []}) == ["cuNovelty"]


HEADER = """
typedef int CUresult;
struct Flat { int a[2]; };
struct Deep { Flat flat; struct { char *name[1]; } inner; };
CUresult cuFlat(Flat in, Flat *out);
CUresult cuDeepIn(Deep in);
CUresult cuDeepOut(Deep *out);
CUresult cuUntyped(void *data);
CUresult cuArray(const int *values);
"""


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("cuDeepIn 1 wait", "holds a pointer"),
        ("cuDeepOut 1 wait", "holds a pointer"),
        ("cuUntyped 1 wait", "holds a pointer"),
        ("cuArray 1 wait", "no known length"),
        ("cuFlat 1 defer", "has outputs"),
        ("cuFlat 1 wait ends=in", "no such parameter"),
        ("cuDeepOut 1 wait inout=out", "holds a pointer"),
        ("cuArray 1 wait array=values:count", "no such parameter"),
        ("cuFlat 1 wait finds=out", "no such parameter"),
        ("cuAbsent 1 wait", "do not declare"),
        ("cuFlat 1 wait\ncuArray 1 wait", "line 2: call number 1 is taken"),
        ("cuFlat 1 wait\n[refused: no]\ncuFlat", "line 3: cuFlat is listed twice"),
        ("cuFlat 1 wait quickly", "'quickly' is not one of"),
        ("cuFlat sometimes", "expected 'client'"),
    ],
)
def test_a_bad_table_stops_the_build(tmp_path, source, complaint):
    (tmp_path / "api.h").write_text(HEADER)
    signatures = headers.signatures([tmp_path / "api.h"], [])
    assert model.wire_calls(table.parse("cuFlat 1 wait"), signatures)
    with pytest.raises(table.TableError, match=complaint):
        model.wire_calls(table.parse(source), signatures)
