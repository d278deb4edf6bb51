"""The administrator's side: configuration, checks, orders, faults and the audit log."""

import json
import re
import signal
import urllib.error

import pytest
from support.pool import UNAVAILABLE
from support.tree import TOP, Listener, eventually, run

pytestmark = pytest.mark.one_thread


def test_a_configuration_file_sets_options_and_the_command_line_wins(tree, devices, tmp_path):
    (tmp_path / "libraries").mkdir()
    config = tmp_path / "rgpud.yaml"
    config.write_text(
        "\ufeff# a server\r\nversion: 1\r\nlisten: 127.0.0.1:0\r\ndevice: cpu:3\r\nstate: here\r\n"
        "idle_limit: 1h30m\r\ninsecure-data: yes\r\nno-self-test: false\r\n"
        "library-path: [libraries, libraries]\r\n"
    )
    for flags, count in (([], 3), (["--device", "cpu:2"], 2), (["--driver", tree.cpu_device], 1)):
        with Listener([tree.rgpud, "--config", config, *flags]) as server:
            assert len(devices(server)) == count
            assert run([tree.rgpud, "lease", "list", "--config", config]).returncode == 0
    assert (tmp_path / "here/format").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lisen: a:1", "'lisen' is not an option"),
        ("listen: a:port", "its port is not a number"),
        ("listen: [a, b]", "takes one value"),
        ("state:", "has no value"),
        ("idle-limit: soon", "takes a time"),
        ("insecure-data: perhaps", "true or false"),
        ("log-level: loud", "loud"),
        ("driver: /x", "excludes"),
        ("version: 2", "Upgrade"),
        ("device: cpu", "twice"),
    ],
)
def test_a_mistake_in_it_gets_its_line(tree, tmp_path, line, cause):
    (tmp_path / "c").write_text(f"device: cpu\n\n{line}\n")
    result = run([tree.rgpud, "--config", tmp_path / "c"])
    assert result.returncode == 1 and "line 3: " in result.stderr and cause in result.stderr


def test_check_passes_the_shipped_configuration_once_there_is_a_token(tree, isolated, tmp_path):
    words = ["--config", TOP / "deploy/systemd/rgpud.yaml", "--device", "cpu"]
    words += ["--state", tmp_path / "s", "--cache", tmp_path / "c"]
    first = run([*isolated, tree.rgpud, "check", *words])
    assert first.returncode == 1 and re.search("FAILED +listen .*token create", first.stdout)
    run([tree.rgpud, "token", "create", "--tenant", "a", *words], check=True)
    second = run([*isolated, tree.rgpud, "check", *words])
    assert second.returncode == 0 and re.search(
        "ok +GPU 0 +rgpu CPU device, 4096 MiB", second.stdout
    )


def test_check_fails_without_a_working_device(tree):
    for driver, cause in ((tree.null_driver, "wrong result"), ("/absent.so", "no GPU to serve")):
        result = run([tree.rgpud, "check", "--listen", "127.0.0.1:0", "--driver", driver])
        assert result.returncode == 1 and cause in result.stdout


def test_libraries_that_tenants_cannot_read_are_named(tree, root, tmp_path):
    (tmp_path / "private").mkdir(mode=0o700)
    (tmp_path / "private/libcudnn.so.9.1.0").touch()
    words = ["--device", "cpu", "--listen", "127.0.0.1:0", "--state", tmp_path / "s"]
    result = run([tree.rgpud, "check", *words, "--library-path", tmp_path / "private"])
    assert re.search(f"warning +isolation .*cannot load .*{tmp_path}/private", result.stdout)


def test_the_units_capabilities_are_enough(station, tenant, root, tmp_path):
    unit = (TOP / "deploy/systemd/rgpud.service").read_text()
    names = re.findall(r"CAP_(\w+)", re.search("CapabilityBoundingSet=.*", unit)[0])
    kept = ",".join(["-all", *(f"+{name.lower()}" for name in names)])
    server = station(
        "--cache", tmp_path / "c", prefix=["setpriv", "--no-new-privs", "--bounding-set", kept]
    )
    program = tenant(server, "-n", "1", token=server.token("a"))
    assert program.ask("module 0 2") == [0] and any((tmp_path / "c/v1/a").iterdir())
    server.stop(signal.SIGTERM)
    server.start()
    assert server.order("lease", "end", "1").returncode == 0
    assert eventually(lambda: program.ask("devices") == [UNAVAILABLE], 5)
    assert "as rgpud's own user" not in server.log()


