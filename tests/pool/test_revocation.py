"""A token that is revoked on one server is revoked in the whole pool."""

import json
import shutil
import signal
import ssl
import struct
from pathlib import Path

import pytest
from support import wire
from support.pool import UNAVAILABLE, create_token
from support.tree import eventually, run

STORED = Path(__file__).parent / "stored"


def id_of(token):
    return token.removeprefix("rgpu1_")[:16]


def revoked_on(server):
    return {each.name for each in (server.state / "revoked").iterdir()}


def listed(*servers):
    return ",".join(server.address for server in servers)


@pytest.fixture
def join(station, tmp_path):
    """Starts a further server of the first one's pool."""

    def start(first, *flags):
        state = tmp_path / f"joined-{len(list(tmp_path.glob('joined-*')))}"
        state.mkdir()
        shutil.copy(first.state / "identity", state)
        return station(*flags, state=state)

    return start


@pytest.fixture
def pool(station, join):
    """Two servers, a token that is to be revoked, and one that is not."""
    first = station()
    lost, good = first.token("a"), first.token("b")
    return first, join(first), lost, good


def test_a_list_of_servers_is_told_at_once(pool, join, tenant):
    first, second, lost, good = pool
    third = join(first)
    running, other = tenant(second, token=lost), tenant(second, token=good)
    assert running.take("plain", 1) and other.take("plain", 1)
    servers = f"{listed(first, second)}; localhost:{third.port}"
    told = first.order("token", "revoke", id_of(lost), "--server_list", servers)
    assert told.returncode == 0 and told.stdout.count("is revoked on") == 3, told.stderr
    assert revoked_on(first) == revoked_on(second) == revoked_on(third) == {id_of(lost)}
    assert [lease["tenant"] for lease in second.leases()] == ["b"]
    assert eventually(lambda: running.ask("devices") == [UNAVAILABLE], 30) and other.works()
    [event] = (each for each in second.audit() if each["event"] == "token_revoked")
    assert event["token"] == id_of(lost) and event["peer"].startswith("127.0.0.1:")


def test_those_that_were_not_told_are_named(pool, join, station):
    first, second, lost, _ = pool
    down, silent, foreign, open_server = join(first), join(first), station(), station()
    foreign.token("a")
    down.stop(signal.SIGTERM)
    silent.server.process.send_signal(signal.SIGSTOP)
    missed = [down, silent, foreign, open_server]
    told = first.order("token", "revoke", id_of(lost), "-l", listed(*missed, second))
    silent.server.process.send_signal(signal.SIGCONT)
    assert told.returncode == 1 and revoked_on(second) == {id_of(lost)}
    assert {line.split()[0] for line in told.stderr.splitlines()[1:]} == {
        f"{server.address}:" for server in missed
    }


def test_a_folder_without_a_server_revokes_and_brings_earlier_revocations(
    tree, station, rgpu, tmp_path
):
    office = tmp_path / "office"
    earlier, later = (create_token(tree, office, name) for name in "ab")
    shutil.copytree(office, tmp_path / "state")
    server = station(state=tmp_path / "state")
    revoke = [tree.rgpud, "token", "revoke", "--state", office]
    run([*revoke, id_of(earlier)], check=True)
    run([*revoke, id_of(later), "--server_list", server.address], check=True)
    assert revoked_on(server) == {id_of(earlier), id_of(later)}


@pytest.mark.parametrize("words", [["list"], ["run", "--", "true"]], ids=["list", "run"])
def test_any_client_carries_revocations_both_ways(pool, rgpu, words):
    first, second, lost, good = pool
    also_lost = first.token("c")
    first.order("token", "revoke", id_of(lost))
    second.order("token", "revoke", id_of(also_lost))
    transfers = rgpu(
        words[0], "-l", listed(first, second), *words[1:], token=good, env={"HOME": ""}
    )
    assert (transfers.returncode, transfers.stderr) == (0, "")
    assert revoked_on(first) == revoked_on(second) == {id_of(lost), id_of(also_lost)}


def test_the_revoked_token_does_not_turn_to_the_server_that_missed_it(pool, rgpu):
    first, second, lost, _ = pool
    first.order("token", "revoke", id_of(lost))
    result = rgpu("run", "-l", listed(first, second), "--", "echo", "ran", token=lost)
    assert (result.returncode, result.stdout) == (125, "") and "is revoked" in result.stderr
    assert revoked_on(second) == {id_of(lost)}


@pytest.mark.parametrize("whose", ["lost", "good"])
def test_a_client_that_names_one_server_at_a_time_carries_them_too(pool, rgpu, whose):
    first, second, lost, good = pool
    first.order("token", "revoke", id_of(lost))
    for server in (first, second):
        token = lost if whose == "lost" else good
        result = rgpu("run", "--server", server.address, "--", "true", token=token)
        assert result.returncode == (125 if whose == "lost" else 0)
    assert revoked_on(second) == {id_of(lost)}


