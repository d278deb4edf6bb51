"""The link's contract, and programs' results, on Soft-RoCE and on the PVRDMA driver."""

import json
import re
import sys

import pytest
from support.guest import words
from support.pool import sum_of_work
from support.tensorrt import EXAMPLE
from support.tree import TOP, run


@pytest.mark.sanitized_too
def test_the_contract(tree, fabric):
    guest, env = fabric
    pattern = "*/verbs_two_sided" if env["RGPU_RDMA_MODE"] == "send" else "*/verbs_one_sided"
    job = guest.run(words(tree.program("link_tests"), f"--gtest_filter={pattern}"))
    on_shm = run([tree.program("link_tests"), "--gtest_list_tests", "--gtest_filter=*/shm"]).stdout
    assert f"[  PASSED  ] {on_shm.count('/shm')} tests." in job.stdout


def test_c_programs(tree, fabric, start_server, through):
    """The cases that move memory, or that need the two channels to work at once."""
    guest, env = fabric
    program = tree.program("portable_cases")
    pattern = "upload|download|cop|holds_no|mapped_and_managed|polled|freeing_host|unregistered"
    pattern += "|a_free_waits"
    cases = [c for c in tree.portable_cases() if re.search(pattern, c)]
    job = guest.run(start_server() + "".join(through(program, case) for case in cases), env)
    native = {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)}
    assert job.stdout == "".join(run([program, case], native).stdout for case in cases)
    assert (job.stdout.count("passed\n"), job.stderr) == (len(cases), "")


def test_forks_frees_and_new_mappings_meet_no_stale_registration(fabric, start_server, case):
    guest, env = fabric
    cases = (
        "forks_during_copies",
        "replaces_pinned_memory",
        "remaps_registered_memory",
        "replaces_and_locks_registered_memory",
        "forked_children_keep_the_bytes_of_their_fork",
        "destroys_a_context_with_regions",
    )
    job = guest.run(start_server() + "".join(map(case, cases)), env)
    assert (job.stdout, job.stderr) == ("passed\n" * len(cases), "")


def test_a_child_has_pinned_memory_that_the_kernel_does_not_copy(
    soft_roce, start_server, case, spied
):
    script = start_server() + case("forked_children_keep_the_bytes_of_their_fork")
    job = soft_roce.run(script, spied | {"SPY": "old-fork"})
    assert (job.stdout, job.stderr) == ("passed\n", "")


@pytest.mark.parametrize("device", ["soft-roce", "pvrdma"])
def test_the_example(plain, guests, start_server, through, device):
    example = (sys.executable, TOP / "docs/examples/infer.py", "--steps", "2")
    job = guests(device).run(start_server() + through(*example, client=plain))
    native = run(example, {"LD_LIBRARY_PATH": str(plain.cpu_device.parent)}, check=True)
    untimed = re.compile(r"time per step:.*")
    assert untimed.sub("", job.stdout) == untimed.sub("", native.stdout)
    assert json.loads(job.file("stats"))["transport"] == "rdma"
    assert ("two-sided" if device == "pvrdma" else "one-sided") in job.file("log")


@pytest.mark.parametrize("device", ["soft-roce", "pvrdma"])
def test_a_tenants_share(tree, guests, start_server, through, device):
    script = f"""
        RGPU_TOKEN=$({words(tree.rgpud)} token create --state /dev/shm/state-$$ --tenant a)
        export RGPU_TOKEN
    """
    steps = (tree.program("tenant"), "take plain 65", "take plain 64", "work 3 0")
    script += start_server().replace("--listen", "--state /dev/shm/state-$$ --listen")
    job = guests(device).run(script + through(*steps, flags=("--transport", "rdma", "-m", "64")))
    assert (job.stdout, job.stderr) == (f"2\n0\n0 {sum_of_work(3)}\n", "")


def test_the_tensorrt_example(
    plain, soft_roce, start_server, through, bindings, double, on_the_double
):
    example = (sys.executable, EXAMPLE, "--steps", "2")
    script = start_server("--library-path", double) + through(*example, client=plain)
    job = soft_roce.run(script, bindings.env)
    *results, _time = job.stdout.splitlines()
    assert results == run(example, on_the_double, check=True).stdout.splitlines()[:-1]
    assert results[-1] == "all 2 batches of 8 match NumPy"
    assert json.loads(job.file("stats"))["transport"] == "rdma"


@pytest.mark.sanitized_too
def test_net_perf(tree, fabric, start_server):
    guest, env = fabric
    command = f"{words(tree.rgpu)} net-perf --server $SERVER --transport rdma --verify --json"
    report = json.loads(guest.run(start_server() + command, env).stdout)
    assert report["transport"] == "rdma"
    assert report["verify"].pop("blocks") >= 12 and set(report["verify"].values()) == {0}


def test_regions_are_split_at_the_devices_limit(soft_roce, start_server, case, spied):
    job = soft_roce.run(start_server() + case("copies_mib", 12), spied | {"SPY": "small-regions"})
    registered = [e.details[1] for e in job.events("remote_cases") if "remote" in e.details]
    assert registered == [4096, 5 << 20, 5 << 20, 2 << 20]  # the first is the link's own test
    assert json.loads(job.file("stats"))["bytes_copied_by_cpu"] == 4 * 12 << 20  # the pageable half


def test_only_pinned_memory_is_open_to_the_peer_and_only_until_it_is_freed(
    fabric, start_server, case, spied
):
    guest, env = fabric
    job = guest.run(start_server() + case("replaces_pinned_memory"), env | spied)
    assert not any("remote" in event.details for event in job.events("rgpu-worker"))
    still_open, opened = set(), 0
    for event in job.events("remote_cases"):
        if "remote" in event.details:
            still_open.add(event.details[-1])
            opened += 1
        elif event.name == "deregister":
            still_open.discard(event.details[0])
    assert (opened, still_open) == (5 if env["RGPU_RDMA_MODE"] == "auto" else 0, set())
