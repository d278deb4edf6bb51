"""The call table against the vendor's headers, and the generator's refusals."""

from pathlib import Path

import pytest
from generator import areas, headers, model, table
from support.tree import TOP, run

COMPILER = Path(run(["cc", "-print-file-name=include"]).stdout.strip())


@pytest.fixture(scope="module")
def entries():
    return areas.entries()


@pytest.fixture(scope="module")
def signatures():
    cuda = Path(run([TOP / "deploy/find-cuda"], check=True).stdout.strip(), "include")
    return areas.signatures(cuda, COMPILER)


def test_the_table_classifies_every_function_of_the_header(entries, signatures):
    assert len(signatures) > 500
    assert model.unclassified(entries, signatures) == []
    assert model.unclassified(entries, {**signatures, "cuNovelty": []}) == ["cuNovelty"]


@pytest.mark.parametrize("area", [area.name for area in areas.areas()])
def test_released_calls_keep_their_numbers_and_layouts(entries, signatures, area):
    """Clients are baked into images. Add a line to wire_calls/AREA.txt for each new call."""
    calls = [
        " ".join(
            [
                str(call.entry.number),
                call.entry.name,
                *(f"{a.kind}:{a.type.replace(' ', '_')}" for a in call.arguments),
            ]
        )
        for call in model.wire_calls(entries, signatures)
        if call.entry.area == area
    ]
    assert calls == (Path(__file__).parent / f"wire_calls/{area}.txt").read_text().splitlines()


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
