"""The runtime's generator rejects a table that is malformed, or does not fit the headers."""

import pytest
from generator.runtime import model, table
from generator.table import TableError

HEADER = """extern "C" {
struct Two { int a, b; }; struct Same { unsigned x[1]; float y; }; struct Wide { long a; };
int cudaUse(Two* two, long size);
int cuSame(Same* same, unsigned long size);
int cuWide(Wide* wide, long size);
int cuNarrow(Two* two, int size);
}"""


@pytest.fixture
def export(tmp_path):
    (tmp_path / "api.h").write_text(HEADER)
    declared = model.signatures(tmp_path / "api.h", [])
    return lambda source: model.exports(table.parse(source, 13), declared)


def test_arguments_are_converted_or_taken_as_written(export):
    [plain] = export("cudaUse@12 client\ncudaUse@13 calls cuSame")
    assert plain.arguments == ["std::bit_cast<Same *>(two)", "std::bit_cast<unsigned long>(size)"]
    [written] = export("cudaUse calls cuNarrow(two, clamp(size, 0, 9)) needs=driver")
    assert (written.arguments, written.entry.needs) == (["two", "clamp(size, 0, 9)"], "driver")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("cudaUse calls cuWide", "cudaUse: two is Two \\*, whose layout"),
        ("cudaUse calls cuNarrow", "cudaUse: size is long, whose layout"),
        ("cudaUse calls cuSame(two)", "takes 2 arguments, not 1"),
        ("cudaUse calls cuAbsent", "no header declares cuAbsent"),
        ("cudaUse client\n[refused: why]\ncudaUse@13", "line 3: cudaUse is listed twice"),
        ("cudaUse@11 client", "is not NAME"),
        ("cudaUse client needs=all", "expected 'calls"),
    ],
)
def test_a_bad_line_is_named(export, source, complaint):
    with pytest.raises(TableError, match=complaint):
        export(source)
