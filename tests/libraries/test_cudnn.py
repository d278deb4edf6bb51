"""NVIDIA's cuDNN from the store alone, with the machine's toolkit and ld.so.cache hidden."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.tree import TOP, Listener, run, without_device_lines

from . import api, cudnn_plans

# They share one store of 1.2 GB, and a sanitizer cannot follow NVIDIA's libraries.
pytestmark = [pytest.mark.xdist_group("cudnn"), pytest.mark.plain_only]

FRONTENDS = ["1.18", "1.25"]
CONVOLUTIONS = [
    (direction, *layer)
    for layer in cudnn_plans.resnet50()
    for direction in ("fprop", "dgrad", "wgrad")
]
ATTENTIONS = [(128, False, False), (1024, True, True)]
HIDE = """
for toolkit in /usr/local/cuda*/; do [ ! -d "$toolkit" ] || mount -t tmpfs none "$toolkit"; done
mount --bind /dev/null /etc/ld.so.cache
exec "$@"
"""


def package(name):
    folder = TOP / "build/packages" / name
    if not (folder / "requirements.txt").exists():
        pytest.skip(f"{folder} is not installed; run deploy/setup --tests, or with --full too")
    return folder


@pytest.fixture(scope="module")
def hidden():
    """The words that run a command where the system's loader finds none of NVIDIA's libraries."""
    words = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    words += ["sh", "-ec", HIDE, "-"]
    if (denied := run([*words, "true"])).returncode != 0:
        pytest.skip(f"cannot make a mount namespace: {denied.stderr}")
    return words


def fill(tree, store, name):
    package(name)
    for wheel in (TOP / "build/wheels" / name).glob("*.whl"):
        run([tree.rgpud, "libraries", "add", wheel, "--store", store], timeout=600, check=True)


@pytest.fixture(scope="module")
def store(plain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cudnn")
    fill(plain, folder, "cudnn")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def store_without(store, tmp_path):
    """Hard links to all of the store but what matches."""

    def copy(*patterns):
        ignore = shutil.ignore_patterns(*patterns)
        return shutil.copytree(store, tmp_path / "store", True, ignore, os.link)

    yield copy
    shutil.rmtree(tmp_path / "store")


@pytest.fixture
def play(plain, inside, hidden, tmp_path):
    """Runs cudnn_plans on a server with that store, or without one on the CPU device directly."""

    def outcome(store, frontend, convolutions, attentions, cudnn="cudnn", cuda=13):
        path = [package(cudnn) / "nvidia/cudnn/lib"]
        env = {"PYTHONPATH": f"{TOP}/tests:{package(f'cudnn-frontend-{frontend}')}"}
        if store is None:
            # The frontend asks a runtime for the current device, and refuses to find two runtimes.
            runtime = tmp_path / f"runtime/{cuda}/libcudart.so.{cuda}"
            runtime.parent.mkdir(parents=True)
            runtime.symlink_to(plain.runtime(cuda))
            path += [runtime.parent, plain.cpu_device.parent]
        env["LD_LIBRARY_PATH"] = ":".join(map(str, path))
        program = (cudnn_plans.play, convolutions, attentions)
        if store is None:
            return inside(None, *program, None, env=env, prefix=hidden)
        rgpud = [plain.rgpud, "--listen", "127.0.0.1:0", "--device", "cpu", "--store", store]
        with Listener([*hidden, *rgpud], {"LD_LIBRARY_PATH": ""}) as server:
            options = {"env": env, "prefix": hidden, "flags": ["--trace", tmp_path / "trace"]}
            return inside(server, *program, server.process.pid, **options)

    return outcome


def assert_same_plans(ours, direct):
    assert all("plan" in one and one["candidates"] for one in direct.value["convolutions"])
    assert ours.value["convolutions"] == direct.value["convolutions"]
    # With the CPU device as its driver, cuDNN fails to compile those candidates, directly too.
    assert all(one["candidates"] and "support" in one for one in direct.value["attentions"])
    assert ours.value["attentions"] == direct.value["attentions"]
    assert without_device_lines(ours.stderr) == ""


@pytest.mark.parametrize("frontend", FRONTENDS)
@pytest.mark.parametrize("count", [10, pytest.param(69, marks=pytest.mark.full)])
def test_it_plans_resnet50_and_attention_as_it_does_directly(play, store, frontend, count):
    some = CONVOLUTIONS[:: round(len(CONVOLUTIONS) / count)]
    ours, direct = (play(where, frontend, some, ATTENTIONS) for where in (store, None))
    assert len(direct.value["convolutions"]) == count
    assert_same_plans(ours, direct)
    mapped = list(map(Path, ours.value["mapped"]))
    assert all(path.is_relative_to(store) for path in mapped)
    stems = {path.name.partition(".")[0] for path in mapped}
    assert stems >= {"libcudnn_heuristic", "libcublasLt", "libnvrtc", "libnvrtc-builtins"}


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_a_new_convolutions_plan_takes_few_round_trips(play, store, frontend, tmp_path):
    """Once the server has had each direction, with and without padding."""
    play(store, frontend, CONVOLUTIONS[:30], [])
    counts = [one.total() for one in api.trips_between_marks(tmp_path / "trace")]
    assert len(counts) == 29 and max(counts[5:]) <= 20


@pytest.mark.parametrize(
    ("absent", "message", "plans"),
    [
        ("cublas", "needs libcublasLt.so.13, .* the wheel nvidia-cublas 13", False),
        ("libcudnn_graph*", "cannot load its cuDNN 9.19.0: .*libcudnn_graph.so.9: ", False),
        ("libcudnn_heuristic*", "cannot load its cuDNN 9.19.0: .*libcudnn_heuristic", False),
        ("nvrtc", "cannot compile .* no libnvrtc.so.13. .* nvidia-cuda-nvrtc 13", True),
        ("libnvrtc-builtins*", "cannot compile .* lacks libnvrtc-builtins.so.13.0", True),
    ],
)
def test_what_is_missing_is_named_before_anything_aborts(
    plain, hidden, play, store_without, absent, message, plans
):
    partial = store_without(absent)
    ours = play(partial, "1.25", CONVOLUTIONS[:1], [])
    [line] = without_device_lines(ours.stderr).splitlines()
    assert re.search(message, line) and "rgpud libraries add" in line
    assert "plan" in ours.value["convolutions"][0] if plans else ours.value is None

    words = ["check", "--listen", "127.0.0.1:0", "--device", "cpu", "--store", partial]
    report = run([*hidden, plain.rgpud, *words], {"LD_LIBRARY_PATH": ""}).stdout
    assert re.search(f"{'warning' if plans else 'FAILED'} +cudnn .*{message}", report)


@pytest.mark.full
def test_each_program_gets_the_build_for_its_cuda(plain, play, store_without):
    both = store_without()
    fill(plain, both, "cudnn-cu12")
    for cuda, cudnn, folders in [
        (12, "cudnn-cu12", {"cudnn/9.19.0/cu12", "cublas/12.8.4", "nvrtc/12.8.93"}),
        (13, "cudnn", {"cudnn/9.19.0", "cublas/13.1.0", "nvrtc/13.0.88"}),
    ]:
        ours, direct = (
            play(where, "1.25", CONVOLUTIONS, ATTENTIONS, cudnn, cuda) for where in (both, None)
        )
        assert_same_plans(ours, direct)
        assert {Path(path).parent for path in ours.value["mapped"]} == {both / f for f in folders}
