"""trt_infer.py on a user's models. The double computes them, with ONNX Runtime."""

import functools
import json
import sys

import numpy as np
import onnx
import pytest
from support import models
from support.pool import Station
from support.tensorrt import EXAMPLE, add_onnx_runtime, lay_out_double
from support.tree import TOP, run

pytestmark = pytest.mark.plain_only

both_bindings = pytest.mark.parametrize("which", ["bindings", "todays_bindings"])

PROGRAM = [sys.executable, EXAMPLE]

MIXED = """
<ir_version: 8, opset_import: ["": 17]>
mixed (float[n, 3] x, int32[n] shift, bool[1] keep) => (float16[n, 3] file, int64[2, ?] places) {
    axes = Constant<value = int64[1] {1}>()
    column = Unsqueeze(shift, axes)
    wide = Cast<to = 1>(column)
    sum = Add(x, wide)
    kept = Where(keep, sum, x)
    file = Cast<to = 10>(kept)
    positive = Relu(kept)
    places = NonZero(positive)
}
"""


@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_pretrained_model_over_tcp_with_a_token(
    name, plain, todays_bindings, double_for_models, tmp_path
):
    runs = models.pretrained_runs(name, tmp_path, batch=2)
    flags = ("--device", "cpu", "--library-path", double_for_models)
    station = Station(plain, tmp_path / "state", *flags)
    with station.server:
        env = todays_bindings.env | {"RGPU_TOKEN": station.token("tenant")}
        words = plain.through(station, "--transport", "tcp", "--stats", tmp_path / "stats")
        command = [*words, *PROGRAM, *runs.flags, "--save-outputs", tmp_path]
        assert run(command, todays_bindings.env).returncode != 0
        result = run(command, env)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert json.loads((tmp_path / "stats").read_text())["transport"] == "tcp"
    runs.check(tmp_path)


@pytest.fixture(scope="module")
def servers(plain, bindings, double_for_models, tmp_path_factory):
    older = add_onnx_runtime(lay_out_double(plain, bindings.release, tmp_path_factory.mktemp("m")))
    folders = ("--library-path", double_for_models, "--library-path", older)
    with plain.serve("--device", "cpu", *folders) as server:
        yield server


@pytest.fixture
def infer(plain, servers, todays_bindings, tmp_path):
    """Runs the example in a folder that has mixed.onnx."""
    onnx.save(onnx.parser.parse_model(MIXED), tmp_path / "mixed.onnx")

    def call(*flags, bindings=todays_bindings):
        return run([*plain.through(servers), *PROGRAM, *flags], bindings.env, cwd=tmp_path)

    return call


def lines_of(result):
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return [line for line in result.stdout.splitlines()[1:] if not line.startswith("time per")]


@both_bindings
def test_several_types_and_an_output_whose_size_depends_on_data(infer, which, request, tmp_path):
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    samples = [
        {"x": x[:rows], "shift": np.full(rows, shift, np.int32), "keep": np.array([True])}
        for rows, shift in ((2, 1), (500, 0), (1, -9))
    ]
    runs = models.Runs(tmp_path / "mixed.onnx", samples, tmp_path)
    chosen = request.getfixturevalue(which)
    lines = lines_of(infer(*runs.flags, "--save-outputs", "new/folder", bindings=chosen))
    assert lines[-1] == "places: 2x0 int64"
    runs.check(tmp_path / "new/folder")


def test_shapes_come_from_flags_and_a_saved_engine_keeps_their_range(infer):
    shapes = ("--shapes", "x:2x3,shift:2", "--shapes", "'x':5X3, *:5")
    lines = lines_of(infer("--onnx", "mixed.onnx", *shapes, "--check", "--save-engine", "engine"))
    assert lines[::4] == ["run 1: x 2x3, shift 2, keep 1", "run 2: x 5x3, shift 5, keep 1"]
    assert lines[3::4] == ["the outputs match ONNX Runtime's"] * 2
    lines = lines_of(infer("--load-engine", "engine", "--batch", "4"))
    assert lines[0] == "run 1: x 4x3, shift 4, keep 1"
    refused = infer("--load-engine", "engine", "--batch", "6")
    assert refused.stderr == "trt_infer.py: the engine takes x from 2x3 to 5x3, not 6x3\n"


def test_files_of_numpys_default_types_are_converted(infer, tmp_path):
    for name, values in {"x": [[0.5, -1, 2]], "shift": [3], "keep": [1]}.items():
        np.save(tmp_path / name, values)
    files = "x:x.npy, shift:shift.npy,keep:keep.npy"
    lines = lines_of(infer("--onnx", "mixed.onnx", "--inputs", files))
    assert lines[1] == "file: 1x3 float16, from 2 to 5"


RESHAPING = """
import common
common.start_device()
open("engine", "wb").write(common.reshaping().serialized())
"""


@both_bindings
def test_an_input_whose_values_are_sizes(infer, plain, servers, which, request, tmp_path):
    chosen = request.getfixturevalue(which)
    infer = functools.partial(infer, bindings=chosen)
    path = f"{chosen.env['PYTHONPATH']}:{TOP / 'tests/tensorrt/scenarios'}"
    builder = [*plain.through(servers), sys.executable, "-c", RESHAPING]
    run(builder, {"PYTHONPATH": path}, cwd=tmp_path, check=True)
    for rows in (3, 5):
        np.savez(tmp_path / f"{rows}.npz", x=np.arange(12), shape=[rows, -1])
    lines = lines_of(infer("--load-engine", "engine", "--inputs", "3.npz"))
    assert lines[1] == "y: 3x4 float32, from 0 to 11"
    assert "do not fit each other" in infer("--load-engine", "engine", "--inputs", "5.npz").stderr
    assert "are sizes. Give them with --inputs" in infer("--load-engine", "engine").stderr


def test_the_check_finds_another_models_outputs(infer, tmp_path):
    onnx.save(onnx.parser.parse_model(MIXED.replace("Add", "Mul")), tmp_path / "other.onnx")
    lines_of(infer("--onnx", "other.onnx", "--save-engine", "engine"))
    np.savez(tmp_path / "in.npz", x=[[1, 2, 3]], shift=[5], keep=[True])
    result = infer(
        "--onnx", "mixed.onnx", "--load-engine", "engine", "--inputs", "in.npz", "--check"
    )
    assert result.returncode == 1 and result.stderr.startswith("trt_infer.py: file: TensorRT gave")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--onnx absent.onnx", "No such file or directory: 'absent.onnx'"),
        ("--onnx halves.npy", "TensorRT could not parse halves.npy: "),
        ("--shapes y:1", "the model has no input y. It has x (?x3), shift (?), keep (1)"),
        ("--shapes x:2x4", "x takes ?x3, not 2x4"),
        ("--shapes x:-1x3", "'x:-1x3' is not like images:1x3x224x224"),
        ("--inputs halves.npy", "say which input a file is for, as NAME:FILE"),
        ("--inputs shift:halves.npy", "shift takes int32, which cannot hold the float64 values"),
        ("--inputs mixed.onnx", "mixed.onnx is not a file of numbers from numpy.save"),
        ("--shapes x:2x3,shift:5", "TensorRT could not run the engine"),
    ],
)
def test_bad_input_is_named(infer, tmp_path, flags, message):
    np.save(tmp_path / "halves", [0.5])
    result = infer("--onnx", "mixed.onnx", *flags.split())
    assert result.returncode != 0 and message in result.stderr, result.stderr
    assert "Traceback" not in result.stderr
