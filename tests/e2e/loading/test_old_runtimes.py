"""The private tables that old runtimes need, and what a user of a newer one is told."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support.libraries import compile_to, versioned_as
from support.tree import run

# Asks for the table of the driver check, as NVIDIA's runtime does at its first call.
CHECKS_THE_DRIVER = r"""
#include <string.h>
int cuGetExportTable(const void **, const void *);
int cudaMalloc(void) {
  static const char id[] = "\xd4\x08\x20\x55\xbd\xe6\x70\x4b\x8d\x34\xba\x12\x3c\x66\xe1\xf2";
  char copy[16];
  const void *table = id;
  const int result = cuGetExportTable(&table, ID_IS_ON_THE_STACK ? memcpy(copy, id, 16) : id);
  return table == NULL ? result : 0;
}
"""


@pytest.mark.parametrize(
    "case", ["start_a_runtime", "keep_values_in_contexts", "load_modules", "serve_cufft"]
)
def test_private_tables(tree, server, mode, case):
    command = [*tree.through(server), tree.program("remote_cases"), f"private_tables_{case}", "1"]
    result = run(command, mode)
    assert (result.stdout, result.stderr) == ("passed\n", "")


def test_relocatable_code_is_linked_for_a_device_that_has_no_cubin(tree, server):
    case = [tree.program("remote_cases"), "private_tables_link_for_a_new_device"]
    result = run([*tree.through(server), *case])
    assert (result.stdout, result.stderr) == ("passed\n", "")


def test_a_slot_that_is_not_served_names_itself(tree, server):
    case = [tree.program("remote_cases"), "private_tables_refuse_other_slots"]
    result = run([*tree.through(server), *case])
    assert result.stdout == "passed\n" and "function 12 of a private table" in result.stderr


def test_a_start_sends_no_code_for_other_devices_and_waits_for_no_function(tree, server, tmp_path):
    def stats(name, number):
        case = [tree.program("remote_cases"), f"private_tables_{name}", number]
        run([*tree.through(server, "--stats", tmp_path / "stats"), *case], check=True)
        return json.loads((tmp_path / "stats").read_text())

    assert stats("load_modules", "20")["bytes_sent"] < 1 << 20
    none, three = (stats("find_every_function", count)["round_trips"] for count in "03")
    assert none == three


@pytest.mark.parametrize(
    ("path", "release", "flags", "words"),
    [
        ("libmine.so", None, [], "linked in statically, which runs only on NVIDIA's own driver"),
        ("on/the/stack.so", None, [], "nvcc -cudart shared"),
        ("site-packages/cuda/bindings/_bindings/cyruntime.so", None, [], "'cuda-python<12.9'"),
        ("site-packages/cupy_backends/cuda/api/runtime.so", None, [], "Use CuPy 14.3"),
        ("trtexec", None, [], "Use Polygraphy"),
        ("libnvinfer.so.8", None, [], "TensorRT 10 and 11"),
        ("libcublas.so.11", None, [], "main libraries of CUDA 12 and 13"),
        ("libnppc.so.13", None, [], "Use its release for CUDA 11.1 or older"),
        ("libnccl.so.2", None, [], "does not serve NCCL. Use gloo"),
        ("libcufile.so.0", None, ["--no-audit"], "does not serve cuFile"),
        ("libcudss.so.0", None, [], "does not serve cuDSS"),
        ("libcusparseLt.so.0", None, [], "does not serve cuSPARSELt"),
        ("libnvshmem_host.so.3", None, [], "does not serve NVSHMEM"),
        ("libcudart.so.11.0", "11.0", [], "11.2 to 11.8, which runs only on NVIDIA's own driver"),
        ("libcudart-5e3f.so.11.0", "11.0", [], "those yet. Use CUDA 12 or 13, or 11.1 or older"),
        ("libcudart.so.14", "14", [], "does not replace this release yet"),
        ("libcudart-5e3f.so.12", "12", ["--no-audit"], "without --no-audit"),
    ],
)
def test_the_driver_check_is_refused_and_explained(
    plain, server, tmp_path, path, release, flags, words
):
    options = [f"-DID_IS_ON_THE_STACK={'stack' in path:d}", plain.shim]
    options += versioned_as(tmp_path, release, Path(path).name) if release else []
    library = compile_to(tmp_path / path, CHECKS_THE_DRIVER, "-shared", *options)
    script = f"import ctypes; f = ctypes.CDLL('{library}').cudaMalloc; print(f(), f())"
    result = run([*plain.through(server, *flags), sys.executable, "-c", script])
    [line] = result.stderr.splitlines()
    assert result.stdout == "801 801\n"
    assert line.startswith(f"rgpu: {library} ") and words in line


WAITS_AFTER_A_REFUSAL = """
import ctypes, sys
cu, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
def start():
    cu.cuInit(0), cu.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cu.cuCtxSetCurrent(context)
if sys.argv[2] == "has a context":
    start()
ctypes.CDLL(sys.argv[1]).cudaMalloc()
start()
print(cu.cuCtxSynchronize(), cu.cuDevicePrimaryCtxReset_v2(0), start() or cu.cuCtxSynchronize())
"""


@pytest.mark.parametrize("when", ["has a context", "makes one later"])
def test_a_refused_runtime_fails_the_next_wait_unless_it_is_exempt(plain, server, tmp_path, when):
    def waits(name, env=None):
        options = ["-shared", "-DID_IS_ON_THE_STACK=0", plain.shim]
        library = compile_to(tmp_path / name, CHECKS_THE_DRIVER, *options)
        script = [sys.executable, "-c", WAITS_AFTER_A_REFUSAL, library, when]
        result = run([*plain.through(server), *script], env)
        return result.stdout, result.stderr.splitlines()[1:]

    codes, [line] = waits("libmine.so")
    assert codes == "719 0 719\n" and line.endswith("set RGPU_EXEMPT_RUNTIMES=libmine.so")
    assert waits("libmine.so", {"RGPU_EXEMPT_RUNTIMES": "libother.so,"})[0] == codes
    assert waits("libmine.so", {"RGPU_EXEMPT_RUNTIMES": "libother.so, libmine.so"}) == (
        "0 0 0\n",
        [],
    )
    assert waits("libnccl.so.2") == ("0 0 0\n", [])


def test_nvidias_static_runtime_gets_one_message_and_an_error(plain, server, tmp_path):
    source = """#include <cstdio>
    int main() {
      void *p;
      for (int i = 1; i < 3; i++) std::printf("%d", cudaMalloc(&p, i) != cudaSuccess);
    }
    """
    (tmp_path / "a.cu").write_text(source)
    folder = Path(shutil.which("nvcc")).parents[1] / "lib"
    run(["nvcc", "a.cu", f"-L{folder}"], cwd=tmp_path, check=True)
    result = run([*plain.through(server), "./a.out"], cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (0, "11")
    assert f"{tmp_path}/a.out has NVIDIA's CUDA runtime" in line and "-cudart shared" in line
