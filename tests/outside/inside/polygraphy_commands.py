"""The commands that docs/tensorrt.md gives in place of trtexec. $POLYGRAPHY is the program."""

import os
import sys

import pytest
from support.tensorrt import EXAMPLE
from support.tree import run

SHAPES = ["--trt-min-shapes", "images:[1,1,8,8]", "--trt-opt-shapes", "images:[8,1,8,8]"]
SHAPES += ["--trt-max-shapes", "images:[32,1,8,8]"]
BATCH = ["--input-shapes", "images:[8,1,8,8]"]


@pytest.fixture
def polygraphy(plain, serve, bindings, double, tmp_path):
    words = plain.through(serve("--device", "cpu", "--library-path", double), "--transport", "tcp")

    def output_of(*command):
        result = run([*words, *command], bindings.env, cwd=tmp_path)
        output = result.stdout + result.stderr
        assert result.returncode == 0 and "[E]" not in output, output
        # Polygraphy lets every engine run host code, which a server refuses with a warning.
        assert output.count("rgpu:") == output.count("[W] rgpu: IRuntime::setEngineHostCodeAllowed")
        return output

    output_of(sys.executable, EXAMPLE, "--steps", "1", "--save-onnx", "model.onnx")
    return lambda *arguments: output_of(os.environ["POLYGRAPHY"], *arguments)


def test_polygraphy_compares_with_onnx_runtime(polygraphy):
    output = polygraphy("run", "model.onnx", "--trt", "--onnxrt", *BATCH)
    assert "All outputs matched" in output


def test_polygraphy_converts_inspects_and_times(polygraphy):
    polygraphy("convert", "model.onnx", "-o", "model.engine", *SHAPES)
    assert "max=(32, 1, 8, 8)" in polygraphy("inspect", "model", "model.engine")
    polygraphy("run", "model.onnx", "--onnxrt", *BATCH, "--save-outputs", "expected.json")
    output = polygraphy("run", "model.engine", "--trt", *BATCH, "--load-outputs", "expected.json")
    assert "All outputs matched" in output
    timing = ["--sequential-runners", "--warm-up", "2", "--iterations", "10"]
    output = polygraphy("run", "model.engine", "--trt", *BATCH, *timing)
    assert "Average inference time" in output


def test_polygraphy_keeps_an_engine_and_a_timing_cache(polygraphy, tmp_path):
    keep = ["--save-engine", "model.engine", "--save-timing-cache", "timings"]
    polygraphy("run", "model.onnx", "--trt", *keep)
    output = polygraphy("run", "model.onnx", "--trt", "--load-timing-cache", "timings", "-vv")
    assert "The timing cache had 7 layers" in output
    assert (tmp_path / "model.engine").read_bytes().startswith(b"rgpu double")
