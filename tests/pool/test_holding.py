"""`rgpu request`, `client` and `release`, and the idle limits."""

import re
import time

import pytest
from support.pool import UNAVAILABLE
from support.tree import eventually, run

pytestmark = pytest.mark.one_thread


def test_gpus_are_kept_between_commands(tree, server, rgpu, devices):
    requested = rgpu("request_gpus", "--server", server.address, "-p", "0.5")
    assert re.fullmatch(r"[0-9a-f]{12}\n", requested.stdout)
    for named in ([], ["--lease", requested.stdout.strip()]):
        result = rgpu("client", *named, "--", tree.program("tenant"), "take plain 2048", "devices")
        assert result.stdout == "0\n0 1 2048 0 0\n"
    assert rgpu("client", "--", "sh", "-c", "exit 7").returncode == 7
    assert devices(server)[0]["reserved_mib"] == 2048

    assert rgpu("release_gpus").returncode == 0
    assert eventually(lambda: devices(server)[0]["reserved_mib"] == 0, 2)
    late = rgpu("client", "--server", server.address, "--", "true")
    assert late.returncode == 125 and "you hold no lease" in late.stderr


def test_with_two_leases_one_must_be_named(serve, rgpu, tenant):
    servers = [serve("--device", "cpu") for _ in range(2)]
    pool = {"RGPU_SERVERS": ",".join(server.address for server in servers)}
    first, second = (
        rgpu("request", "-m", mib, env=pool).stdout.strip() for mib in ("3000", "4000")
    )
    for words in (["release"], ["client", "--", "true"]):
        result = rgpu(*words, env=pool)
        assert result.returncode == 125
        assert all(word in result.stderr for word in (first, second, "--lease"))
    assert rgpu("release", "--lease", first).returncode == 0
    assert tenant(None, verb="client").ask("devices")[2] == 4000
    assert rgpu("release", "--lease", first, env=pool).returncode == 125


def test_a_lease_is_found_from_another_home(station, rgpu, tenant, tmp_path):
    server = station()
    token = server.token("a")
    rgpu("request", "--server", server.address, "-m", "77", token=token)
    program = tenant(server, verb="client", token=token, env={"HOME": str(tmp_path / "other")})
    assert program.ask("devices")[2] == 77


def test_a_release_ends_what_uses_the_lease(server, rgpu, tenant):
    rgpu("request", "--server", server.address)
    program = tenant(None, verb="client")
    assert program.take("plain", 1)
    assert rgpu("release").returncode == 0
    assert eventually(lambda: program.ask("devices") == [UNAVAILABLE], 5)
    assert "the lease has ended: it was released" in program.end()


def test_a_release_spares_the_programs_of_a_colleague(station, rgpu, tenant, root, tmp_path):
    server = station()
    token, where = server.token("a"), ["--server", server.address]
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname elsewhere && exec "$@"', "-"]
    env = {"HOME": str(tmp_path / "other"), "RGPU_TOKEN": token}
    lease = run([*elsewhere, server.tree.rgpu, "request", *where], env, check=True).stdout.strip()
    program = tenant(server, verb="client", env=env)
    assert program.take("plain", 1)
    refused = rgpu("release", *where, token=token)
    assert refused.returncode == 125 and f"--lease {lease}" in refused.stderr
    assert program.works()
    assert rgpu("release", *where, "--lease", lease, token=token).returncode == 0


def test_a_lease_that_nothing_uses_times_out(server, rgpu, devices):
    rgpu("request", "--server", server.address, "--idle-timeout", "2")
    assert rgpu("client", "--", "sleep", "3").returncode == 0
    assert devices(server)[0]["reserved_mib"] == 4096
    assert eventually(lambda: devices(server)[0]["reserved_mib"] == 0, 5)


def test_the_servers_idle_limit_spares_a_busy_program(serve, tenant):
    server = serve("--device", "cpu", "--idle-limit", "2s")
    idle, busy = tenant(server, "-p", "0.5"), tenant(server, "-p", "0.5")
    assert idle.take("plain", 1) and busy.take("plain", 1)
    for _ in range(8):
        time.sleep(0.5)
        assert busy.works()
    assert idle.ask("devices") == [UNAVAILABLE]
    assert "--idle-limit" in idle.end()
