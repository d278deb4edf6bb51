"""Programs give their results on drivers that are as awkward as real ones can be."""

import re

import pytest
from support.tree import run

NOT_SUPPORTED = 801


def passes(tree, server, case, *flags, program="portable_cases"):
    result = run([*tree.through(server, *flags), tree.program(program), case], timeout=60)
    assert result.returncode == 0 and result.stdout.endswith("passed\n"), result
    return result


@pytest.fixture
def quirky(tree, tmp_path):
    """With a state folder, a server tests its devices."""
    flags = ["--device", "cpu", "--state", tmp_path / "state"]
    return lambda quirks: tree.serve(*flags, env={"RGPU_CPU_QUIRKS": quirks})


@pytest.fixture
def spying(tree, tmp_path):
    flags = ["--driver", tree.program("libspy_driver.so"), "--state", tmp_path / "state"]
    return lambda words: tree.serve(*flags, env={"SPY": words})


@pytest.mark.plain_only
def test_there_is_room_for_expandable_segments(tree, server):
    passes(tree, server, "makes_dozens_of_large_reservations", program="remote_cases")


def test_no_copy_waits_for_a_registration(tree, quirky, transport):
    cases = [case for case in tree.portable_cases() if "holds_no_other" in case]
    assert cases
    with quirky("registration-waits") as server:
        for case in cases:
            passes(tree, server, case, *transport)


def test_flags_that_come_early_select_the_safe_path(tree, spying):
    with spying("early-flags") as server:
        assert "each copy is waited for" in server.log()
        passes(tree, server, "an_upload_follows_the_download_of_its_source", "--transport", "tcp")


def test_managed_memory_is_refused_without_concurrent_access(tree, quirky):
    with quirky("no-concurrent-access") as server:
        assert "may not touch managed memory" in server.log()
        result = run(
            [*tree.through(server), tree.program("tenant"), "take managed 1", "take plain 1"]
        )
    assert result.stdout.split() == [str(NOT_SUPPORTED), "0"]
    assert "managed memory is not served on this GPU" in result.stderr


def test_a_wait_moves_each_page_of_managed_memory_once_at_most(tree, quirky):
    """The case has 256 pages."""
    with quirky("migrations") as server:
        words = [tree.program("remote_cases"), "one_word_of_managed_memory", "5"]
        result = run([*tree.through(server), *words])
    assert result.stdout == "passed\n"
    moved = [int(pages) for pages in re.findall(r"took (\d+) pages", result.stderr)]
    assert len(moved) == 5 and max(moved) <= 256


def test_an_unknown_quirk_is_refused(tree):
    words = [tree.rgpud, "--listen", "127.0.0.1:0", "--device", "cpu"]
    result = run(words, {"RGPU_CPU_QUIRKS": "mig,mgi"})
    assert result.returncode != 0 and "has 'mgi'; choose among overheads" in result.stderr
