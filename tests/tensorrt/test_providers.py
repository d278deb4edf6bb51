"""ONNX Runtime's TensorRT provider loads only if the server will serve it."""

import sys

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.tensorrt import lay_out_double
from support.tree import TOP, run

ONNX_RUNTIME = TOP / "build/packages/onnxruntime-gpu"

LOADS = """
import ctypes, sys
try:
    print(ctypes.CDLL(sys.argv[1]).version())
except OSError:
    print("fell back")
"""

INFERS = """
import sys, numpy, onnxruntime
onnxruntime.disable_telemetry_events()
providers = ["TensorrtExecutionProvider", "CPUExecutionProvider"]
session = onnxruntime.InferenceSession(sys.argv[1], providers=providers)
[y] = session.run(None, {"x": numpy.array([[1, 2], [3, 4]], "f4")})
print(session.get_providers(), y.tolist())
"""


@pytest.fixture
def provider(plain, bindings, tmp_path):
    """A library of that name, which is linked with TensorRT."""
    path = tmp_path / "libonnxruntime_providers_tensorrt.so"
    library = plain.shim.with_name(f"libnvinfer.so.{bindings.release.partition('.')[0]}")
    source = "int getInferLibVersion(void); int version(void) { return getInferLibVersion(); }"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", library, "-o", path]
    run(compiler, input=source, check=True)
    return path


def test_a_provider_loads_if_its_tensorrt_is_served(
    plain, trt_server, transport, provider, bindings
):
    major, minor, patch = map(int, bindings.release.split("."))
    result = run([*plain.through(trt_server, *transport), sys.executable, "-c", LOADS, provider])
    assert (result.stdout, result.stderr) == (f"{major}{minor:02}{patch:02}\n", "")


@pytest.mark.parametrize("name", ["{0}/{1}", "{1}"], ids=["path", "search"])
def test_a_provider_does_not_load_if_the_server_lacks_tensorrt(plain, server, provider, name):
    program = [sys.executable, "-c", LOADS, name.format(provider.parent, provider.name)]
    result = run([*plain.through(server), *program], {"LD_LIBRARY_PATH": str(provider.parent)})
    assert result.stdout == "fell back\n"
    assert result.stderr.count("and the server has none") == 1


def test_a_provider_does_not_load_if_the_server_lacks_the_bindings_release(
    tree, plain, serve, provider, bindings, tmp_path
):
    other = lay_out_double(tree, bindings.release.partition(".")[0] + ".0.1", tmp_path / "other")
    words = plain.through(serve("--device", "cpu", "--library-path", other))
    result = run([*words, sys.executable, "-c", f"import tensorrt{LOADS}", provider], bindings.env)
    assert result.stdout == "fell back\n"
    assert f"needs TensorRT {bindings.release}, and the server has" in result.stderr


@pytest.mark.full
def test_onnx_runtime_falls_back_if_the_server_lacks_tensorrt(plain, server, tmp_path):
    if not ONNX_RUNTIME.exists():
        pytest.skip(f"{ONNX_RUNTIME} is missing; run deploy/setup --tests --full")
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 2])] for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "square", x, y)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    result = run(
        [*plain.through(server), sys.executable, "-c", INFERS, tmp_path / "model.onnx"],
        {"PYTHONPATH": str(ONNX_RUNTIME), "ORT_DISABLE_TELEMETRY": "1"},
    )
    square = np.linalg.matrix_power([[1.0, 2.0], [3.0, 4.0]], 2).tolist()
    assert result.stdout.endswith(f"['CPUExecutionProvider'] {square}\n"), result.stderr
    assert "needs TensorRT 10, and the server has none" in result.stderr
