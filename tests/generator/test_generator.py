"""The call table against the vendor's headers, and the generator's refusals."""

import re
from pathlib import Path

import pytest
from generator import headers, model, table
from support.tree import TOP, run

TABLES = TOP / "proto/tables"
COMPILER = Path(run(["cc", "-print-file-name=include"]).stdout.strip())


@pytest.fixture(scope="module")
def entries():
    return table.parse((TABLES / "driver.txt").read_text())


@pytest.fixture(scope="module")
def signatures():
    cuda = Path(run([TOP / "deploy/find-cuda"], check=True).stdout.strip(), "include")
    return headers.signatures(TABLES / "driver_internal.h", [TOP, cuda, COMPILER])


def test_the_table_classifies_every_function_of_the_header(entries, signatures):
    assert len(signatures) > 500
    assert model.unclassified(entries, signatures) == []
    assert model.unclassified(entries, {**signatures, "cuNovelty": []}) == ["cuNovelty"]


def test_released_calls_keep_their_numbers_and_layouts(entries, signatures):
    """Clients are baked into images. Add a line to wire_calls.txt for each new call."""
    calls = [
        " ".join(
            [
                str(call.entry.number),
                call.entry.name,
                *(f"{a.kind}:{a.type.replace(' ', '_')}" for a in call.arguments),
            ]
        )
        for call in model.wire_calls(entries, signatures)
    ]
    assert calls == Path(__file__).with_name("wire_calls.txt").read_text().splitlines()


def test_the_manual_counts_what_is_served(entries):
    exported = [entry for entry in entries.values() if entry.exported]
    served = sum(len(entry.symbols) for entry in exported if entry.how != "refused")
    total = sum(len(entry.symbols) for entry in exported)
    assert f"{served} of the {total} names" in re.sub(
        r"\s+", " ", (TOP / "docs/coverage.md").read_text()
    )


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
        ("cuAbsent 1 wait", "do not declare"),
        ("cuFlat 1 wait\ncuArray 1 wait", "line 2: call number 1 is taken"),
        ("cuFlat 1 wait\n[refused: no]\ncuFlat", "line 3: cuFlat is listed twice"),
        ("cuFlat 1 wait quickly", "'quickly' is not one of"),
        ("cuFlat sometimes", "expected 'client'"),
    ],
)
def test_a_bad_table_stops_the_build(tmp_path, source, complaint):
    (tmp_path / "api.h").write_text(HEADER)
    signatures = headers.signatures(tmp_path / "api.h", [])
    assert model.wire_calls(table.parse("cuFlat 1 wait"), signatures)
    with pytest.raises(table.TableError, match=complaint):
        model.wire_calls(table.parse(source), signatures)
