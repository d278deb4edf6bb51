"""`rgpud libraries`, on made-up files."""

import itertools
import json
import os
import random
import resource
import shutil
import zipfile
from pathlib import Path

import pytest
from support.libraries import compile_to
from support.tree import run

WHEEL = "tensorrt_cu12_libs-10.8.0.43-py2.py3-none-manylinux_2_28_x86_64.whl"
PACKAGE = {
    "tensorrt_libs/__init__.py": "",
    "tensorrt_libs/libnvinfer.so.10": "infer",
    "tensorrt_libs/libnvinfer_plugin.so.10": "plugin",
    "tensorrt_libs/libnvonnxparser.so.10": "parser",
    "tensorrt_libs/libnvinfer_builder_resource.so.10.8.0": "resource",
    "tensorrt_cu12_libs-10.8.0.43.dist-info/METADATA": "",
}
ADDED = {
    f"{stem}.so.{ending}": content
    for stem, content in [
        ("libnvinfer", "infer"),
        ("libnvinfer_plugin", "plugin"),
        ("libnvonnxparser", "parser"),
        ("libnvinfer_builder_resource", "resource"),
    ]
    for ending in ("10", "10.8.0")
} | {"cuda-version": "12\n"}
# Of a release for which no table is installed.
HEADERS = {
    "usr/include/x/NvInferImpl.h": "",
    "usr/include/x/NvInferVersion.h": "#define TRT_MINOR_ENTERPRISE 99\n"
    "#define NV_TENSORRT_MAJOR 10 //!< major\n"
    "#define NV_TENSORRT_MINOR TRT_MINOR_ENTERPRISE\n#define NV_TENSORRT_PATCH 1\n",
}
IMAGE = HEADERS | {"usr/lib/libnvinfer.so.10.99.1": "infer"}