def test_a_damaged_note_is_replaced(pool, rgpu, tmp_path):
    first, second, lost, good = pool
    first.order("token", "revoke", id_of(lost))
    rgpu("list", "--server", first.address, token=good)
    [note] = (tmp_path / "home/.local/state/rgpu/revoked").iterdir()
    whole = note.read_bytes()
    for damaged in (whole[:-1] + bytes([whole[-1] ^ 1]), whole[:-5], b""):
        note.write_bytes(damaged)
        assert rgpu("list", "-l", listed(first, second), token=good).returncode == 0
        assert note.read_bytes() == whole
    assert revoked_on(second) == {id_of(lost)} and "refused" not in second.log()


@pytest.mark.parametrize("count", [256, 700])
def test_more_revocations_than_fit_in_a_request(pool, rgpu, count):
    first, second, _, good = pool
    for number in range(1, count + 1):
        (first.state / "revoked" / f"{number:016x}").touch()
    assert rgpu("list", "-l", listed(first, second), token=good).returncode == 0
    assert revoked_on(second) == revoked_on(first)


def test_those_of_the_released_format_spread(station, join, rgpu, tmp_path):
    shutil.copytree(STORED / "state", tmp_path / "state")
    first = station("--device", "cpu:2", state=tmp_path / "state")
    second = join(first)
    valid, revoked = ((STORED / f"{name}.token").read_text() for name in ("valid", "revoked"))

    # A server that takes over 0.9 s to answer is left for the next command.
    def has_spread():
        assert rgpu("list", "-l", listed(first, second), token=valid).returncode == 0
        return (second.state / "revoked" / id_of(revoked)).exists()

    assert eventually(has_spread, 20)
    second.stop(signal.SIGTERM)
    second.start()
    refused = rgpu("list", "--server", second.address, token=revoked, env={"HOME": ""})
    assert "is revoked" in refused.stderr


def sized(field, content):
    return bytes([field << 3 | 2, len(content) % 128 + 128, len(content) // 128]) + content


@pytest.mark.parametrize("flaw", ["revocation", "token"])
def test_only_what_the_pool_has_signed_counts(pool, rgpu, flaw):
    first, _, victim, good = pool
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    channel = wire.Channel(first, wire.preamble(wire.SECURE_CONTROL))
    channel.stream.close()
    channel.socket = context.wrap_socket(channel.socket)
    channel.stream = channel.socket.makefile("rb")
    gossip = sized(1, struct.pack("8s32x", bytes.fromhex(id_of(victim))))
    token = good if flaw == "revocation" else good[:-64] + "0" * 64
    channel.send(wire.CONTROL_FRAME, sized(8, gossip) + sized(15, token.encode()))
    reason = channel.goodbye()
    channel.close()
    assert flaw in reason and "this pool did not sign" in reason
    assert rgpu("list", "--server", first.address, token=victim).returncode == 0


def test_a_server_that_cannot_store_it_refuses_the_token_and_says_so(pool, rgpu):
    first, second, lost, good = pool
    (second.state / "revoked").rmdir()
    told = first.order("token", "revoke", id_of(lost), "-l", second.address)
    assert told.returncode == 1 and "will not outlast a restart" in told.stderr
    where = ["--server", second.address]
    assert "is revoked" in rgpu("list", *where, token=lost, env={"HOME": ""}).stderr
    [status] = json.loads(rgpu("health", "--json", *where, token=good).stdout)["servers"]
    assert any("revocations will not outlast" in each for each in status["warnings"])


def test_an_id_that_leaves_the_watched_folder_stays_revoked(pool, join, rgpu, tmp_path):
    first, _, lost, _ = pool
    (watched := tmp_path / "watched").mkdir()
    server = join(first, "--revoked-from", watched)
    (watched / id_of(lost)).touch()
    assert eventually(lambda: revoked_on(server) == {id_of(lost)}, 30)
    (watched / id_of(lost)).unlink()
    server.stop(signal.SIGTERM)
    server.start()
    assert "is revoked" in rgpu("list", "--server", server.address, token=lost).stderr


def test_a_hold_without_a_connection_ends_too(station, rgpu, tenant):
    server = station()
    lost, good = server.token("a"), server.token("a")
    rgpu("request", "--server", server.address, token=good)
    program = tenant(server, verb="client", token=lost)
    assert program.take("plain", 1)
    program.process.send_signal(signal.SIGSTOP)
    server.stop(signal.SIGTERM)
    server.start()
    assert server.order("token", "revoke", id_of(lost)).returncode == 0
    assert eventually(lambda: [lease["workers"] for lease in server.leases()] == [0], 30)
