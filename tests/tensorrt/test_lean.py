"""NVIDIA's own lean runtime has the same plugin creators directly and in the worker."""

import shutil
import sys

import pytest
from support.products import RTX, Product
from support.tree import run, without_device_lines

RELEASES = ["10.16", pytest.param("11.1", marks=pytest.mark.full), "11.4"]
one_release = pytest.mark.parametrize("lean", ["10.16"], indirect=True)


@pytest.fixture(params=RELEASES)
def lean(request):
    product = Product(f"tensorrt-lean-{request.param}")
    if product.absence:
        pytest.skip(product.absence)
    return product


@pytest.fixture
def plugin(lean):
    """The plugin library that comes with it, which exports getCreators."""
    return next(lean.libraries.glob("libnvinfer_vc_plugin.so.*"))


@pytest.fixture
def plugins(lean, tmp_path):
    """An empty plugins/, in a folder for --library-path."""
    (tmp_path / "plugins").mkdir()
    for library in lean.libraries.glob("*.so.*"):
        (tmp_path / library.name).symlink_to(library)
    return tmp_path / "plugins"


@pytest.fixture
def directly(lean):
    def report(*libraries):
        found, _ = lean.run([], "lean.py", *libraries)
        assert found.pop("runs_here")
        return found

    return report


@pytest.fixture
def remotely(lean, plain, serve, plugins):
    server = serve("--device", "cpu", "--library-path", plugins.parent)

    def report(*libraries):
        found, stderr = lean.run(plain.through(server), "lean.py", *libraries)
        assert not found.pop("runs_here")
        return found, without_device_lines(stderr)

    return report


def names(report):
    return {name for name, *_ in report["creators"]}


def test_the_lean_runtime_lists_its_creators(directly, remotely, plugin):
    for libraries in ([], [plugin], [plugin, plugin]):
        assert remotely(*libraries) == (directly(*libraries), "")
    assert names(directly(plugin)) - names(directly()) == {"ROIAlign_TRT"}


def test_the_lean_runtime_registers_a_library_in_plugins(directly, remotely, plugin, plugins):
    shutil.copy(plugin, plugins / "libroi.so.1")
    (plugins / "libroi.so").symlink_to("libroi.so.1")
    found, stderr = remotely()
    assert (found["creators"], stderr) == (directly(plugin)["creators"], "")

    # A program that loads it too cannot tell that the server was first.
    assert remotely("/opt/libroi.so", "/opt/libroi.so") == (directly(plugin, plugin), "")


@one_release
def test_a_library_in_plugins_that_cannot_be_registered_is_named(
    directly, remotely, plugin, plugins
):
    for name in ("libfirst.so", "libsecond.so"):
        shutil.copy(plugin, plugins / name)
    (plugins / "libdamaged.so").write_bytes(plugin.read_bytes()[:10])
    source = "void absent(void); __attribute__((constructor)) void start(void) { absent(); }"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", plugins / "libunfinished.so"]
    run(compiler, input=source, check=True)

    found, stderr = remotely()
    assert found["creators"] == directly(plugin)["creators"]
    damaged, second, unfinished = stderr.splitlines()
    assert "libdamaged.so is left out" in damaged and "too short" in damaged
    assert "libsecond.so is left out: IPluginRegistry::loadLibrary failed" in second
    assert "libunfinished.so is left out" in unfinished and "undefined symbol: absent" in unfinished


# It finds getPluginRegistry without being linked with the runtime. The slot is the table's.
REGISTERS_ITSELF = """
#include <dlfcn.h>
void** getPluginRegistry(void);
void** getCreators(int* count) {
  return ((void** (*)(int*))dlsym(dlopen(PLUGIN, RTLD_NOW), "getCreators"))(count);
}
__attribute__((constructor)) static void start(void) {
  int count;
  void** registry = getPluginRegistry();
  (*(void (***)(void*, void*, char*))registry)[12](registry, *getCreators(&count), "");
}
"""


@one_release
def test_a_library_in_plugins_may_both_register_and_list_its_creators(
    directly, remotely, plugin, plugins
):
    compiler = ["cc", "-shared", "-fPIC", f'-DPLUGIN="{plugin}"', "-x", "c", "-", "-ldl"]
    run([*compiler, "-o", plugins / "libboth.so"], input=REGISTERS_ITSELF, check=True)
    found, stderr = remotely()
    assert (found["creators"], stderr) == (directly(plugin)["creators"], "")


@one_release
def test_the_lean_runtime_is_served_from_its_wheel(lean, directly, tree, plain, serve, tmp_path):
    run([tree.rgpud, "libraries", "add", lean.wheel, "--store", tmp_path], check=True)
    server = serve("--device", "cpu", "--store", tmp_path)
    found, _ = lean.run(plain.through(server), "lean.py")
    assert found["creators"] == directly()["creators"]


@one_release
def test_a_c_program_gets_the_release_on_its_search_path(lean, plain, serve, tmp_path):
    library = lean.libraries / "libnvinfer_lean.so.10"
    source = """#include <stdio.h>
        int getInferLibVersion(void);
        void* createLeanRuntime(void);
        int main(void) { printf("%d %d", getInferLibVersion(), createLeanRuntime() == NULL); }"""
    compiler = ["cc", "-x", "c", "-", "-x", "none", library, "-o", tmp_path / "program"]
    run(compiler, input=source, check=True)
    words = [*plain.through(serve("--device", "cpu", "--library-path", lean.folder)), compiler[-1]]
    newest = run(words)
    assert newest.stdout == "101601 1"
    assert newest.stderr == "rgpu: createLeanRuntime failed: it is not served\n"

    (tmp_path / f"{library.name}.3.0").touch()
    (tmp_path / library.name).symlink_to(f"{library.name}.3.0")
    older = run(words, {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "needs lean TensorRT 10.3.0, and the server has 10.16.1" in older.stderr


@one_release
def test_the_full_runtime_does_not_replace_the_lean_one(lean, plain, trt_server):
    program = "import tensorrt_lean_bindings as trt; trt.Runtime(trt.Logger())"
    env = {"PYTHONPATH": str(lean.folder)}
    result = run([*plain.through(trt_server), sys.executable, "-c", program], env)
    assert "needs lean TensorRT 10.16.1, and the server has none" in result.stderr
    assert result.returncode == 1


@one_release
def test_a_second_product_in_a_process_is_refused(lean, plain, serve):
    if RTX.absence:
        pytest.skip(RTX.absence)
    program = (
        "import tensorrt_lean_bindings as lean, tensorrt_rtx_bindings as rtx;"
        "lean.get_plugin_registry(); rtx.Builder(rtx.Logger())"
    )
    server = serve("--device", "cpu", "--library-path", lean.folder)
    env = {"PYTHONPATH": f"{lean.folder}:{RTX.folder}"}
    result = run([*plain.through(server), sys.executable, "-c", program], env)
    assert "of TensorRT-RTX 1, and this process already uses lean TensorRT 10.16.1" in result.stderr
    assert result.returncode == 1
