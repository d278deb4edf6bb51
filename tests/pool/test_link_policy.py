"""Which links a server offers, and what is said of their encryption. tests/rdma has RDMA's."""

import json
import signal

import pytest
from support.containers import Report
from support.tree import eventually, run


@pytest.fixture
def link_of(tree, rgpu, tmp_path):
    """Runs a program, and gives the link that it used."""

    def find(*flags):
        program = [tree.program("tenant"), "take plain 1"]
        result = rgpu("run", *flags, "--stats", tmp_path / "stats", "--", *program)
        assert (result.stdout, result.stderr) == ("0\n", "")
        return json.loads((tmp_path / "stats").read_text())["transport"]

    return find


@pytest.mark.parametrize(("offered", "withheld"), [("tcp", "shm"), ("shm", "tcp")])
def test_a_server_offers_only_its_links(station, rgpu, link_of, offered, withheld):
    where = ["--server", station("--links", offered).address]
    assert link_of(*where) == offered
    assert json.loads(rgpu("list", "--json", *where).stdout)["servers"][0]["link"] == offered
    for link in (withheld, "rdma"):
        refused = rgpu("run", *where, "--transport", link, "--", "true")
        assert refused.returncode == 125 and "--links leaves it out" in refused.stderr


@pytest.mark.parametrize("value", ["rdma, TCP", "[rdma, tcp]", "\n  - rdma\n  - tcp"])
def test_the_file_takes_links_as_people_write_them(station, link_of, tmp_path, value):
    (tmp_path / "rgpud.yaml").write_text(f"trusted-fabric: true\nlinks: {value}\n")
    server = station("--config", tmp_path / "rgpud.yaml")
    assert link_of("--server", server.address, "--transport", "shm,tcp") == "tcp"


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--links", "tls"], "any of shm, rdma and tcp"),
        (["--links", ""], "any of shm, rdma and tcp"),
        (["--links", "tcp", "--socket", "unused"], "Add --listen"),
    ],
)
def test_links_that_cannot_be_served(tree, tmp_path, flags, remedy):
    result = run([tree.rgpud, "--device", "cpu", *flags], cwd=tmp_path)
    assert result.returncode == 1 and remedy in result.stderr


def test_a_server_without_the_link_is_passed_over(station, link_of):
    servers = f"{station('--links', 'shm').address},{station().address}"
    assert link_of("-l", servers, "--transport", "tcp") == "tcp"


def test_the_server_refuses_a_link_that_a_client_still_counts_on(tree, station, launch):
    server = station()
    later = f'echo ready; read line; exec {tree.program("tenant")} "take plain 1"'
    command = launch([*tree.through(server, "--transport", "tcp"), "sh", "-c", later])
    server.stop(signal.SIGTERM)
    server.start("--links", "shm")
    stdout, stderr = command.communicate("\n", timeout=100)
    assert stdout != "0\n" and "its --links leaves out tcp" in stderr
    assert "started for lease" not in server.log()


@pytest.mark.parametrize(
    ("link", "flags", "encrypted"),
    [("tcp", [], True), ("tcp", ["--insecure-data"], False), ("shm", [], False)],
)
def test_the_doctor_and_the_audit_log_tell_of_encryption(station, rgpu, link, flags, encrypted):
    server = station("--insecure-data")
    words = ["doctor", "--json", "--server", server.address, "--transport", link, *flags]
    report = Report(rgpu(*words, token=server.token("a")).stdout)
    assert report.has("ok", "transfer", f"by {link}, {'' if encrypted else 'not '}encrypted")

    def links():
        return [each for each in server.audit() if each["event"] == "link_opened"]

    assert eventually(links, 30)
    assert [(each["tenant"], each["transport"], each["encrypted"]) for each in links()] == [
        ("a", link, json.dumps(encrypted))
    ]
