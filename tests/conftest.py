import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.tensorrt import Bindings, add_onnx_runtime, lay_out_double
from support.tree import TOP, Tree, children, put_nvcc_on_path, run, tree_under_test

pytest_plugins = ["support.containers", "support.selection"]

SANITIZER_REPORT = "Sanitizer"


def pytest_configure():
    put_nvcc_on_path()


def pytest_generate_tests(metafunc):
    if "portable_case" in metafunc.fixturenames:
        metafunc.parametrize("portable_case", tree_under_test().portable_cases())
    if "runtime_case" in metafunc.fixturenames:
        metafunc.parametrize("runtime_case", tree_under_test().runtime_cases())


@pytest.fixture(scope="session", autouse=True)
def servers_keep_out_of_home(tmp_path_factory):
    for name in ("RGPU_LIBRARY_PATH", "RGPU_CACHE_SIZE", "RGPU_SERVERS", "RGPU_TOKEN"):
        os.environ.pop(name, None)
    os.environ.pop("RGPU_TOKEN_FILE", None)
    os.environ["RGPU_STORE"] = str(tmp_path_factory.mktemp("store"))
    os.environ["RGPU_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def no_servers_conf(tmp_path, monkeypatch):
    """For tests of what happens when no server is named, which must not reach a real pool."""
    if Path("/etc/rgpu/servers.conf").exists():
        pytest.skip("/etc/rgpu/servers.conf names servers")
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture(scope="session")
def tree():
    return tree_under_test()


@pytest.fixture(scope="session")
def plain(tree):
    """The client for programs that we did not build, and that a sanitized shim cannot enter."""
    return Tree(TOP / "build") if tree.sanitizer else tree


@pytest.fixture
def serve(tree):
    servers = []

    def start(*flags):
        servers.append(tree.serve(*flags))
        return servers[-1]

    yield start
    for server in servers:
        with server:
            assert SANITIZER_REPORT not in server.log()


@pytest.fixture
def server(serve):
    return serve("--device", "cpu")


@pytest.fixture
def failing_server(tree, serve, monkeypatch):
    """Its driver fails the calls of programs/doomed.h."""
    monkeypatch.setenv("SPY", "fail-doomed")
    return serve("--driver", tree.program("libspy_driver.so"))


@pytest.fixture(params=["0", pytest.param("1", marks=pytest.mark.plain_only)], ids=["fast", "sync"])
def mode(request):
    return {"RGPU_SYNC": request.param}


@pytest.fixture(params=["tcp", "shm"])
def transport(request):
    """The flags for each link that needs no device."""
    return ["--transport", request.param]


@pytest.fixture
def stats(server, tmp_path):
    """The figures of --stats for a command."""

    def measure(tree, *command, env=None, link="tcp", flags=()):
        path = tmp_path / "stats.json"
        rgpu = tree.through(server, "--transport", link, "--stats", path, *flags)
        result = run([*rgpu, *command], env)
        assert result.returncode == 0, result.stderr
        return json.loads(path.read_text())

    return measure


@pytest.fixture
def per_step(tree, stats):
    """What one step of a remote case adds to each figure."""

    def measure(case, first=0, steps=20, **options):
        few, many = (
            stats(tree, tree.program("remote_cases"), case, str(count), **options)
            for count in (first, first + steps)
        )
        return {name: (many[name] - few[name]) / steps for name in few if name != "transport"}

    return measure


@pytest.fixture
def launch():
    """Starts a command with pipes, and by default waits for its "ready"."""
    started = []

    def start(command, ready=True, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, text=True, **pipes, **options)
        started.append(process)
        if ready:
            assert process.stdout.readline() == "ready\n", process.communicate()
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        for stream in (process.stdin, process.stdout, process.stderr):
            stream.close()


@pytest.fixture
def command_of():
    """The pid of the command that an `rgpu run` has started."""

    def find(rgpu):
        helpers = ("rgpud\n", "signal-probe\n")
        [pid] = [
            p for p in children(rgpu.pid) if Path(f"/proc/{p}/comm").read_text() not in helpers
        ]
        return pid

    return find


@pytest.fixture(scope="session")
def isolated():
    """The words that run a command in a network namespace of its own, with loopback up."""
    if os.geteuid() != 0:
        pytest.skip("only root can make and enter network namespaces")
    words = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if (denied := run([*words, "true"])).returncode != 0:
        pytest.skip(f"cannot make a network namespace: {denied.stderr}")
    return words


@pytest.fixture(scope="session")
def nvidia_driver():
    """NVIDIA's libcuda, which loads without a GPU and so can be asked how it behaves."""
    path = TOP / "build/nvidia-driver/cuda-compat/libcuda.so.1"
    if not path.exists():
        pytest.skip("NVIDIA's driver is not in build/nvidia-driver; run deploy/setup --tests")
    return path


@pytest.fixture(scope="session")
def bindings():
    """NVIDIA's Python bindings of TensorRT."""
    chosen = Bindings.chosen()
    if chosen.release is None:
        pytest.skip(f"TensorRT's bindings are not in {chosen.folder}; run deploy/setup --tests")
    return chosen


@pytest.fixture(scope="session")
def double(tree, bindings, tmp_path_factory):
    """A server's folder with the test double, as the release of those bindings."""
    return lay_out_double(tree, bindings.release, tmp_path_factory.mktemp("double"))


@pytest.fixture(scope="session")
def on_the_double(plain, bindings, tmp_path_factory):
    """The environment in which a program uses the double and the CPU device without rgpu."""
    folder = lay_out_double(plain, bindings.release, tmp_path_factory.mktemp("native"))
    return bindings.env | {
        "LD_LIBRARY_PATH": f"{folder}:{plain.cpu_device.parent}",
        "PLUGIN_FOLDER": str(folder / "libraries"),
    }


@pytest.fixture(scope="session")
def todays_bindings():
    """Those that `pip install tensorrt` gives."""
    found = Bindings(TOP / "build/packages/tensorrt-11.4")
    if found.release is None:
        pytest.skip(f"TensorRT's bindings are not in {found.folder}; run deploy/setup --tests")
    return found


@pytest.fixture(scope="session")
def double_for_models(plain, todays_bindings):
    """The double as their release, with ONNX Runtime for what it cannot compute. Unlike pytest's
    folders, a tenant's user can read this one."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield add_onnx_runtime(lay_out_double(plain, todays_bindings.release, Path(folder)))
