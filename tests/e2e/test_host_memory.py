"""Mapped and managed memory cost what has changed, and a stray word costs nothing for long."""

import ctypes
import fcntl
import os
import struct

import pytest
from support.tree import run

MIB = 1 << 20
ILLEGAL_ADDRESS = 700
NO_SHORTCUT = {"RGPU_NO_SHORTCUT": "pages"}


def can_track_pages():
    userfaultfd, user_mode_only, uffdio_api, asynchronous = 323, 1, 0xC018AA3F, 1 << 15
    file = ctypes.CDLL(None).syscall(userfaultfd, user_mode_only)
    if file < 0:
        return False
    try:
        fcntl.ioctl(file, uffdio_api, struct.pack("QQQ", 0xAA, asynchronous, 0))
    except OSError:
        return False
    finally:
        os.close(file)
    return True


needs_tracking = pytest.mark.skipif(
    not can_track_pages(), reason="this kernel or seccomp profile cannot list written pages"
)


@pytest.fixture
def case(tree, server):
    def run_case(*words, flags=("--transport", "tcp"), env=None, through=server):
        result = run([*tree.through(through, *flags), tree.program("remote_cases"), *words], env)
        assert result.returncode == 0 and result.stdout.endswith("passed\n"), result
        return result

    return run_case


@pytest.mark.parametrize(
    "words",
    [
        "a_write_between_two_launches_arrives",
        "a_write_between_two_launches_arrives_untracked",
        "threads_send_and_free_host_memory",
        "a_free_among_frees_still_shows_new_work",
        "a_pointer_inside_a_struct_works_each_time",
        "a_graph_keeps_a_guess_awake 0",
        "a_graph_keeps_a_guess_awake 1",
        "a_flag_inside_a_small_struct_holds_an_upload",
    ],
)
def test_no_write_is_lost(case, words, transport):
    assert case(*words.split(), flags=transport).stderr == ""


@needs_tracking
@pytest.mark.plain_only
@pytest.mark.parametrize("kind", ["managed", "mapped", "registered"])
def test_the_client_compares_no_memory_that_launches_leave_alone(per_step, kind):
    """Registered memory shares its first and last page, which are always compared."""
    step = per_step(f"launches_beside_{kind}_memory", first=1, steps=200)
    assert step["round_trips"] == 0
    assert step["bytes_compared"] <= (2 * 4096 if kind == "registered" else 0)


@pytest.mark.plain_only
def test_the_worker_compares_at_a_wait_and_not_at_a_launch(tree, case):
    """A kernel that follows a comparison says that it took the pages back."""
    with tree.serve("--device", "cpu", env={"RGPU_CPU_QUIRKS": "migrations"}) as server:
        result = case("launches_beside_untracked_memory", "200", through=server)
    assert result.stderr.count("pages of managed memory") == 2


@pytest.mark.plain_only
@pytest.mark.parametrize("variable", ["PMIX_RANK", "PMI_RANK"])
def test_an_mpi_rank_compares_all_since_others_may_write_its_pages(per_step, variable):
    step = per_step("launches_beside_registered_memory", first=1, steps=4, env={variable: "0"})
    assert step["bytes_compared"] == 16 * MIB


def test_without_page_tracking_all_is_compared_and_the_profile_says_so(per_step, case):
    assert per_step("launches_beside_untracked_memory", first=1)["bytes_compared"] == 4 * MIB
    flags = ("--transport", "tcp", "--profile")
    result = case("launches_beside_untracked_memory", "200", flags=flags)
    assert "without page tracking" in result.stderr


def test_the_switch_turns_tracking_off(per_step):
    assert per_step("one_word_of_managed_memory", env=NO_SHORTCUT)["bytes_compared"] == 2 * MIB


@needs_tracking
def test_the_clients_share_follows_what_has_changed(per_step):
    assert per_step("one_word_of_managed_memory", first=2)["bytes_compared"] <= 2 * 4096


@pytest.mark.parametrize("kind", ["managed", "mapped"])
def test_an_allocation_and_its_free_compare_no_other(per_step, kind):
    """The one launch, the wait and the first free read each a few times, as a poll may."""
    step = per_step(f"many_{kind}_allocations", first=500, steps=1500)
    assert step["bytes_compared"] < 20 * 256


@pytest.mark.plain_only
def test_managed_memory_takes_the_client_twice_its_size(case):
    assert int(case("fills_managed_memory", "640").stdout.split()[0]) <= 2.1 * 640


@pytest.mark.plain_only
def test_steps_after_a_stray_word_neither_compare_nor_send_its_memory(per_step):
    step = per_step("steps_after_a_stray_word", first=1)
    assert (step["round_trips"], step["bytes_compared"]) == (1, 0)
    assert step["bytes_sent"] < 1000


def test_a_stray_word_in_a_large_struct_costs_a_step_no_round_trip(per_step):
    assert per_step("loads_batches", first=3, steps=100)["round_trips"] == 1
    assert per_step("loads_batches_beside_a_stray_word", first=3, steps=100)["round_trips"] == 1


def test_a_kernel_that_uses_a_dormant_mirror_faults(case):
    assert case("uses_a_kept_pointer", "0").stdout.split()[:2] == [str(ILLEGAL_ADDRESS), "0"]


@pytest.mark.parametrize(
    ("way", "env"), [("1", None), ("2", None), ("0", NO_SHORTCUT)], ids=["uncopied", "asked", "off"]
)
def test_only_a_guess_goes_dormant(case, way, env):
    assert case("uses_a_kept_pointer", way, env=env).stdout.split()[:2] == ["0", "1"]
