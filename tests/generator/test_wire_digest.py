"""The digest by which a client and a server know that they have the same wire."""

import pytest
from generator.wire_digest import digest

SOURCES = {
    "wire.hpp": 'struct Reply {\n  int lane;  // whose\n};\nconst char* k = "a // b";\n',
    "driver.txt": "# The calls.\ncuInit    1 wait\n",
    "model.py": "if a:\n    b()\n    c()\n",
}


@pytest.fixture
def digest_after(tmp_path_factory):
    def edit(old="", new=""):
        top = tmp_path_factory.mktemp("sources")
        assert any(old in source for source in SOURCES.values())
        for name, source in SOURCES.items():
            (top / name).write_text(source.replace(old, new))
        return digest(top, list(SOURCES))

    return edit


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("// whose", "/* the caller's\n thread */"),
        ("{\n  int", "{ int"),
        ("# The calls.", "# Other words.\n\n#"),
        ("cuInit    1", "cuInit 1"),
    ],
)
def test_comments_spacing_and_the_folder_do_not_count(digest_after, old, new):
    assert digest_after(old, new) == digest_after()


@pytest.mark.parametrize(
    ("old", "new"),
    [("int lane", "long lane"), ("// b", "// c"), ("1 wait", "2 wait"), ("    c()", "c()")],
)
def test_any_other_change_does(digest_after, old, new):
    assert digest_after(old, new) != digest_after()
