"""Tables that are made from NVIDIA's Python bindings, against those that its headers give."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support.tree import TOP, run, tree_under_test

TABLES = tree_under_test().root / "lib/rgpu/tensorrt/tables"
FULL = pytest.mark.full

pytestmark = pytest.mark.plain_only


def wheel_of(name):
    for wheel in (TOP / "build/wheels" / name).glob("*bindings*.whl"):
        return wheel
    pytest.skip(f"there are no bindings in build/wheels/{name}; run deploy/setup --full")


def read(path):
    """Each class's first line, and each slot or part by its class and place."""
    heads, places = {}, {}
    for line in path.read_text().splitlines():
        first, _, rest = line.partition(" ")
        if first == "class":
            heads[owner := rest.split()[0]] = line
        elif first.isdigit() or first == "part":
            places[owner, line if first == "part" else int(first)] = rest
    return heads, places


@pytest.fixture
def add_table(tree, tmp_path):
    def command(wheel):
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        words = [tree.rgpud, "libraries", "add-table", wheel, "--store", tmp_path / "store"]
        return run(words, path, timeout=170)

    return command


@pytest.mark.parametrize("release", [pytest.param("11.0.0", marks=FULL), "11.1.0"])
def test_a_table_is_rebuilt_from_that_of_the_major_release_before(tree, tmp_path, release):
    shutil.copy(TABLES / "10.16.1.txt", tmp_path)
    script = tree.root / "lib/rgpu/tensorrt/probe_table.py"
    wheel = wheel_of(f"tensorrt-{release[:4]}")
    result = run([sys.executable, script, wheel, tmp_path, "--tables", tmp_path], timeout=170)
    assert result.returncode == 0, result.stderr

    heads, probed = read(tmp_path / f"{release}.txt")
    true_heads, true = read(TABLES / f"{release}.txt")
    assert heads == {name: true_heads[name] for name in heads}
    confirmed = {place: text for place, text in probed.items() if text[0] != "?"}
    # A property's setter drops the result, so no call shows that this one has gained one.
    assert {
        text: true.get(place) for place, text in confirmed.items() if text != true.get(place)
    } == {"setMaxAuxStreams(i32) -> void": "setMaxAuxStreams(i32) -> bool"}
    assert len(confirmed) > 0.9 * len(true)

    inference = ("VRuntime", "VCudaEngine", "VExecutionContext", "VHostMemory", "ILogger")
    missed = {
        true[place].partition("(")[0]
        for place in true.keys() - confirmed.keys()
        if place[0] in inference
    }
    assert missed == {  # Python calls none of these
        *("getPImpl", "setPluginRegistryParent", "createRefitter"),
        *("setInputTensorAddress", "setOutputTensorAddress", "getOutputTensorAddress"),
    }
    # It is new in 11.0, so no signature is known for it.
    assert "?add_attention_v2() -> void" in probed.values()


@pytest.mark.parametrize(
    ("package", "release"),
    [
        pytest.param("tensorrt-11.2", "11.2.1", marks=FULL),
        pytest.param("tensorrt-11.3", "11.3.0", marks=FULL),
        ("tensorrt-11.4", "11.4.0"),
        pytest.param("tensorrt-rtx", "rtx-1.7.1", marks=FULL),
    ],
)
def test_add_table_makes_the_shipped_table_from_a_wheel(add_table, package, release):
    result = add_table(wheel_of(package))
    assert (result.returncode, result.stderr) == (0, "")
    added = re.match(r"Added the table (.+\.txt), with the signatures of 11\.1\.0", result.stdout)
    assert Path(added[1]).name == f"{release}.txt"
    assert Path(added[1]).read_text() == (TABLES / f"{release}.txt").read_text()


def test_a_table_from_headers_is_not_replaced(add_table, tmp_path):
    result = add_table(wheel_of("tensorrt-11.1"))
    assert result.returncode == 1
    assert "11.1.0 has a table from its headers" in result.stderr
    assert not list(tmp_path.rglob("*.txt"))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (None, "is not a wheel"),
        ({"tensorrt_libs/libnvinfer.so.11": ""}, "pip download --no-deps tensorrt-cu13-bindings"),
        (
            {
                "tensorrt_bindings/tensorrt.so": "",
                "tensorrt_cu13_bindings-11.9.0.1.dist-info/WHEEL": "Tag: cp27-none-linux_x86_64",
            },
            "-m pip download --no-deps tensorrt_cu13_bindings==11.9.0.1",
        ),
    ],
    ids=["no-zip", "libraries", "other-python"],
)
def test_a_wrong_wheel_is_explained(add_table, tmp_path, files, complaint):
    wheel = tmp_path / "some.whl"
    wheel.write_text("<html>")
    if files:
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    result = add_table(wheel)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert not list(tmp_path.rglob("*.txt"))


CALLS_AN_UNCONFIRMED_SLOT = """
import ctypes, tensorrt as trt
runtime = trt.Runtime(trt.Logger())
word = lambda address: ctypes.c_uint64.from_address(address).value
part = word(word(id(runtime) + object.__basicsize__) + 8)
print(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(word(word(part) + 2 * 8))(part))
print(runtime.max_threads > 0)
"""


def test_a_slot_that_is_not_confirmed_is_refused_by_name(
    plain, serve, double_for_models, todays_bindings
):
    server = serve("--device", "cpu", "--library-path", double_for_models)
    words = [*plain.through(server), sys.executable, "-c", CALLS_AN_UNCONFIRMED_SLOT]
    result = run(words, todays_bindings.env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[-2:] == ["None", "True"]
    for part in ("IRuntime::getPImpl failed", "do not confirm this method", "add-table PATH"):
        assert part in result.stdout + result.stderr