def test_leases_are_listed_ended_and_audited(station, tenant):
    server = station()
    program = tenant(server, "-m", "500", token=server.token("a"))
    assert program.take("plain", 20)
    [lease] = server.leases()
    assert (lease["tenant"], lease["workers"], lease["devices"][0]["used_mib"]) == ("a", 1, 20)
    assert lease["id"] in server.order("lease", "list").stdout
    assert "no lease" in server.order("lease", "end", "99").stderr
    assert server.order("lease", "end", lease["id"]).returncode == 0
    assert eventually(lambda: program.ask("devices") == [UNAVAILABLE], 5)
    assert "the administrator ended it" in program.end()

    events = server.audit()
    assert [each["event"] for each in events] == [
        "started",
        "token_created",
        "lease_granted",
        "link_opened",
        "lease_ended",
    ]
    assert {each["version"] for each in events} == {1}
    assert (events[2]["gpus"], events[2]["token"]) == ("500 MiB of GPU 0", events[1]["token"])


def test_orders_need_a_running_server_and_one_folder_has_one(tree, station, tmp_path):
    server = station()
    with pytest.raises(RuntimeError, match="another rgpud is using"):
        station(state=server.state)
    server.stop(signal.SIGTERM)
    assert "no rgpud is running" in server.order("drain").stderr
    assert "--state" in run([tree.rgpud, "lease", "list"]).stderr
    assert run([tree.rgpud, "token", "list", "--state", tmp_path / "typo"]).returncode == 1
    assert not (tmp_path / "typo").exists()


def test_a_drained_gpu_keeps_its_leases_and_gets_no_more(station, tenant, devices):
    server = station("--device", "cpu:2")
    running = tenant(server, "-p", "0.25")
    assert running.take("plain", 1)
    assert "has 1 lease left" in server.order("drain", "--gpu", "0").stdout
    assert server.order("drain", "--gpu", "2").returncode == 1
    server.stop(signal.SIGTERM)
    server.start()
    assert [device["state"] for device in devices(server)] == ["drained", "ready"]
    assert tenant(server).ask("devices") == [0, 1, 4096, 4096, 1]
    assert running.works()
    assert server.order("undrain", "--gpu", devices(server)[0]["uuid"]).returncode == 0
    assert tenant(server).ask("devices")[1] == 2


def test_a_drained_server_turns_its_queue_away(station, tenant):
    server = station("--metrics", "127.0.0.1:0")
    running = tenant(server, "-n", "1")
    assert running.take("plain", 1)
    waiting = tenant(server, "-n", "1")
    assert "place 1" in waiting.process.stderr.readline()
    server.order("drain")
    assert "it is drained" in waiting.end() and running.works()
    with pytest.raises(urllib.error.HTTPError, match="503") as refusal:
        server.get("/healthz")
    refusal.value.close()
    server.order("undrain")
    assert server.get("/healthz") == "ok\n"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("xid 0 79", "Xid 79"),
        ("ecc 0 2", "2 uncorrectable ECC errors"),
        ("lost 0 0", "has lost it"),
    ],
)
def test_a_faulty_gpu_is_not_offered_until_it_is_undrained(
    spied, tenant, rgpu, devices, fault, words
):
    server, told = spied()
    assert tenant(server, "--filter", "device.id=1").take("plain", 1)
    told.write_text(fault)
    assert eventually(lambda: devices(server)[0]["state"] == "faulty", 10)
    if not fault.startswith("ecc"):
        told.write_text("")
    server.stop(signal.SIGKILL)
    server.start()
    health = rgpu("health", "--server", server.address)
    assert health.returncode == 1 and words in health.stdout
    assert tenant(server, "-p", "0.5").ask("devices")[4] == 1
    assert server.order("undrain", "--gpu", "0").returncode == 0
    assert not eventually(lambda: devices(server)[0]["state"] != "ready", 1.5)


def test_an_xid_that_a_program_caused_is_no_fault(spied, tenant, devices):
    server, told = spied()
    assert tenant(server).take("plain", 1)
    told.write_text("xid 0 31")
    assert eventually(lambda: told.read_text() == "", 10)
    assert not eventually(lambda: devices(server)[0]["state"] != "ready", 1)


def test_a_gpu_that_fails_its_self_test_is_not_offered(tree, station, rgpu):
    server = station("--driver", tree.null_driver)
    health = rgpu("health", "--json", "--server", server.address)
    assert health.returncode == 2
    assert "wrong result" in json.loads(health.stdout)["servers"][0]["devices"][0]["fault"]
    assert rgpu("run", "--server", server.address, "--", "true").returncode == 125
    assert "still not offered" in server.order("undrain", "--gpu", "0").stderr
