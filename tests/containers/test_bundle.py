"""What is in dist/rgpu-client.tar.gz, and what it leaves alone in a program."""

import re
import sys

import pytest
from support.tree import TOP, Tree, run

PROVIDERS = {"vmw_pvrdma", "mlx5", "mlx4", "rxe", "efa"}
OF_GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"}
OF_GLIBC |= {"ld-linux-x86-64.so.2"}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def binaries_in(folder):
    return [path for path in files_in(folder) if path.read_bytes().startswith(b"\x7fELF")]


def test_it_needs_only_glibc_2_17(bundle):
    own = {path.name for path in bundle.rglob("*")}
    headers = run(["objdump", "-p", *binaries_in(bundle)], check=True).stdout
    assert set(re.findall(r"NEEDED +(\S+)", headers)) - own <= OF_GLIBC
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 17


def test_it_has_the_providers_and_the_licences(bundle):
    files = (bundle / "lib/rgpu/verbs/providers").iterdir()
    assert {file.name.split("-")[1] for file in files} >= PROVIDERS
    licences = bundle / "share/doc/rgpu/licences"
    assert "OpenIB" in (licences / "rdma-core/LICENSE.txt").read_text()
    assert "LESSER GENERAL PUBLIC" in (licences / "libnl/COPYING").read_text()
    assert "Apache License" in (licences / "common-licenses/Apache-2.0").read_text()
    assert all((licences / name).stat().st_size for name in ("openssl", "protobuf", "zstd", "gcc"))


def test_each_binary_is_rgpus_or_of_rdma_core_and_names_no_folder_of_the_build(bundle):
    def build_id(path):
        return re.findall(r"Build ID: (\w+)", run(["readelf", "-n", path]).stdout)

    for path in binaries_in(bundle):
        inner = path.relative_to(bundle)
        if not inner.is_relative_to("lib/rgpu/verbs"):
            assert build_id(path) == build_id(TOP / "build" / inner) != []
        assert bytes(TOP / "build/portable") not in path.read_bytes(), inner
    assert not (bundle / "bin/rgpud").exists()


def test_every_provider_loads_and_binds_only_to_the_private_rdma_core(bundle, tmp_path):
    """Even where a program has put another before it, as an MPI does."""
    script = """if True:
        import ctypes, glob, sys
        ctypes.CDLL("libibverbs.so.1", ctypes.RTLD_GLOBAL)
        for path in sys.argv[1] + "/rg-ibverbs.so.1", *glob.glob(sys.argv[1] + "/providers/*"):
            ctypes.CDLL(path)"""
    folder = bundle / "lib/rgpu/verbs"
    trace = run([sys.executable, "-c", script, folder], {"LD_DEBUG": "bindings"}, check=True).stderr
    pairs = set(re.findall(r"binding file (.+?) \[0\] to (.+?) \[0\]", trace))
    users = {user for user, _ in pairs if user.startswith(str(folder))}
    assert len(users) == len(binaries_in(folder))
    others = {source.rpartition("/")[2] for user, source in pairs if user in users}
    others -= {path.name for path in folder.rglob("*")}
    assert others <= OF_GLIBC | {sys.executable.rpartition("/")[2]}


def test_the_example_runs_through_it(bundle, server):
    example = [sys.executable, TOP / "docs/examples/infer.py"]
    result = run([*Tree(bundle).through(server, "--transport", "tcp"), *example])
    assert (result.returncode, result.stderr) == (0, "") and "match NumPy" in result.stdout


def test_local_says_that_it_needs_the_server(bundle, plain):
    command = [bundle / "bin/rgpu", "run", "--local", "--device", "cpu", "--", "/bin/true"]
    result = run(command, {"PATH": "/nonexistent"})
    assert result.returncode == 125 and "Install rgpu-server" in result.stderr
    assert run(command, {"PATH": str(plain.rgpud.parent)}).returncode == 0


@pytest.mark.parametrize("words", [["--help"], ["a", "b"], [""]])
def test_packaging_refuses_odd_arguments(words):
    result = run([TOP / "deploy/package", *words])
    assert result.returncode == 2 and result.stderr.startswith("usage:")
