"""Waiting for GPUs, and requests that would wait for ever."""

import select
import signal
import time

import pytest
from support.tree import eventually

pytestmark = pytest.mark.one_thread


def queued(program, place):
    line = program.process.stderr.readline()
    assert f"place {place} of" in line, line
    return program


def next_served(programs):
    for program in programs:
        program.tell("devices")
    [ready] = select.select([program.process.stdout for program in programs], [], [], 20)[0]
    return next(program for program in programs if program.process.stdout is ready)


def holding(tenant, server, *flags, **options):
    program = tenant(server, *flags, **options)
    assert program.ask("devices")[0] == 0
    return program


def test_a_request_waits_and_shows_its_place(server, tenant):
    holder = holding(tenant, server, "-n", "1")
    first = queued(tenant(server, "-n", "1"), 1)
    second = queued(tenant(server, "-n", "1"), 2)
    holder.end()
    assert first.take("plain", 4096)
    queued(second, 1)
    first.end()
    assert second.take("plain", 4096)


def test_a_time_out_runs_nothing_and_leaves_the_queue(server, tenant, rgpu):
    holding(tenant, server, "-p", "0.5")
    start = time.monotonic()
    result = rgpu(
        "run", "--server", server.address, "-n", "1", "--timeout", "1", "--", "echo", "ran"
    )
    assert 1 <= time.monotonic() - start < 4
    assert (result.returncode, result.stdout) == (125, "")
    assert "timed out" in result.stderr
    holding(tenant, server, "-p", "0.5", "--timeout", "0")


def test_small_requests_do_not_starve_a_large_one_but_use_other_devices(serve, tenant):
    server = serve("--device", "cpu:2")
    holders = [
        holding(tenant, server, "-p", part, "--filter", f"device.id={gpu}")
        for gpu, part in enumerate(["0.25", "0.5"])
    ]
    large = queued(tenant(server, "-n", "1"), 1)
    assert holding(tenant, server, "-p", "0.5").ask("devices")[4] == 1
    small = queued(tenant(server, "-p", "0.25"), 2)
    holders[0].end()
    assert next_served([large, small]) is large


def test_tenants_take_turns(station, tenant):
    server = station()
    greedy, modest = server.token("greedy"), server.token("modest")
    holder = holding(tenant, server, "-n", "1", token=greedy)
    waiting = [queued(tenant(server, "-n", "1", token=greedy), place) for place in (1, 2, 3)]
    waiting += [queued(tenant(server, "-n", "1", token=modest), place) for place in (1, 3)]
    left, order = list(waiting), []
    while left:
        holder.end()
        holder = next_served(left)
        left.remove(holder)
        order.append(waiting.index(holder))
    assert order == [3, 0, 4, 1, 2]


def test_a_tenant_at_its_quota_waits_and_holds_nobody_up(station, tenant):
    server = station()
    limited, other = server.token("limited", "--quota", "1024"), server.token("other")
    holder = holding(tenant, server, "-m", "768", token=limited)
    waiting = tenant(server, "-m", "512", token=limited)
    assert "quota is in use" in waiting.process.stderr.readline()
    holding(tenant, server, "-m", "2048", token=other)
    loose = tenant(server, token=limited)
    assert not loose.take("plain", 257) and not loose.take("managed", 257)
    assert loose.take("plain", 256)
    holder.end()
    assert waiting.take("plain", 512)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-n", "3"], "only 2 GPUs"),
        (["-m", "4097"], "no GPU with that much memory"),
        (["-n", "2", "--filter", "device.id>0"], "only 1 GPU within the filters"),
        (["--filter", "server.cuda-version>=99"], "does not pass the filter"),
        (["-n", "2", "-m", "3000"], "the token's quota of 5000 MiB"),
    ],
)
def test_what_no_server_could_meet_is_refused_at_once(station, rgpu, flags, cause):
    server = station("--device", "cpu:2")
    token = server.token("a", "--quota", "5000")
    result = rgpu("run", "--server", server.address, *flags, "--", "true", token=token)
    assert result.returncode == 125
    assert cause in result.stderr and "2 x rgpu CPU device of 4096 MiB" in result.stderr


def test_the_first_server_with_room_serves_and_the_others_forget(serve, tenant, devices):
    servers = [serve("--device", "cpu") for _ in range(3)]
    holders = [holding(tenant, server, "-n", "1") for server in servers]
    waiting = queued(tenant(None, "-l", ",".join(s.address for s in servers), "-n", "1"), 1)
    holders[1].end()
    assert waiting.take("plain", 7)
    holders[0].end()
    holders[2].end()
    assert eventually(lambda: [devices(s)[0]["reserved_mib"] for s in servers] == [0, 4096, 0], 5)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_client_that_is_killed_frees_its_lease_or_its_place(server, tenant, how):
    holder = holding(tenant, server, "-n", "1")
    first, second = (queued(tenant(server, "-n", "1"), place) for place in (1, 2))
    start = time.monotonic()
    for program in (first, holder):
        program.process.send_signal(how)
    assert second.take("plain", 4096)
    assert time.monotonic() - start < 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-n", "0"], "-n takes a whole number"),
        (["-n", "1.5"], "-n takes a whole number"),
        (["-p", "1.5"], "at most 1"),
        (["-p", "nan"], "-p takes a fraction"),
        (["-m", "1G"], "-m takes a whole number"),
        (["-p", "0.5", "-m", "5"], "excludes"),
        (["--timeout", "soon"], "--timeout takes a time"),
        (["--filter", "device.colour=red"], "device.phy-memory"),
        (["--filter", "device.id"], "is not a comparison"),
        (["--filter", "device.phy-memory>lots"], "needs a number"),
    ],
)
def test_a_bad_request_is_explained(server, rgpu, flags, cause):
    result = rgpu("run", "--server", server.address, *flags, "--", "true")
    assert result.returncode == 125 and cause in result.stderr
    assert "granted" not in server.log()
