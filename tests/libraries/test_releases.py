"""Which of a program's libraries rgpu replaces, and which of the server's it runs instead."""

import ctypes
import json
import re

import pytest
from support.libraries import compile_to, versioned_as
from support.tree import run

from . import api

NOT_INITIALIZED, NOT_SUPPORTED = 1, 15
ITS_OWN = 77


def programs_copy(path, major, has_check=True):
    """Its GetProperty fails with ITS_OWN."""
    stem = re.match(r"lib[a-zA-Z]+", path.name)[0]
    source = f"int {stem[3:]}GetProperty() {{ return {ITS_OWN}; }}"
    source += f'const char driver_function[] = "cuMemAlloc{"Async" * has_check}";'
    path.parent.mkdir(parents=True, exist_ok=True)
    return compile_to(path, source, "-shared", *versioned_as(path.parent, major, stem=stem))


def servers_copy(path, minor):
    source = (
        f"int cublasGetProperty(int which, int *v) {{ *v = which == 1 ? {minor} : 0; return 0; }}"
    )
    return compile_to(path, source, "-shared")


def ask_minor_version(path):
    """Twice, with the status."""
    get = getattr(ctypes.CDLL(path), re.search(r"lib(cu[a-zA-Z]+)[^/]*$", path)[1] + "GetProperty")
    minor = ctypes.c_int(-1)
    return [[get(1, ctypes.byref(minor)), minor.value] for _ in range(2)][1]


@pytest.mark.parametrize(
    ("name", "major", "has_check", "is_replaced"),
    [
        *(
            (f"{file}.{major}", major, True, True)
            for file, all in api.files().items()
            for major in all
        ),
        ("libcublas-1a2b3c.so.12.4", 12, True, True),
        ("libcublas.so", 13, True, True),
        ("libcublas.so", 11, True, False),
        ("libcublas.so.14", 14, True, False),
        ("libcudnn.so.8", 8, True, False),
        ("libcufft.so.10", 10, True, False),
        ("libcurand.so.10", 10, False, False),
        ("libcusolver.so.11", 11, False, False),
    ],
)
def test_the_file_decides_and_not_its_soname(spied, tmp_path, name, major, has_check, is_replaced):
    copy = programs_copy(tmp_path / "program" / name, major, has_check)
    for words in (str(copy), name):
        outcome = spied(ask_minor_version, words, env={"LD_LIBRARY_PATH": str(copy.parent)})
        assert (outcome.value[0], outcome.stderr) == (0 if is_replaced else ITS_OWN, "")


def test_a_linked_program_gets_ours_with_and_without_auditing(plain, server, tmp_path):
    copy = programs_copy(tmp_path / "libcublas.so.12", 12)
    source = (
        "int cublasGetProperty(int, int*); int main() { int v; return cublasGetProperty(0, &v); }"
    )
    program = compile_to(tmp_path / "program", source, copy, f"-Wl,-rpath,{tmp_path}")
    assert run([program]).returncode == ITS_OWN
    for flags in ([], ["--no-audit"]):
        assert run([*plain.through(server, *flags), program]).returncode == 0


@pytest.fixture
def choice(serve, inside, tmp_path):
    """Runs a program with one release of cuBLAS on a server with others, by their endings."""

    def try_out(wanted, offered):
        flags = []
        for index, (ending, minor) in enumerate(offered.items()):
            copy = servers_copy(tmp_path / f"{index}/libcublas.so.{ending}", minor)
            flags += ["--library-path", copy.parent]
        own = programs_copy(tmp_path / f"program/libcublas.so.{wanted}", wanted.partition(".")[0])
        return inside(serve("--device", "cpu", *flags), ask_minor_version, str(own))

    return try_out


@pytest.mark.parametrize(
    ("wanted", "minor"), [("12.4.5", 4), ("12.4.9", 4), ("12.5.0", 6), ("12.7.0", 8), ("12.9.0", 9)]
)
def test_the_programs_release_is_chosen_or_the_next_after_it(choice, wanted, minor):
    offered = {"12": 9, "12.8.0": 8, "12.4.5": 4, "12.6.1": 6, "13.7.0": 7}
    assert choice(wanted, offered).value == [0, minor]


@pytest.mark.parametrize(
    ("offered", "has"),
    [({"12.4.5": 4, "13.9.0": 9}, "12.4.5, 13.9.0"), ({"12": 4}, "12.4.0")],
    ids=["by name", "by asking"],
)
def test_an_older_library_gets_one_message_and_a_status(choice, offered, has):
    outcome = choice("12.8.3", offered)
    assert outcome.value == [NOT_INITIALIZED, -1]
    assert outcome.stderr == (
        f"rgpu: the program needs cuBLAS 12.8.3, and the server has {has}. On the server, run "
        "`rgpud libraries add PATH` with that release's wheel or image, or give rgpud its folder "
        "by --library-path\n"
    )


def test_a_wheels_release_is_that_of_its_package(plain, serve, inside, tmp_path):
    for side, release in [("program", "12.8.4.1"), ("server", "12.6.4.1")]:
        (tmp_path / side / f"nvidia_cublas_cu12-{release}.dist-info").mkdir(parents=True)
    own = programs_copy(tmp_path / "program/nvidia/cublas/lib/libcublas.so.12", 12)
    servers_copy(tmp_path / "server/nvidia/cublas/lib/libcublas.so.12", 6)
    server = serve("--device", "cpu", "--library-path", tmp_path / "server")
    assert "needs cuBLAS 12.8.4, and the server has 12.6.4." in (
        inside(server, ask_minor_version, str(own)).stderr
    )

    store = ["--store", tmp_path / "store"]
    run([plain.rgpud, "libraries", "add", *store, tmp_path / "server"], check=True)
    listed = json.loads(run([plain.rgpud, "libraries", "list", "--json", *store]).stdout)
    stored = [one for one in listed["releases"] if one["folder"].startswith(str(tmp_path))]
    assert [(one["family"], one["release"]) for one in stored] == [("cublas", "12.6.4")]


def solve_triangular():
    handle = api.make("cublasCreate_v2")
    return api.call("cublasStrsv_v2", handle, *[0] * 8)


def test_a_function_that_the_servers_library_lacks_names_itself(server, inside):
    outcome = inside(server, solve_triangular)
    assert outcome.value == NOT_SUPPORTED
    assert outcome.stderr == (
        "rgpu: cublasStrsv_v2 is not served: the CPU device has only matrix products; use a server "
        "with a GPU\n"
    )