def unpack(folder, files):
    """A Path among the contents makes a link."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)
    return folder


def pack(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def libraries(tree, store):
    def command(*words, status=0, **options):
        result = run([tree.rgpud, "libraries", *words, "--store", store], **options)
        assert result.returncode == status, result.stderr
        return result

    return command


@pytest.fixture
def listed(libraries, tmp_path):
    """Leaves out whatever this machine has in its own folders."""

    def releases(*flags, **options):
        found = json.loads(libraries("list", "--json", *flags, **options).stdout)["releases"]
        return [row for row in found if row["folder"].startswith(str(tmp_path))]

    return releases


@pytest.fixture
def python(tmp_path):
    """The environment in which python3 is this shell script, as the headers here are made up."""

    def environment(script):
        path = unpack(tmp_path / "bin", {"python3": f"#!/bin/sh\n{script}\n"}) / "python3"
        path.chmod(0o755)
        return {"PATH": f"{path.parent}:{os.environ['PATH']}"}

    return environment


WRITE_TABLE = 'mkdir -p "$3" && echo "$1" "$2" >"$3/10.99.1.txt" && echo "$3/10.99.1.txt"'


@pytest.mark.parametrize("form", ["wheel", "renamed", "zip64", "bare", "site-packages", "package"])
def test_a_package_is_added(libraries, store, tmp_path, monkeypatch, form):
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    source = {
        "renamed": lambda: pack(tmp_path / "download", PACKAGE),
        "bare": lambda: pack(tmp_path / WHEEL, dict(list(PACKAGE.items())[:-1])),
        "site-packages": lambda: unpack(tmp_path / "site", PACKAGE),
        "package": lambda: unpack(tmp_path / "site", PACKAGE) / "tensorrt_libs",
    }.get(form, lambda: pack(tmp_path / WHEEL, PACKAGE))()
    result = libraries("add", source)
    assert result.stdout.startswith(f"Added tensorrt 10.8.0 to {store}/tensorrt/10.8.0")
    assert result.stderr == ""
    assert contents(store / "tensorrt/10.8.0") == ADDED
    assert (store / "format").read_text() == "rgpu libraries 2\n"


def test_a_library_of_many_pieces_arrives_whole(libraries, store, tmp_path):
    library = random.Random(0).randbytes(1500 << 10) + bytes(3 << 20)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        libraries("add", pack(tmp_path / WHEEL, {"libnvinfer.so.10.8.0": library}, method))
        assert (store / "tensorrt/10.8.0/libnvinfer.so.10").read_bytes() == library


def test_a_changed_byte_in_a_wheel_is_refused_or_harmless(tree, store, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    wheel = pack(tmp_path / WHEEL, {"libnvinfer.so.10.8.0": "infer"})
    whole = wheel.read_bytes()
    for at in range(0, len(whole), 5):
        wheel.write_bytes(whole[:at] + bytes([whole[at] ^ 0xF0]) + whole[at + 1 :])
        result = run([tree.rgpud, "libraries", "add", wheel, "--store", store], errors="replace")
        assert result.returncode == 0 or str(wheel) in result.stderr
        assert {path.read_text() for path in store.rglob("libnvinfer*")} == {"infer"}


def test_an_images_links_resolve_inside_it(libraries, store, tmp_path):
    outside = unpack(tmp_path, {"libnvinfer_lean.so.10.9.0": "the host's"})
    root = {
        "blobs/1": "infer",
        "opt/trt": Path("/blobs"),
        "usr/lib/libnvinfer.so.10.9.0": Path("/opt/trt/1"),
        "usr/lib/libnvinfer_plugin.so.10": Path("libnvinfer_plugin.so.10.9.0"),
        "usr/lib/libnvinfer_plugin.so.10.9.0": "plugin",
        "usr/lib/libnvinfer_lean.so.10": outside / "libnvinfer_lean.so.10.9.0",
        "usr/lib/libnvinfer_dispatch.so.10": Path("../../../libnvinfer_lean.so.10.9.0"),
        "usr/lib/libnvonnxparser.so.10": Path("libnvonnxparser.so.10"),
        "usr/lib/stubs/libnvinfer.so": "stub",
        "usr/lib/libnvinfer_static.a": "archive",
    }
    result = libraries("add", unpack(tmp_path / "root", root))
    assert set(contents(store / "tensorrt/10.9.0").values()) == {"infer", "plugin"}
    assert result.stderr.count("leads to no file inside") == 3


def test_releases_stay_side_by_side_and_are_listed_in_search_order(libraries, listed, tmp_path):
    assert listed() == []
    libraries("add", pack(tmp_path / WHEEL, PACKAGE))
    warning = libraries("add", unpack(tmp_path / "trt", {"lib/libnvinfer.so.10.99.1": ""})).stderr
    assert "10.99.1 has no table" in warning
    site = unpack(tmp_path / 'a "site"\t', PACKAGE)
    rows = listed("--library-path", site, "--library-path", tmp_path / "trt")
    assert [(row["release"], row["folder"], bool(row["table"])) for row in rows] == [
        ("10.8.0", f"{site}/tensorrt_libs", True),
        ("10.99.1", f"{tmp_path}/trt/lib", False),
        ("10.99.1", f"{tmp_path}/store/tensorrt/10.99.1", False),
        ("10.8.0", f"{tmp_path}/store/tensorrt/10.8.0", True),
    ]
    assert listed(env={"RGPU_LIBRARY_PATH": f"{site}:{tmp_path}/trt"}) == rows
    lines = libraries("list").stdout.splitlines()[:3]
    assert list(map(str.split, lines)) == [
        ["FAMILY", "RELEASE", "TABLE", "FOLDER"],
        ["tensorrt", "10.99.1", "no", f"{tmp_path}/store/tensorrt/10.99.1"],
        ["tensorrt", "10.8.0", "yes", f"{tmp_path}/store/tensorrt/10.8.0"],
    ]
    assert len({line.rindex(" ") for line in lines}) == 1


def test_adding_again_keeps_plugins_and_other_wheels_parts(libraries, store, tmp_path):
    lean = {"tensorrt_lean_libs/libnvinfer_lean.so.10": "lean"}
    lean = pack(tmp_path / WHEEL.replace("_cu12", "_lean_cu12"), lean)
    part = {"tensorrt_dispatch_libs/libnvinfer_dispatch.so.10": "dispatch"}
    part = pack(tmp_path / WHEEL.replace("_cu12", "_dispatch_cu12"), part)
    assert "Add that library of the same release first" in libraries("add", part, status=1).stderr
    libraries("add", pack(tmp_path / WHEEL, PACKAGE | {"tensorrt_libs/libnvinfer.so.10": "old"}))
    release = unpack(store / "tensorrt/10.8.0", {"plugins/libmine.so": "mine"})
    libraries("add", lean)
    libraries("add", pack(tmp_path / WHEEL, PACKAGE))
    assert contents(release) == ADDED | {
        "plugins/libmine.so": "mine",
        "libnvinfer_lean.so.10": "lean",
        "libnvinfer_lean.so.10.8.0": "lean",
    }


@pytest.mark.parametrize(
    ("family", "release", "package", "stems"),
    [
        ("tensorrt", "11.1.0", "tensorrt_lean", ["libnvinfer_lean", "libnvinfer_vc_plugin"]),
        (
            "tensorrt-rtx",
            "1.7.1",
            "tensorrt_rtx",
            ["libtensorrt_rtx", "libtensorrt_onnxparser_rtx"],
        ),
    ],
)
def test_the_lean_runtime_and_rtx_are_releases_by_themselves(
    libraries, listed, tmp_path, family, release, package, stems
):
    major = release.partition(".")[0]
    files = {f"{package}_libs/{stem}.so.{major}": stem for stem in stems}
    files[f"{package}_cu13_libs-{release}.9.dist-info/METADATA"] = ""
    libraries("add", pack(tmp_path / "download.whl", files))
    rows = listed("--library-path", unpack(tmp_path / "site", files))
    assert [(row["family"], row["release"]) for row in rows] == [(family, release)] * 2
    for row in rows:
        assert {path.read_text() for path in Path(row["folder"]).glob("lib*")} == set(stems)


@pytest.mark.parametrize(
    ("folder", "distribution", "builtins"),
    [
        ("nvidia/cuda_nvrtc/lib", "nvidia_cuda_nvrtc_cu12-12.8.93", "12.8"),
        ("nvidia/cu13/lib", "nvidia_cuda_nvrtc-13.0.88", "13.0"),
        ("lib64", None, "12.8"),
    ],
)
def test_nvrtc_comes_with_its_builtins(
    libraries, listed, store, tmp_path, folder, distribution, builtins
):
    release = distribution.partition("-")[2] if distribution else "12.8.61"
    sonames = {f"libnvrtc.so.{builtins[:2]}": "nvrtc", f"libnvrtc-builtins.so.{builtins}": "b"}
    whole = {f"libnvrtc.so.{release}": "nvrtc", f"libnvrtc-builtins.so.{release}": "b"}
    files = sonames if distribution else whole | dict(zip(sonames, map(Path, whole), strict=True))
    files = {f"{folder}/{name}": content for name, content in files.items()}
    files |= {f"{distribution}.dist-info/METADATA": "", f"{folder}/libnvrtc.alt.so.12": ""}
    source = unpack(tmp_path / "source", files)
    assert libraries("add", pack(tmp_path / "w", files) if distribution else source).stderr == ""
    assert contents(store / "nvrtc" / release) == sonames | whole
    rows = listed("--library-path", source)
    assert [(row["family"], row["release"]) for row in rows] == [("nvrtc", release)] * 2


def for_cuda(cuda, files=PACKAGE):
    return {
        name.replace("cu12", f"cu{cuda}"): content and f"{content} {cuda}"
        for name, content in files.items()
    }


def builds(rows):
    """The main library of each, by its CUDA version."""
    found = [(row["cuda"], next(Path(row["folder"]).glob("libnvinfer.so.*"))) for row in rows]
    return [(cuda, path.read_text().partition("\0")[0]) for cuda, path in found]


@pytest.mark.parametrize("order", [(12, 13, 12, 13), (13, 12)])
def test_builds_for_two_cudas_stay_side_by_side(libraries, listed, store, tmp_path, order):
    for cuda in order:
        libraries("add", pack(tmp_path / "wheel", for_cuda(cuda)))
    rows = listed()
    assert builds(rows) == [(12, "infer 12"), (13, "infer 13")]
    first = store / "tensorrt/10.8.0"
    assert {Path(row["folder"]) for row in rows} == {first, first / f"cu{order[1]}"}

    unpack(first, {"plugins/libmine.so": "mine"})
    lean = {"tensorrt_lean_libs/libnvinfer_lean.so.10": "lean"}
    libraries("add", pack(tmp_path / WHEEL.replace("_cu12", "_lean_cu13"), lean))
    for row in rows:
        assert Path(row["folder"], "plugins/libmine.so").read_text() == "mine"
        assert Path(row["folder"], "libnvinfer_lean.so.10").exists() == (row["cuda"] == 13)


def test_an_images_builds_are_told_by_what_they_open(libraries, listed, tmp_path):
    image = {
        f"opt/{cuda}/libnvinfer.so.10.8.0": f"infer {cuda}\0libnvrtc.so.{cuda}\0"
        for cuda in (12, 13)
    }
    image["usr/lib/libnvinfer.so.10.8.0"] = "silent"
    libraries("add", unpack(tmp_path / "image", image))
    assert builds(listed()) == [(12, "infer 12"), (13, "infer 13")]
    libraries("add", tmp_path / "image/usr")
    assert builds(listed()) == [(13, "infer 13"), (None, "silent")]


# What rgpud wrote for format 1, and what its administrator added. Never change it.
FORMAT_1 = {
    "format": "rgpu libraries 1\n",
    ".lock": "",
    "tensorrt/10.8.0/libnvinfer.so.10.8.0": "old\0libnvrtc.so.12\0",
    "tensorrt/10.8.0/libnvinfer.so.10": Path("libnvinfer.so.10.8.0"),
    "tensorrt/10.8.0/plugins/libmine.so": "plugin",
    "tensorrt/10.8.0/libraries/libasked.so": "library",
    "tensorrt/10.99.1/libnvinfer.so.10.99.1": "silent",
    "tensorrt/10.99.1/libnvinfer.so.10": Path("libnvinfer.so.10.99.1"),
    "tensorrt-tables/10.99.1.txt": "table",
    "cudnn/9.19.0/libcudnn.so.9.19.0": "cudnn",
    "cudnn/9.19.0/libcudnn.so.9": Path("libcudnn.so.9.19.0"),
    "cudnn/9.19.0/libcudnn_adv.so.9.19.0": "adv\0libcublasLt.so.13\0",
    "cudnn/9.19.0/libcudnn_adv.so.9": Path("libcudnn_adv.so.9.19.0"),
    "cublas/12.8.4/libcublas.so.12.8.4": "cublas",
    "cublas/12.8.4/libcublas.so.12": Path("libcublas.so.12.8.4"),
}
FOLDERS_1 = ["tensorrt/10.99.1", "tensorrt/10.8.0", "cublas/12.8.4", "cudnn/9.19.0"]


def test_a_store_of_format_1_is_read_as_it_is(libraries, listed, store, tmp_path):
    before = contents(unpack(store, FORMAT_1))
    rows = listed()
    assert [row["folder"] for row in rows] == [str(store / folder) for folder in FOLDERS_1]
    assert rows[0]["table"] == f"{store}/tensorrt-tables/10.99.1.txt"
    wheel = pack(tmp_path / WHEEL, {"libnvinfer.so.10.8.0": "whole"}, zipfile.ZIP_STORED)
    wheel.write_bytes(wheel.read_bytes().replace(b"whole", b"wrong"))
    libraries("add", wheel, status=1)
    assert contents(store) == before


def test_a_read_only_store_of_format_1_serves(tree, store, tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -o bind,ro "$0" "$0" && exec "$@"']
    mount.append(unpack(store, FORMAT_1))
    if (denied := run([*mount, "true"])).returncode != 0:
        pytest.skip(f"cannot make a mount namespace: {denied.stderr}")
    command = [*mount, tree.rgpud, "libraries", "--store", store]
    assert run([*command, "list"]).stdout.count(str(store)) == len(FOLDERS_1)
    refusal = run([*command, "add", pack(tmp_path / WHEEL, PACKAGE)]).stderr
    assert "cannot write to the store" in refusal and "Read-only" in refusal


KILL_AT_RENAME = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int rename(const char* from, const char* to) {
  static int count;
  if (++count == atoi(getenv("FATAL_RENAME"))) raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


def test_the_migration_keeps_every_file_wherever_it_is_killed(plain, listed, store, tmp_path):
    killer = compile_to(tmp_path / "killer.so", KILL_AT_RENAME, "-shared")
    add = [plain.rgpud, "libraries", "--store", store, "add", pack(tmp_path / "w", for_cuda(13))]
    formats = set()
    for fatal in itertools.count(1):
        shutil.rmtree(store, ignore_errors=True)
        kept = contents(unpack(store, FORMAT_1))
        del kept["format"]
        status = run(add, {"LD_PRELOAD": str(killer), "FATAL_RENAME": str(fatal)}).returncode
        assert kept.items() <= contents(store).items()
        assert {row["folder"] for row in listed()} >= {str(store / one) for one in FOLDERS_1}
        if status != 0:
            formats.add((store / "format").read_text())
            run(add, check=True)
        assert (store / "format").read_text() == "rgpu libraries 2\n"
        rows = listed()
        assert builds(rows[:3]) == [(None, "silent"), (12, "old"), (13, "infer 13")]
        assert [row["cuda"] for row in rows[3:]] == [None, 13]
        assert Path(rows[2]["folder"], "plugins/libmine.so").read_text() == "plugin"
        assert Path(rows[2]["folder"], "libraries/libasked.so").read_text() == "library"
        if status == 0:
            break
    assert formats == {"rgpu libraries 1\n", "rgpu libraries 2\n"}


def test_a_wheels_entries_cannot_escape(libraries, store, tmp_path):
    names = ["../../../../libnvinfer.so.10.8.0", f"{tmp_path}/libnvinfer_lean.so.10.8.0", "../x"]
    libraries("add", pack(tmp_path / WHEEL, dict.fromkeys(names, "")))
    assert {path.name for path in tmp_path.iterdir()} == {WHEEL, "store"}
    assert {path.parent for path in store.rglob("lib*")} == {store / "tensorrt/10.8.0"}


@pytest.mark.parametrize("release", ["10.8.0", "10.9.0"])
def test_a_bad_wheel_or_a_full_disk_changes_nothing(libraries, store, tmp_path, release):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    libraries("add", pack(tmp_path / WHEEL, PACKAGE))
    before = contents(store)
    files = {f"libnvinfer.so.{release}": "new", f"libnvonnxparser.so.{release}": "large" * 999}
    wheel = pack(tmp_path / "new.whl", files, zipfile.ZIP_STORED)
    assert "free space" in libraries("add", wheel, status=1, preexec_fn=limit_files).stderr
    whole = wheel.read_bytes()
    for data, complaint in [
        (whole.replace(b"large", b"LARGE", 1), "is damaged. Download it again"),
        (whole[:-50], "is not a wheel, or not a whole one"),
    ]:
        wheel.write_bytes(data)
        assert complaint in libraries("add", wheel, status=1).stderr
    assert contents(store) == before


@pytest.mark.parametrize(
    ("words", "files", "complaint"),
    [
        (["add", "absent"], {}, "cannot read absent: No such file"),
        (["add", "pipe"], {}, "neither a file nor a folder"),
        (["add", "d"], {"d/libnccl.so.2": ""}, "d holds no libnvinfer.so.*"),
        (["add", "d"], {"d/libnvinfer.so.10": ""}, "cannot tell the release"),
        (["add", "."], PACKAGE | {"tensorrt_libs-10.9.0.dist-info/x": ""}, "cannot tell the"),
        (["add", "libnvinfer.so.10"], {"libnvinfer.so.10": ""}, "Name its folder"),
        (["add", "a.tar.gz"], {"a.tar.gz": "text"}, "unpack an archive"),
        (["add", "."], {"libnvinfer.so.10.8.0": "\x7fELF" + "\1" * 60}, "another kind of CPU"),
        (["add", "."], HEADERS, "use `rgpud libraries add-table`"),
        (["add", "."], IMAGE | {"store": ""}, "cannot write to the store"),
        (["add", "."], IMAGE | {"store/format": "rgpu libraries 3"}, "Upgrade rgpud"),
        (["add-table", "."], PACKAGE, "holds no NvInferImpl.h"),
        (["list", "--library-path", "absent"], {}, "--library-path takes a folder"),
    ],
)
def test_bad_input_is_explained(libraries, store, tmp_path, words, files, complaint):
    os.mkfifo(unpack(tmp_path, files) / "pipe")
    result = libraries(*words, status=1, cwd=tmp_path)
    assert complaint in result.stderr
    assert not (store / "tensorrt").exists()


@pytest.mark.parametrize("command", ["add", "add-table"])
def test_an_images_headers_become_a_table(tree, libraries, listed, python, tmp_path, command):
    root = unpack(tmp_path / "root", IMAGE)
    result = libraries(command, root, env=python(WRITE_TABLE))
    table = Path(listed("--library-path", root / "usr")[0]["table"])
    assert (f"Added the table {table}\n" in result.stdout, result.stderr) == (True, "")
    script = tree.root / "lib/rgpu/tensorrt/write_table.py"
    assert table.read_text() == f"{script} {root}/usr/include/x\n"
    assert libraries("add", root, env=python("exit 1")).stderr == ""


def test_add_table_takes_the_header_itself(libraries, python, tmp_path):
    header = unpack(tmp_path / "root", HEADERS) / "usr/include/x/NvInferImpl.h"
    table = libraries("add-table", header, env=python(WRITE_TABLE)).stdout.split()[-1]
    assert Path(table).read_text().endswith(f"write_table.py {header.parent}\n")


def test_an_images_headers_replace_a_table_from_bindings(libraries, listed, python, tmp_path):
    root = unpack(tmp_path / "root", IMAGE)
    libraries("add", root, env=python(WRITE_TABLE))
    table = Path(listed()[0]["table"])
    table.write_text("format 2\n")
    libraries("add", root, env=python(WRITE_TABLE))
    assert "write_table.py" in table.read_text()


def test_headers_that_give_no_table_do_not_stop_the_libraries(libraries, listed, tmp_path):
    root = unpack(tmp_path / "root", IMAGE)
    result = libraries("add", root, env={"PATH": str(tmp_path)})
    assert "warning: no table was made" in result.stderr
    assert "python3 did not start" in result.stderr
    assert "pip install libclang" in libraries("add-table", root, status=1).stderr
    assert [(row["release"], row["table"]) for row in listed()] == [("10.99.1", None)]


def test_the_default_store_is_the_users(tree, tmp_path):
    home = {"RGPU_STORE": "", "XDG_DATA_HOME": "", "HOME": str(tmp_path)}
    usual = "/var/lib" if os.geteuid() == 0 else f"{tmp_path}/.local/share"
    for env, base in [(home, usual), (home | {"XDG_DATA_HOME": str(tmp_path)}, tmp_path)]:
        result = run([tree.rgpud, "libraries", "list", "--json"], env)
        assert json.loads(result.stdout)["store"] == f"{base}/rgpu/libraries"


def test_a_private_server_gets_the_flags(tree, tmp_path):
    local = [tree.rgpu, "run", "--local", "--device", "cpu", "--library-path", tmp_path]
    assert run([*local, "--store", tmp_path, "--", "true"]).returncode == 0
    result = run([*local, "--library-path", "absent", "--", "true"], cwd=tmp_path)
    assert result.returncode == 125
    assert "not 'absent'" in result.stderr
