"""What a program sees of its share, and that it cannot take more."""

import json
import re
import sys
from pathlib import Path

import pytest
from support.pool import UNAVAILABLE, WAYS
from support.tree import eventually, run


def context_switches(pid):
    return int(re.search(r"\nvoluntary\D+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize(
    ("flags", "count", "mib"),
    [
        ([], 3, 4096),
        (["-n", "2"], 2, 4096),
        (["-p", "0.25"], 1, 1024),
        (["-n", "3", "-m", "300"], 3, 300),
        (["--num_gpus", "1", "--partial", "0.1"], 1, 409),
    ],
)
def test_a_program_sees_its_devices_and_its_share(serve, tenant, flags, count, mib):
    program = tenant(serve("--device", "cpu:3"), *flags)
    assert program.ask("devices") == [0, count, mib, mib, 0]
    assert not program.take("plain", mib + 1)
    assert program.take("plain", mib // 2 * 2)
    assert program.ask("devices")[3] == mib % 2


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_allocate_is_counted_and_given_back(server, tenant, way):
    program = tenant(server, "-m", "256")
    assert not program.take(way, 288)
    for _ in range(2):
        assert [program.take(way, 64) for _ in range(5)] == [True] * 4 + [False]
        assert not program.take("plain", 32)
        assert program.ask("free") == [0]
    assert program.take("plain", 256)


def test_two_processes_share_a_quarter_and_the_neighbour_is_unharmed(server, tenant, rgpu, devices):
    neighbour = tenant(server, "-p", "0.75")
    assert neighbour.take("plain", 2048)
    assert rgpu("request", "--server", server.address, "-p", "0.25").returncode == 0
    wanted = {"RGPU_CPU_DEVICES": "4", "CUDA_VISIBLE_DEVICES": "0,1", "RGPU_CPU_USAGE": "/dev/null"}
    pair = [tenant(server, verb="client", env=wanted) for _ in range(2)]

    taken = [program.take(way, 64) for way in WAYS for program in pair]
    assert taken == [True] * 16 + [False] * 6
    assert not any(program.take(way, 16) for way in WAYS for program in pair)
    assert 2048 + 1000 < devices(server)[0]["used_mib"] <= 2048 + 1024
    assert neighbour.take("plain", 1024) and neighbour.works()

    assert pair[0].ask("free") == [0]
    assert pair[1].take("plain", 256) and pair[1].works()


def test_an_exported_allocation_counts_while_its_descriptor_keeps_it(server, tenant):
    program = tenant(server, "-m", "128")
    assert [program.take("exported", 64) for _ in range(3)] == [True, True, False]


def test_memory_of_another_process_counts_once_its_owner_has_gone(server, tenant):
    owner, borrower = tenant(server, "-m", "64"), tenant(server, "-m", "100")
    assert owner.take("plain", 64) and owner.works(9)
    assert borrower.ask(f"open memory {owner.ask('give memory')[1]}") == [0, 9]
    assert not eventually(lambda: borrower.ask("devices")[3] != 100, 0.5)
    owner.end()
    assert eventually(lambda: borrower.ask("devices")[3] == 36, 2)
    assert not borrower.take("plain", 37)


def test_a_reset_gives_a_contexts_memory_back(server, tenant):
    program = tenant(server, "-m", "256")
    assert all(program.take(way, 64) for way in ("plain", "array", "managed", "pitched"))
    assert program.ask("reset") == [0]
    assert program.take("plain", 256)


def test_the_next_process_gets_what_the_last_one_held(tree, server, rgpu):
    script = 'for turn in 1 2 3 4 5 6; do "$0" "take plain 1024" "work 1 0"; done'
    words = ["--server", server.address, "-p", "0.25", "--", "sh", "-c", script]
    result = rgpu("run", *words, tree.program("tenant"))
    assert result.stdout.splitlines()[::2] == ["0"] * 6, result.stderr


def test_a_program_cannot_name_a_device_outside_its_lease(serve, tenant):
    server = serve("--device", "cpu:2")
    first = tenant(server, "-n", "1")
    assert first.ask("devices")[4] == 0
    for wanted in ("1", "GPU-72677075-2d63-7075-2d64-657669636500"):
        second = tenant(server, "-n", "1", env={"CUDA_VISIBLE_DEVICES": wanted})
        assert second.ask("devices") == [100]
        second.end()
    assert tenant(server, "-n", "1").ask("devices") == [0, 1, 4096, 4096, 1]


@pytest.mark.parametrize("way", ["plain", "managed", "async"])
def test_without_a_reservation_only_unreserved_memory_is_taken(server, tenant, way):
    holder = tenant(server, "-p", "0.75")
    assert holder.ask("devices")[0] == 0
    loose = tenant(server)
    assert loose.ask("devices")[2:4] == [4096, 1024]
    assert loose.take(way, 1024) and not loose.take(way, 2)
    assert holder.take("plain", 3072)


def test_unreserved_use_is_in_the_way_of_a_reservation_until_it_is_freed(server, tenant):
    loose, other = tenant(server), tenant(server)
    assert loose.take("plain", 3000) and not other.take("plain", 2000)
    waiting = tenant(server, "-p", "0.5")
    assert "place 1 of 1" in waiting.process.stderr.readline()
    assert loose.ask("free") == [0]
    assert waiting.take("plain", 2048)


def test_a_lease_over_its_share_ends_only_for_anothers_and_is_warned(serve, tenant, devices):
    server = serve("--device", "cpu:2")
    alone, crowding = (tenant(server, "-m", "256", "--filter", f"device.id={n}") for n in (0, 1))
    within = tenant(server, "-m", "3840", "--filter", "device.id=1")
    assert within.take("plain", 1)
    assert alone.ask("module 300 0") == crowding.ask("module 300 0") == [0]
    assert "goes on while no other needs the memory" in alone.process.stderr.readline()
    assert "ends in 10 s unless it frees memory" in crowding.process.stderr.readline()
    assert devices(server)[0]["used_mib"] > 300 and not alone.take("plain", 1)
    assert eventually(lambda: crowding.ask("devices") == [UNAVAILABLE], 15)
    assert "its share is 256 MiB; others have reserved the rest" in crowding.end()
    assert alone.ask("devices")[0] == 0 and within.works()


@pytest.fixture
def with_overheads(station):
    """A context takes 520 MiB there, a module 2, and a large block whole pages of 2 MiB."""
    return station(env={"RGPU_CPU_QUIRKS": "overheads"})


def test_a_full_share_has_room_for_what_the_driver_takes_later(with_overheads, tenant, devices):
    program = tenant(with_overheads, "-m", "2048")
    taken = sum(mib for mib in (1024, 512, 256, 128, 64, *[3] * 30) if program.take("plain", mib))
    assert taken > 1200 and not program.take("plain", 3)
    assert program.ask("module 100 0") == [0] and program.works()
    assert eventually(lambda: 1850 < devices(with_overheads)[0]["used_mib"] <= 2048, 5)
    assert program.end() == ""


def test_managed_memory_does_not_hide_a_context(with_overheads, tenant):
    program = tenant(with_overheads, "-m", "2048")
    assert program.take("managed", 1024)
    assert not eventually(lambda: program.ask("devices")[3] > 2048 - 1024 - 520, 2.5)


def test_a_private_server_counts_as_any_other(tenant):
    program = tenant(None, "--local", "--device", "cpu", "-m", "512")
    assert program.ask("module 100 0") == [0]
    assert eventually(lambda: program.ask("devices")[3] <= 412, 5)
    assert program.take("plain", program.ask("devices")[3] - 2) and not program.take("plain", 8)


def test_a_run_of_small_allocations_asks_rgpud_once(server, tenant):
    program = tenant(server)
    assert program.take("plain", 1)
    before = context_switches(server.process.pid)
    assert all(program.take("plain", 1) for _ in range(50))
    assert context_switches(server.process.pid) - before < 20


def test_nvml_shows_the_share(plain, serve, rgpu, tenant):
    server = serve("--device", "cpu:2")
    rgpu("request", "--server", server.address, "-m", "500", "--filter", "device.id=1")
    assert tenant(server, verb="client").take("plain", 100)
    script = """
import json, pynvml
pynvml.nvmlInit()
device = pynvml.nvmlDeviceGetHandleByIndex(0)
forms = [pynvml.nvmlDeviceGetMemoryInfo(device, form) for form in (None, pynvml.nvmlMemory_v2)]
print(json.dumps([pynvml.nvmlDeviceGetCount(), *([m.total >> 20, m.used >> 20] for m in forms)]))
"""
    result = run([plain.rgpu, "client", "--", sys.executable, "-c", script])
    assert json.loads(result.stdout) == [1, [500, 100], [500, 100]], result.stderr


def test_pinned_memory_is_bounded(serve, tenant, transport):
    server = serve("--device", "cpu", "--max-pinned", "100")
    first, second = tenant(server, *transport), tenant(server, *transport)
    assert first.take("mapped", 64) and first.works()
    assert not second.take("mapped", 64)
    assert first.ask("free") == [0]
    assert second.take("mapped", 64) and second.works()


def test_workers_are_bounded_for_each_tenant(station, tenant):
    server = station("--max-workers", "2")
    ours, theirs = server.token("ours"), server.token("theirs")
    programs = [tenant(server, token=token) for token in (ours, ours, theirs, ours)]
    assert [program.ask("devices")[0] for program in programs] == [0, 0, 0, UNAVAILABLE]
    assert "tenant ours has its limit of 2 workers" in programs[3].end()
    programs[0].end()
    assert tenant(server, token=ours).ask("devices")[0] == 0
