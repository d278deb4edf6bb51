"""Servers in network namespaces of their own: a crowd of clients, and a host that vanishes."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support.pool import OUT_OF_MEMORY, create_token, resident_mb, sum_of_work
from support.tree import eventually, run

pytestmark = pytest.mark.one_thread

CLIENTS, AT_ONCE, TENANTS, POOL_MIB = 200, 56, 4, 3 * 4096
LONGEST_REQUEST_SECONDS = 60


class Network:
    """A namespace for clients, joined to one for each server. It has no way out."""

    def __init__(self, isolated, launch):
        self._new = lambda: launch([*isolated, "sh", "-c", "echo ready; exec cat"]).pid
        self.clients = self.enter(self._new())
        self._count = 0

    @staticmethod
    def enter(pid):
        return ["nsenter", "--target", str(pid), "--net"]

    def add_host(self):
        """The words that run a command there, its address, and the name of the link to it."""
        self._count += 1
        pid, link, net = self._new(), f"to{self._count}", f"10.7.{self._count}"
        peer = ["peer", "name", link, "netns", str(pid)]
        run([*self.clients, "ip", "link", "add", link, "type", "veth", *peer], check=True)
        for end, number in ((self.clients, 1), (self.enter(pid), 2)):
            run([*end, "ip", "address", "add", f"{net}.{number}/24", "dev", link], check=True)
            run([*end, "ip", "link", "set", link, "up"], check=True)
        return self.enter(pid), f"{net}.2:56001", link


@pytest.fixture
def network(isolated, launch):
    return Network(isolated, launch)


@dataclass
class Job:
    number: int
    mib: int
    killed_after: float | None
    seconds: float = 0
    result: tuple = ()


def test_two_hundred_clients_of_four_tenants_on_three_servers(
    tree, plain, station, tenant, network, tmp_path
):
    tokens = [create_token(tree, tmp_path / "pool", f"tenant-{n}") for n in range(TENANTS)]
    servers = []
    for number in range(3):
        prefix, address, _ = network.add_host()
        (state := tmp_path / f"server-{number}").mkdir()
        shutil.copy(tmp_path / "pool/identity", state)
        servers.append(station(state=state, listen=address, prefix=prefix))
    env = {"RGPU_SERVERS": ",".join(server.address for server in servers)}

    flags = ["-m", "64", "--transport", "tcp"]
    lasting = tenant(servers[1], *flags, token=tokens[0], prefix=network.clients)
    assert lasting.take("plain", 64)

    draw = random.Random(7)
    jobs = [
        Job(n, draw.choice([256, 512, 512, 1024]), draw.uniform(0, 2) if n % 8 == 3 else None)
        for n in range(CLIENTS)
    ]
    live, demands, sums, done = {}, [], [], threading.Event()

    def work(job):
        steps = [f"take plain {job.mib}", "take plain 1", f"work {job.number} 700"]
        words = [plain.rgpu, "run", "-m", str(job.mib), "--", plain.program("tenant"), *steps]
        start = time.monotonic()
        with subprocess.Popen(
            [*network.clients, *words],
            env=os.environ | env | {"RGPU_TOKEN": tokens[job.number % TENANTS]},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            live[job.number] = job.mib
            demands.append(list(live.copy().values()))
            try:
                job.result = process.communicate(timeout=job.killed_after or 120)
            except subprocess.TimeoutExpired:
                process.kill()
        del live[job.number]
        job.seconds = time.monotonic() - start

    def look():
        words = [*network.clients, plain.rgpu, "list", "--json"]
        listed = json.loads(run(words, env | {"RGPU_TOKEN": tokens[0]}).stdout)["servers"]
        return [(d["used_mib"], d["reserved_mib"]) for each in listed for d in each["devices"]]

    def watch():
        while not done.wait(0.1):
            sums.extend(look())

    with ThreadPoolExecutor(AT_ONCE + 1) as threads:
        watching = threads.submit(watch)
        working = [threads.submit(work, job) for job in jobs]
        try:
            assert eventually(lambda: sum(job.seconds != 0 for job in jobs) > CLIENTS // 3, 90)
            servers[1].stop(signal.SIGKILL)
            servers[1].start()
            for each in working:
                each.result()
        finally:
            done.set()
        watching.result()

    for job in jobs:
        if job.result or not job.killed_after:
            expected = f"0\n{OUT_OF_MEMORY}\n0 {sum_of_work(job.number)}\n"
            assert job.result[:1] == (expected,), job
    assert sum(not job.result for job in jobs) >= 5
    assert any(len(mibs) >= 50 and sum(mibs) >= 2 * POOL_MIB for mibs in demands)
    assert max(job.seconds for job in jobs) < LONGEST_REQUEST_SECONDS
    assert all(used <= reserved <= 4096 for used, reserved in sums)
    assert lasting.works() and not lasting.take("plain", 1) and lasting.end() == ""

    # The audit log has every grant, and not only those that a look happened to see.
    for server in servers:
        held = {}
        for event in server.audit():
            if event["event"] == "lease_granted":
                held[event["lease"]] = int(event["gpus"].split()[0])
            elif event["event"] == "lease_ended":
                held.pop(event["lease"], None)
            assert sum(held.values()) <= 4096

    assert eventually(lambda: look() == [(0, 0)] * 3, 6)
    megabytes = [resident_mb(server.server.process.pid) for server in servers]
    for server in servers:
        assert (
            server.leases()
            == server.server.workers()
            == list((server.state / "leases").iterdir())
            == []
        )
    assert tree != plain or max(megabytes) < 50
    print(
        f"longest request: {max(job.seconds for job in jobs):.1f} s; rgpud: {max(megabytes):.1f} MB"
    )


@pytest.mark.plain_only
@pytest.mark.parametrize("grace", [pytest.param("0", marks=pytest.mark.plain_only), "3"])
def test_the_lease_of_a_host_that_vanishes_is_freed(station, tenant, network, grace):
    prefix, address, link = network.add_host()
    server = station("--insecure-listen", "--grace", grace, listen=address, prefix=prefix)
    token = server.token("a")
    working, _ = (
        tenant(server, "-p", "0.5", token=token, prefix=network.clients) for _ in range(2)
    )
    assert working.take("plain", 1) and eventually(lambda: len(server.leases()) == 2, 5)
    run([*network.clients, "ip", "address", "flush", "dev", link], check=True)
    assert eventually(
        lambda: server.leases() == server.server.workers() == [], 15 if grace == "0" else 6
    )
