import os
import subprocess
from pathlib import Path

import pytest
from support.tree import TOP, Tree, children, put_nvcc_on_path, run

SANITIZER_REPORT = "Sanitizer"


def tree_under_test():
    return Tree(Path(os.environ.get("RGPU_BUILD", TOP / "build")).resolve())


def pytest_configure():
    put_nvcc_on_path()


def pytest_generate_tests(metafunc):
    if "portable_case" in metafunc.fixturenames:
        metafunc.parametrize("portable_case", tree_under_test().portable_cases())


@pytest.fixture(scope="session")
def tree():
    return tree_under_test()


@pytest.fixture(scope="session")
def plain(tree):
    """The client for programs that we did not build, and that a sanitized shim cannot enter."""
    sanitized = "RGPU_SANITIZE:STRING=\n" not in (tree.root / "CMakeCache.txt").read_text()
    return Tree(TOP / "build") if sanitized else tree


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


@pytest.fixture(params=["0", "1"], ids=["fast", "sync"])
def mode(request):
    return {"RGPU_SYNC": request.param}


@pytest.fixture(params=["tcp", "shm"])
def transport(request):
    """The flags for each link that needs no device."""
    return ["--transport", request.param]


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
        helpers = ("rgpud\n", "signal-witness\n")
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
