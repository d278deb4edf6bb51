"""What the chart's pod and the example Job run, on the CPU device and loopback."""

import base64
import json
import os
import shutil
import sys

import pytest
from cluster import CHART, free_ports, succeeded
from pod import Pod
from support.pool import UNAVAILABLE, Tenant, create_token
from support.tree import Listener, eventually, run

pytestmark = pytest.mark.plain_only


@pytest.fixture(autouse=True)
def clients_keep_out_of_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)


@pytest.fixture(scope="module")
def install(cluster, needed, pool):
    """Installs or upgrades the release that the example Job expects."""
    port, metrics = free_ports(2)
    values = needed | {"listenAddress": "127.0.0.1", "port": port, "metricsPort": metrics}
    values["extraArgs"] = ["--device=cpu"]
    token = f"--set-file=tokens.vision={pool}/vision.token"
    return lambda **more: cluster.install("rgpu", "rgpu", values | more, token)


@pytest.fixture(scope="module")
def release(install):
    return install()


@pytest.fixture
def server_pod(cluster, release, tree, tmp_path):
    return Pod(cluster, release["DaemonSet/rgpu"], tmp_path / "node", {"rgpud": tree.rgpud})


def start(pod):
    return Listener(pod.words(pod.main), pod.env(pod.main))


@pytest.fixture
def rgpud(server_pod):
    with start(server_pod) as started:
        yield started


@pytest.fixture
def tenant(tree, rgpud):
    started = []

    def begin(token):
        words = [*tree.through(rgpud, "-m", "64"), tree.program("tenant")]
        started.append(Tenant(words, {"RGPU_TOKEN": token}))
        assert started[-1].take("plain", 1)
        return started[-1]

    yield begin
    for each in started:
        each.process.kill()
        each.end()


def order(pod, *words):
    return succeeded(pod.execute("rgpud", *words, "--state=/var/lib/rgpu/state"))


def test_probes_tell_a_drained_server_from_a_dead_one(server_pod):
    def probes():
        return [server_pod.passes(kind) for kind in ("startup", "liveness", "readiness")]

    assert probes() == [False, False, False]
    with start(server_pod):
        assert probes() == [True, True, True]
        order(server_pod, "drain")
        assert probes() == [True, True, False]
    assert probes() == [False, False, False]
    with start(server_pod):
        assert probes() == [True, True, False]
        order(server_pod, "undrain")
        assert probes() == [True, True, True]


def test_the_server_needs_a_token_and_keeps_the_identity_to_itself(tree, server_pod, rgpud):
    stranger = run([*tree.through(rgpud), "true"])
    assert stranger.returncode == 125 and "token" in stranger.stderr
    report = order(server_pod, "check", "--device=cpu")
    assert "needed; the pool is" in report and "others may read it" not in report


def test_its_capabilities_give_tenants_their_own_users(pool, rgpud, tenant):
    if run(["setpriv", "--reuid", "60600", "true"]).returncode != 0:
        pytest.skip("only root can give tenants users of their own")
    assert tenant((pool / "vision.token").read_text()).works()
    users = {os.stat(f"/proc/{pid}").st_uid for pid in rgpud.workers()}
    assert any(60600 <= user <= 61099 for user in users), rgpud.log()


def test_a_token_that_the_values_revoke_loses_its_lease(tree, pool, install, server_pod, tenant):
    leaver = tenant(create_token(tree, pool, "leaver"))
    stayer = tenant((pool / "vision.token").read_text())
    assert leaver.works() and stayer.works()
    tokens = json.loads(run([tree.rgpud, "token", "list", "--json", "--state", pool]).stdout)
    install(revokedTokens=[each["id"] for each in tokens["tokens"] if each["tenant"] == "leaver"])
    server_pod.refresh_volumes()
    assert eventually(lambda: "leaver" not in order(server_pod, "lease", "list"), 10)
    assert eventually(lambda: leaver.ask("devices") == [UNAVAILABLE], 5)
    assert stayer.works()
    assert [each.name for each in server_pod.path("/etc/rgpu/revoked").iterdir()] == [
        each.name for each in server_pod.path("/var/lib/rgpu/state/revoked").iterdir()
    ]


def test_the_example_job(cluster, release, rgpud, tree, pool, tmp_path):
    job = json.loads(succeeded(cluster.apply("vision", (CHART / "examples/job.yaml").read_text())))
    succeeded(cluster.admit_pod("vision", job))
    [secret] = cluster.get("vision", "secrets")["items"]
    given = [base64.b64decode(value).decode() for value in secret["data"].values()]
    assert given == [(pool / "vision.token").read_text().strip()]

    bundle = tmp_path / "bundle"
    shutil.copytree(tree.root / "lib/rgpu", bundle / "lib/rgpu", symlinks=True)
    (bundle / "bin").mkdir()
    shutil.copy(tree.rgpu, bundle / "bin")
    pod = Pod(cluster, job, tmp_path / "client", {"/opt/rgpu": bundle, "python3": sys.executable})
    for container in pod.spec["initContainers"]:
        succeeded(run(pod.words(container)))
    shutil.rmtree(bundle)

    service, env = release["Service/rgpu"]["metadata"], pod.env(pod.main)
    assert env["RGPU_SERVERS"] == f"{service['name']}.{service['namespace']}.svc"
    env["RGPU_SERVERS"] = rgpud.address
    listing = run([tree.rgpu, "list", "--json", "--token-file", pool / "vision.token"], env)
    [device] = json.loads(listing.stdout)["servers"][0]["devices"]
    output = succeeded(run(pod.words(pod.main), env))
    assert output == f"My GPU has {device['memory_mib'] // 4} MiB\n"
