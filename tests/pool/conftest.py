import json
import shutil
import signal

import pytest
from support.pool import Station, Tenant
from support.tree import run


@pytest.fixture(autouse=True)
def clients_keep_out_of_home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def station(tree, tmp_path):
    """Starts a server with a state folder of its own, by default on one CPU device."""
    started = []

    def start(*flags, state=None, tree=tree, **options):
        device = () if {"--device", "--driver"} & set(flags) else ("--device", "cpu")
        state = state or tmp_path / f"state-{len(started)}"
        started.append(Station(tree, state, *device, *flags, **options))
        return started[-1]

    yield start
    for each in started:
        if each.server:
            folders = each.tenant_folders()
            each.stop(signal.SIGTERM)
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
        assert "Sanitizer" not in each.log()


@pytest.fixture
def spied(tree, station, tmp_path):
    """Starts a server of two devices, and gives it with the file that tells its NVML of a fault."""
    (tmp_path / "libcuda.so.1").symlink_to(tree.cpu_device)
    (tmp_path / "libnvidia-ml.so.1").symlink_to(tree.program("libspy_nvml.so"))
    env = {"SPY_FAULT": str(tmp_path / "fault"), "RGPU_CPU_DEVICES": "2"}
    flags = ["--driver", tmp_path / "libcuda.so.1"]
    return lambda **options: (station(*flags, env=env, **options), tmp_path / "fault")


@pytest.fixture
def rgpu(tree):
    """Runs rgpu to its end."""

    def call(*words, token=None, env=None):
        result = run([tree.rgpu, *words], ({"RGPU_TOKEN": token} if token else {}) | (env or {}))
        assert "Sanitizer" not in result.stderr
        return result

    return call


@pytest.fixture
def devices(rgpu):
    """A server's devices, as `rgpu list --json` has them."""

    def look(server, token=None):
        listed = rgpu("list", "--json", "--server", server.address, token=token)
        return json.loads(listed.stdout)["servers"][0]["devices"]

    return look


@pytest.fixture
def tenant(tree):
    """Starts the `tenant` program on a server, or on what the flags name if that is None."""
    started = []

    def start(server, *flags, verb="run", token=None, env=None, prefix=()):
        where = ["--server", server.address] if server else []
        words = [*prefix, tree.rgpu, verb, *where, *flags, "--", tree.program("tenant")]
        started.append(Tenant(words, ({"RGPU_TOKEN": token} if token else {}) | (env or {})))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        if not each.process.stdin.closed:
            assert "Sanitizer" not in each.end()


@pytest.fixture
def root():
    if run(["setpriv", "--reuid", "60600", "true"]).returncode != 0:
        pytest.skip("only root can give tenants users of their own")
