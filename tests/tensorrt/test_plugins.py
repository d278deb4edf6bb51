"""A program's own plugin library runs in the worker, and reads its fields as it would locally."""

import json
import shutil
import sys

import numpy as np
import onnx
import pytest
from support.products import Product
from support.tensorrt import EXAMPLE, lay_out_double
from support.tree import run, without_device_lines

pytestmark = pytest.mark.plain_only

SETTING = "RGPU_TENSORRT_HOST_CODE"
WORKING = [
    "a_library_registers_itself",
    "a_library_lists_its_creators",
    "fields_arrive_as_the_plugin_reads_them",
]


@pytest.fixture(scope="module")
def folder(plain):
    return plain.program("plugin")


@pytest.fixture(scope="module")
def major(bindings):
    return bindings.release.partition(".")[0]


@pytest.fixture(scope="module")
def willing(tree, double):
    with tree.serve("--device", "cpu", "--library-path", double, env={SETTING: "1"}) as server:
        yield server
        assert "signal" not in server.log()


@pytest.fixture
def remotely(play, plain, willing, bindings, folder):
    """A scenario's lines, and those on its stderr."""

    def run_one(name, *flags, server=willing):
        env = bindings.env | {"ANCHORS": str(folder), "LD_LIBRARY_PATH": str(folder)}
        if name.startswith("bad"):
            del env["LD_LIBRARY_PATH"]
        transcript = play(plain.through(server, *flags), env, name)
        lines = transcript.passed(name)
        assert transcript.result.returncode == 0
        return lines, transcript.result.stderr.splitlines()

    return run_one


@pytest.mark.parametrize("name", WORKING)
def test_a_plugin_works_as_without_rgpu(name, play, on_the_double, folder, remotely):
    search = f"{on_the_double['LD_LIBRARY_PATH']}:{folder}"
    native = play([], on_the_double | {"ANCHORS": str(folder), "LD_LIBRARY_PATH": search}, name)
    for link in ("tcp", "shm"):
        assert remotely(name, "--transport", link) == (native.passed(name), [])


def test_a_plugin_works_on_todays_tensorrt(play, plain, todays_bindings, double_for_models, folder):
    flags = ("--device", "cpu", "--library-path", double_for_models)
    env = todays_bindings.env | {"ANCHORS": str(folder), "LD_LIBRARY_PATH": str(folder)}
    with plain.serve(*flags, env={SETTING: "1"}) as server:
        for name in WORKING:
            transcript = play(plain.through(server), env, name)
            assert transcript.passed(name) != [] and transcript.result.stderr == ""


def test_a_program_is_linked_with_its_plugin(plain, willing, folder, major):
    result = run([*plain.through(willing), folder / f"linked_with_anchors_{major}"])
    assert (result.returncode, result.stdout) == (0, "108\nmade\nrefused\n"), result.stderr
    [message] = result.stderr.splitlines()
    assert "createPlugin failed: a plugin read byte 4 of its field 'now'" in message


def test_without_host_code_the_setting_is_named(remotely, trt_server, major):
    _, (registered, listed) = remotely("libraries_are_refused", server=trt_server)
    assert "registerCreator failed: for the plugin Anchors" in registered
    assert f"libanchors_{major}.so" in registered and f"{SETTING}=1" in registered
    assert "loadLibrary failed" in listed and f"{SETTING}=1" in listed
    assert "has sent its library" not in trt_server.log()


@pytest.mark.parametrize("place", ["plugins", "libraries"])
def test_the_servers_copy_needs_no_host_code(
    place, remotely, serve, tree, bindings, folder, major, tmp_path
):
    lay_out_double(tree, bindings.release, tmp_path)
    for name in (f"libanchors_{major}.so", "libanchor_sum.so"):
        shutil.copy(folder / name, tmp_path / place)
    server = serve("--device", "cpu", "--library-path", tmp_path)
    assert remotely("a_library_registers_itself", server=server)[1] == []


def test_a_library_that_cannot_be_sent_or_loaded_is_named(remotely):
    _, (absent, notes, alone, cut) = remotely("bad_libraries_are_refused")
    assert "absent.so to send" in absent and "notes.so to send" in notes
    assert "has no library libanchor_sum.so to send" in alone
    assert "cannot load" in cut and "libcut.so: file too short" in cut


@pytest.mark.parametrize("name", ["now", "threaded"])
def test_a_read_past_the_programs_memory_fails_by_name(remotely, name):
    _, messages = remotely(f"a_plugin_reads_past_the_programs_memory:{name}")
    assert f"createPlugin failed: a plugin read byte 96 of its field '{name}'" in messages[0]


def test_a_pointer_in_a_field_fails_by_name(remotely):
    _, [message] = remotely("a_field_holds_a_pointer")
    assert "createPlugin failed: a plugin followed a pointer in its field 'pointer'" in message


def test_a_read_past_the_limit_fails_by_name(remotely):
    _, [message] = remotely("a_plugin_reads_too_far")
    assert "of its field 'now'" in message and "limit of 64 MiB" in message


def test_the_limit_on_fields_is_named(remotely):
    _, [message] = remotely("too_many_fields_are_given")
    assert "20000 different fields, which is rgpu's limit" in message


def test_only_a_field_that_is_read_past_its_length_costs_round_trips(remotely, tmp_path):
    def per_plugin(structs):
        trips = []
        for count in (1, 11):
            remotely(f"fields_are_given:{count}:{structs}", "--stats", tmp_path / "stats")
            trips.append(json.loads((tmp_path / "stats").read_text())["round_trips"])
        return (trips[1] - trips[0]) / 10

    assert per_plugin(3) == per_plugin(1) + 1


def test_the_example_takes_a_model_with_a_plugin(plain, willing, bindings, folder, major, tmp_path):
    text = "g (float[n, 4] x) => (float[n, 4] y) { y = Anchors<sum = 2.5>(x) }"
    onnx.save(onnx.helper.make_model(onnx.parser.parse_graph(text)), tmp_path / "model.onnx")
    np.save(tmp_path / "x", np.ones((3, 4)))
    for stem in ("anchors", "listed_anchors"):
        flags = ["--onnx", "model.onnx", "--inputs", "x.npy"]
        flags += ["--plugins", folder / f"lib{stem}_{major}.so"]
        command = [*plain.through(willing), sys.executable, EXAMPLE, *flags]
        result = run(command, bindings.env, cwd=tmp_path)
        assert "y: 3x4 float32, from 3.5 to 3.5\n" in result.stdout, result.stderr


ON_THE_LEAN_RUNTIME = """
import ctypes, sys, tensorrt_lean_bindings as trt
ctypes.CDLL(sys.argv[1])
print(sorted(creator.name for creator in trt.get_plugin_registry().all_creators))
"""


def test_the_genuine_lean_runtime_registers_a_sent_library(plain, folder):
    lean = Product("tensorrt-lean-10.16")
    if lean.absence:
        pytest.skip(lean.absence)
    command = [sys.executable, "-c", ON_THE_LEAN_RUNTIME, folder / "liblean_anchors_10.so"]
    env = {"PYTHONPATH": str(lean.folder)}
    search = f"{lean.libraries}:{plain.cpu_device.parent}"
    directly = run(command, env | {"LD_LIBRARY_PATH": search}, check=True).stdout
    flags = ("--device", "cpu", "--library-path", lean.folder)
    with plain.serve(*flags, env={SETTING: "1"}) as server:
        result = run([*plain.through(server), *command], env)
    assert (result.stdout, without_device_lines(result.stderr)) == (directly, "")
    assert "'Anchors'" in directly
