"""Which library a program gets under `rgpu run`, however it asks for one."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.libraries import compile_to, versioned_as
from support.tree import children, run

# Prints the major version of each runtime that it is given. A fake's is negative.
OPENS = """
import ctypes, sys
for name in sys.argv[1:]:
    version = ctypes.c_int()
    try: ctypes.CDLL(name).cudaRuntimeGetVersion(ctypes.byref(version))
    except OSError: print("missing")
    else: print(int(version.value / 1000))
"""

ASKS = """
int cudaRuntimeGetVersion(int*), printf(const char*, ...);
int ask(void) { int version = 0; cudaRuntimeGetVersion(&version); return version / 1000; }
int main(void) { printf("%d\\n", ask()); }
"""


@pytest.fixture
def under(plain, server):
    return plain.through(server)


@pytest.fixture
def preloading(plain, server):
    return plain.through(server, "--no-audit")


def fake_runtime(path, release, soname=None):
    source = f"int cudaRuntimeGetVersion(int *v) {{ *v = -1000 * {release}; return 0; }}"
    return compile_to(path, source, "-shared", *versioned_as(path.parent, release, soname))


def opened(under, *names, env=None):
    result = run([*under, sys.executable, "-c", OPENS, *names], env)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.parametrize("major", [12, 13])
@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_a_linked_program_gets_our_runtime(under, preloading, tmp_path, major, tags):
    library = fake_runtime(tmp_path / f"libcudart.so.{major}", major)
    program = compile_to(tmp_path / "program", ASKS, library, f"-Wl,{tags},-rpath,{tmp_path}")
    assert run([program]).stdout == f"-{major}\n"
    for _ in ("on disk", "not on disk"):
        assert [run([*words, program]).stdout for words in (under, preloading)] == [
            f"{major}\n"
        ] * 2
        library.unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["libcudart.so", "libcudart.so.11.0", "libcudart-1a2b3c.so.12.4"])
@pytest.mark.parametrize(
    ("release", "expected"),
    [("10.1", "-10"), ("11.0", "-11"), ("12", "12"), ("13", "13"), ("14", "-14")],
)
def test_the_file_decides_and_not_its_name(under, tmp_path, name, release, expected):
    library = fake_runtime(tmp_path / name, release, soname=name)
    assert opened(under, library) == [expected]
    assert opened(under, name, env={"LD_LIBRARY_PATH": str(tmp_path)}) == [expected]


def test_a_runtime_that_is_not_on_disk(under):
    names = ["libcudart.so.12", "/absent/libcudart.so.13", "libcudart.so.12.99"]
    assert [opened(under, name) for name in names] == [["12"], ["13"], ["12"]]
    others = ["libcudart.so.1", "libcudart.so.120", "/absent/libcudart_static.so", "libcuda-x.so"]
    assert opened(under, *others) == ["missing"] * 4


def test_a_second_runtime_opens_only_if_it_is_on_disk(under, tmp_path):
    if "libcudart.so.12" in run(["/sbin/ldconfig", "-p"], check=True).stdout:
        pytest.skip("this machine has the runtime of CUDA 12 installed")
    names = ["libcudart.so.13", "libcudart.so.12", "/absent/libcudart.so.12", "libcudart.so.13"]
    assert opened(under, *names, env={"LD_LIBRARY_PATH": ""}) == ["13", "missing", "missing", "13"]
    others = ["libcudart.so.12", "/absent/libcudart.so.13", "/absent/libcudart.so"]
    assert opened(under, *others) == ["12", "missing", "12"]

    library = fake_runtime(tmp_path / "libcudart.so.12", 12)
    assert opened(under, names[0], library) == ["13", "12"]
    assert opened(under, *names[:2], env={"LD_LIBRARY_PATH": str(tmp_path)}) == ["13", "12"]


def test_a_library_gets_the_runtime_that_it_is_linked_with_beside_another(under, tmp_path):
    library = fake_runtime(tmp_path / "libcudart.so.12", 12)
    extension = compile_to(tmp_path / "extension.so", ASKS, "-shared", library)
    library.unlink()
    assert opened(under, "libcudart.so.13", extension) == ["13", "12"]


# As cudnn-frontend does, which throws if it finds both.
PROBES = """
void* dlopen(const char*, int);
int count(void) { return !!dlopen("libcudart.so.12", 2) + !!dlopen("libcudart.so.13", 2); }
"""


@pytest.mark.parametrize("installed", [12, 13])
def test_a_library_that_tries_both_runtimes_finds_one(under, tmp_path, installed):
    fake_runtime(tmp_path / f"libcudart.so.{installed}", installed)
    prober = compile_to(tmp_path / "prober.so", PROBES, "-shared")
    script = f"import ctypes; print(ctypes.CDLL('{prober}').count())"
    result = run([*under, sys.executable, "-c", script], {"LD_LIBRARY_PATH": str(tmp_path)})
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_what_is_no_library_is_left_to_the_loader(under, tmp_path):
    whole = fake_runtime(tmp_path / "whole", 12).read_bytes()
    names = [tmp_path / f"libcudart.{size}.so.12" for size in (0, 20, 70)]
    for name in names:
        name.write_bytes(whole[: int(name.suffixes[0][1:])])
    assert opened(under, *names) == ["missing"] * 3


@pytest.mark.parametrize("found_by", ["run path", "soname", "absolute path"])
def test_wheels_with_renamed_copies_share_one_runtime(under, tmp_path, found_by):
    """Each wheel has an extension and its own copy, and ours is loaded before either."""
    script = "import ctypes as c; first = c.CDLL('libcudart.so.12')\n"
    for wheel in ("one", "two"):
        (tmp_path / wheel).mkdir()
        copy = tmp_path / wheel / f"libcudart.{wheel}1f.so.12"
        fake_runtime(copy, 12, soname=copy if found_by == "absolute path" else copy.name)
        run_path = ["-Wl,-rpath,$ORIGIN"] if found_by == "run path" else []
        extension = compile_to(copy.with_name("extension.so"), ASKS, "-shared", copy, *run_path)
        if found_by == "soname":
            script += f"assert c.CDLL('{copy}')._handle == first._handle\n"
        script += f"print(c.CDLL('{extension}').ask())\n"
    if found_by == "absolute path":
        # The loader cannot be given ours a second time, but it binds to the one in view.
        script = script.replace("12')", "12', c.RTLD_GLOBAL)", 1)
    result = run([*under, sys.executable, "-c", script])
    assert (result.stdout, result.stderr) == ("12\n12\n", "")


def test_without_auditing_old_runtimes_are_left_alone(preloading, tmp_path):
    library = fake_runtime(tmp_path / "libcudart.so.10.1", "10.1")
    program = compile_to(tmp_path / "program", ASKS, library, f"-Wl,-rpath,{tmp_path}")
    assert run([*preloading, program]).stdout == "-10\n"
    assert run([*preloading, "sh", "-c", 'echo "$LD_AUDIT$GLIBC_TUNABLES"']).stdout == "\n"


@pytest.mark.parametrize(
    ("name", "start"), [("libcuda.so", "cuInit"), ("libnvidia-ml.so", "nvmlInit_v2")]
)
def test_the_drivers_libraries_are_replaced_by_any_path(under, tmp_path, name, start):
    stub = compile_to(tmp_path / f"{name}.595.45", f"int {start}() {{ return 34; }}", "-shared")
    script = f"import ctypes, sys; print(*(ctypes.CDLL(n).{start}(0) for n in sys.argv[1:]))"
    names = [stub, f"/absent/{name}.1", f"/absent/{name}", name, f"{name}.1"]
    assert run([*under, sys.executable, "-c", script, *names]).stdout == "0 0 0 0 0\n"


@pytest.mark.parametrize("place", ["with a space", "long" * 60])
def test_an_installation_in_an_awkward_place(plain, server, tmp_path, place):
    for folder in ("bin", "lib"):
        shutil.copytree(plain.root / folder, tmp_path / place / folder, symlinks=True)
    for flags in ([], ["--no-audit"]):
        words = [tmp_path / place / "bin/rgpu", *plain.through(server, *flags)[1:]]
        assert [opened(words, f"libcudart.so.{major}") for major in (12, 13)] == [["12"], ["13"]]


def environment_of(words, **own):
    return dict(
        line.split("=", 1) for line in run([*words, "env", "-0"], own).stdout.split("\0")[:-1]
    )


def test_a_nested_run_replaces_the_outer_ones_settings(under, preloading):
    own = {"GLIBC_TUNABLES": "glibc.malloc.perturb=1", "NVCC_APPEND_FLAGS": "-O2"}
    for inner in (under, preloading):
        alone = environment_of(inner, **own) | {"RGPU_LEASE": ""}
        assert alone["GLIBC_TUNABLES"].endswith("glibc.malloc.perturb=1")
        assert alone["NVCC_APPEND_FLAGS"] == "-O2 -cudart=shared"
        for outer in (under, preloading):
            assert environment_of([*outer, *inner], **own) | {"RGPU_LEASE": ""} == alone


@pytest.mark.parametrize("flags", [[], ["--no-audit"]])
def test_workers_inherit_nothing(plain, server, launch, flags):
    """A private server under another `rgpu run` loads the real driver, and not the shim."""
    script = (
        "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); print('ready', flush=True); input()"
    )
    inner = [plain.rgpu, "run", "--local", "--device", "cpu", "--", sys.executable, "-c", script]
    process = launch([*plain.through(server, *flags), *inner])
    [worker] = [pid for pid in descendants(process.pid) if read(pid, "comm") == "rgpu-worker\n"]
    libraries = read(worker, "maps")
    assert str(plain.cpu_device) in libraries
    for ours in ("rgpu/shim", "rgpu/runtime", "rgpu-audit", "optional_static_tls"):
        assert ours not in libraries + read(worker, "environ")


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def read(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def test_nvcc_links_the_shared_runtime(under, tmp_path):
    (tmp_path / "a.cu").write_text("int main() { int n = 0; return cudaGetDeviceCount(&n) + n; }")
    folder = Path(shutil.which("nvcc")).parents[1] / "lib"
    result = run([*under, "sh", "-c", f"nvcc a.cu -L'{folder}' && ./a.out"], cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "")


@pytest.mark.parametrize("flag", ["-ptx", "-cubin", "-c", "-cudart=shared"])
def test_nvcc_is_otherwise_unchanged(under, tmp_path, flag):
    def steps(words):
        result = run([*words, "nvcc", "--dryrun", "--keep", flag, "a.cu"], cwd=tmp_path, check=True)
        assert "warning" not in result.stderr
        return [line for line in result.stderr.splitlines() if not re.match(r"#\$ \w+ ?=", line)]

    (tmp_path / "a.cu").touch()
    assert steps(under) == steps([])


def test_the_users_choice_of_runtime_for_nvcc_is_kept(under):
    assert "NVCC_APPEND_FLAGS" not in environment_of(under, NVCC_PREPEND_FLAGS="-g --cudart none")
    kept = environment_of(under, NVCC_APPEND_FLAGS="-cudart=static")
    assert kept["NVCC_APPEND_FLAGS"] == "-cudart=static"


def test_the_audit_module_needs_nothing(plain):
    module = plain.root / "lib/rgpu/librgpu-audit.so"
    assert "NEEDED" not in run(["objdump", "-p", module], check=True).stdout
    assert run(["nm", "-D", "--undefined-only", module], check=True).stdout == ""


def test_cufile_loads_in_silence_and_fails_by_name(under, tmp_path):
    copy = compile_to(tmp_path / "libcufile.so.0", "int cuFileRead() { return 0; }", "-shared")
    script = f"import ctypes; cufile = ctypes.CDLL('{copy}')\n"
    assert run([*under, sys.executable, "-c", script], check=True).stderr == ""
    script += "print(cufile.cuFileDriverOpen(), cufile.cuFileRead())"
    result = run([*under, sys.executable, "-c", script])
    assert result.stdout == "5007 -5007\n"
    [line] = result.stderr.splitlines()
    assert line.startswith("rgpu: cuFileDriverOpen fails: rgpu does not serve cuFile. Read into")
