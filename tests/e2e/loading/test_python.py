"""cuda-python's `runtime` module on our runtime, and Python programs that do not use it."""

import shutil
import sys

import pytest
from support.tree import TOP, run

PROGRAM = TOP / "tests/programs/cuda_python_program.py"
PER_THREAD = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
INNER = "cuda.bindings._bindings.cyruntime"


@pytest.fixture
def under(plain, server):
    return plain.through(server)


def release(major):
    """The environment that selects a release of cuda-bindings."""
    if major == 13:
        return {}
    folder = TOP / "build/cuda-bindings12"
    if not (folder / "cuda/bindings").exists():
        pytest.skip("cuda-bindings 12.9.0 is not in build/; run deploy/setup --tests")
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("per_thread", [False, True])
@pytest.mark.parametrize(("major", "version"), [(12, 12090), (13, 13000)])
def test_the_runtime_module_runs_on_our_runtime(under, major, version, per_thread):
    settings = release(major) | {PER_THREAD: str(int(per_thread))}
    result = run([*under, sys.executable, PROGRAM], settings)
    assert result.stdout.splitlines() == [
        "copied [7, 7, 2, 3] 999",
        "error cudaErrorInvalidValue",
        "device rgpu CPU device",
        "captured True",
        "channel 16",
        f"per-thread {per_thread}",
        f"version {version} {version}",
        "interop cudaErrorNotSupported",
    ], result.stderr
    [line] = result.stderr.splitlines()
    assert line.startswith("rgpu: cudaGraphicsUnregisterResource is not supported")


def test_the_old_name_works_in_a_subprocess_without_auditing(plain, server):
    inner = "from cuda import cudart; print(*map(int, cudart.cudaGetDeviceCount()))"
    outer = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    result = run([*plain.through(server, "--no-audit"), sys.executable, "-c", outer], release(12))
    assert result.stdout == "0 1\n", result.stderr


def test_the_runtime_may_be_imported_before_the_package_has_its_version(under):
    script = """import cuda.bindings; del cuda.bindings.__version__
from cuda.bindings import runtime
print(int(runtime.cudaMalloc(8)[0]))"""
    result = run([*under, sys.executable, "-c", script])
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_a_function_that_our_runtime_lacks_fails_by_name(under):
    script = f"""
import ctypes, {INNER} as inner
from _rgpu.cuda_runtime import table_like
newer = inner.__pyx_capi__ | {{"_cudaOfTomorrow": inner.__pyx_capi__["_cudaGetLastError"]}}
address = ctypes.pythonapi.PyCapsule_GetPointer
address.restype = ctypes.c_void_p
capsule = ctypes.py_object(table_like(newer, "13")["_cudaOfTomorrow"])
function = ctypes.CFUNCTYPE(ctypes.c_int)(address(capsule, b"cudaError_t (void)"))
print(function(), function())
"""
    result = run([*under, sys.executable, "-c", script])
    assert result.stdout == "801 801\n", result.stderr
    [line] = result.stderr.splitlines()
    assert line.startswith("rgpu: cudaOfTomorrow is not supported")


@pytest.mark.parametrize(
    ("flags", "start"), [([], "cuda.bindings._version.__version__ = '14.0.0'"), (["-I"], "")]
)
def test_an_unknown_release_or_an_isolated_python_gets_the_message(under, flags, start):
    script = f"""import cuda.bindings; {start}
from cuda.bindings import runtime
print(runtime.cudaMalloc(8)[0] != 0)"""
    result = run([*under, sys.executable, *flags, "-c", script])
    assert result.stdout == "True\n", result.stderr
    [line] = result.stderr.splitlines()
    assert "cuda/bindings" in line and "PYTHONPATH" in line and "-I" in line


@pytest.mark.parametrize("own", [None, "print('mine')", "import missing_module"])
@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_other_programs_see_only_the_hook(under, tmp_path, python, own):
    if not shutil.which(python):
        pytest.skip(f"there is no {python}")
    if own:
        (tmp_path / "sitecustomize.py").write_text(own)
    script = """import sys
print(sys.path, sys.modules.get("sitecustomize"), sorted(set(sys.modules) - {"_rgpu"}))"""
    alone, ours = (
        run([*words, python, "-c", script], {"PYTHONPATH": str(tmp_path)}) for words in ([], under)
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (0, alone.stdout, alone.stderr)


def test_python_writes_nothing_into_the_installation(plain, under):
    script = "from cuda.bindings import runtime"
    run([*under, sys.executable, "-c", script], {"PYTHONDONTWRITEBYTECODE": ""}, check=True)
    assert not list((plain.root / "lib/rgpu/python").rglob("*.pyc"))
