"""`rgpud libraries`, on made-up files."""

import json
import os
import random
import resource
import zipfile
from pathlib import Path

import pytest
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
