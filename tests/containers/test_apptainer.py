"""rgpu container with a real Apptainer, as an ordinary user, on test images like NGC's."""

import json
import shutil

import pytest
from support.containers import PACKAGES, Report, fingerprint
from support.pool import Station
from support.tree import TOP

BANNER = "== An imitation of an NGC image ==\nWARNING: The NVIDIA Driver was not detected.\n"
EXPLANATION = "rgpu: the image's warning that the NVIDIA driver was not detected is expected"


@pytest.fixture
def contained(as_user, server, roots):
    def start(root, *command, flags=(), **options):
        words = ["container", "--engine", "apptainer", "--server", server.address, *flags]
        return as_user(*words, roots / root, *(["--", *command] if command else []), **options)

    return start


def test_a_mounted_script_wins_over_the_images_stubs_and_compat_folder(contained, roots, home):
    before = fingerprint(roots / "ofed")
    binds = [f"--bind={PACKAGES}:/packages", f"--bind={TOP}/docs/examples:/examples"]
    flags = [word for bind in binds for word in ("--engine-arg", bind)]
    flags += ["--engine-arg=--env=PYTHONPATH=/packages", "--stats", "stats.json"]
    result = contained("ofed", "python3", "/examples/infer.py", flags=flags)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(BANNER + "device: rgpu CPU device")
    assert "match NumPy" in result.stdout
    assert result.stderr.count("rgpu:") == result.stderr.count(EXPLANATION) == 1
    assert json.loads((home / "stats.json").read_text())["round_trips"] > 0
    assert fingerprint(roots / "ofed") == before


def test_without_rgpu_that_image_has_no_gpu(as_user, roots):
    script = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    prefix = ["sh", "-c", f'exec apptainer run "{roots}/ofed" python3 -c "{script}"']
    assert int(as_user(prefix=prefix).stdout.removeprefix(BANNER)) != 0


def test_runtime_10_1_on_glibc_2_17(contained, old_program, roots):
    before = fingerprint(roots / "old")
    flags = [f"--engine-arg=--bind={old_program}:/program"]
    result = contained("old", "/program", flags=flags)
    assert result.stdout == f"runtime 10010, sum {sum(range(7, 1007))}\n", result.stderr
    assert fingerprint(roots / "old") == before


@pytest.mark.parametrize("root", ["ofed", "old"])
def test_an_interactive_shell(as_user, server, roots, root):
    on_terminal = [
        "/usr/bin/python3",
        "-c",
        "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)",
    ]
    typed = "case $- in *i*) echo inter''active; esac; id -u; nvidia-smi -L; exit 7\n"
    words = ["container", "--server", server.address, roots / root]
    result = as_user(*words, prefix=on_terminal, input=typed)
    assert "interactive\n65534\nGPU 0: rgpu CPU device" in result.stdout
    assert result.returncode == 7


def test_arguments_arrive_as_they_were_given(contained):
    words = ["a b", "$HOME", "`id`", "it's", '"', "", "--", "-n", "x\ny"]
    result = contained("ofed", "printf", "[%s]", *words)
    assert result.stdout == BANNER + "".join(f"[{word}]" for word in words)


def test_the_token_and_the_share_reach_a_clean_environment(as_user, plain, roots, home):
    station = Station(plain, home.with_suffix(".state"), "--device", "cpu")
    with station.server:
        (home / "token").write_text(station.token("vision"))
        words = ["container", "-l", station.address, "--token-file", "token", "-m", "100"]
        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader"]
        flags = ["--transport", "tcp", "--engine-arg=--cleanenv"]
        result = as_user(*words, *flags, roots / "ofed", "--", *query)
    assert result.stdout == BANNER + "100 MiB\n", result.stderr


def test_the_token_is_a_file_there_and_a_nested_rgpu_finds_it(as_user, plain, roots, home):
    station = Station(plain, home.with_suffix(".state"), "--device", "cpu")
    with station.server:
        token = station.token("vision")
        script = f"env && rgpu smi -l {station.address}"
        words = ["container", "-l", station.address, roots / "ofed", "--", "sh", "-c", script]
        result = as_user(*words, env={"RGPU_TOKEN": token})
    assert " vision " in result.stdout and token not in result.stdout, result.stderr


def test_a_private_server(as_user, roots, plain, engines, home):
    words = ["container", "--local", "--device", "cpu:2", "--stats", "stats.json", roots / "old"]
    path = {"PATH": f"{plain.rgpud.parent}:{engines['PATH']}", "RGPU_STORE": "", "RGPU_CACHE": ""}
    result = as_user(*words, "--", "nvidia-smi", "-L", env=path)
    assert result.stdout.count("rgpu CPU device") == 2, result.stderr


def test_a_server_on_a_socket(as_user, roots, serve, open_folder):
    socket = open_folder / "with, a comma/rgpud.sock"
    socket.parent.mkdir()
    serve("--device", "cpu", "--socket", socket)
    result = as_user("container", "--server", f"unix:{socket}", roots / "old", "--", "nvidia-smi")
    assert "rgpu CPU device" in result.stdout, result.stderr


def test_a_read_only_home_does_not_matter_for_an_unpacked_image(contained, home):
    home.chmod(0o555)
    assert "rgpu CPU device" in contained("old", "nvidia-smi", "-L").stdout


def test_an_image_with_musl_says_so_from_inside(as_user, bundle, roots, home):
    """As it does under an engine whose images rgpu cannot look into."""
    root = home / "alpine"
    shutil.copytree(roots / "old", root, symlinks=True, ignore=shutil.ignore_patterns("cuda"))
    (root / "lib64").rename(root / "lib")
    (root / "lib/ld-musl-x86_64.so.1").touch()
    enter = f'apptainer exec --bind "{bundle}:/opt/rgpu" {root} /opt/rgpu/lib/rgpu/rgpu-enter rgpu'
    result = as_user(prefix=["sh", "-c", enter])
    assert result.returncode == 125 and "the image's C library is musl" in result.stderr


def test_the_doctor_looks_from_inside(as_user, server, roots):
    words = ["doctor", "--json", "--server", server.address, "--transport", "tcp"]
    result = as_user(*words, "--engine", "apptainer", "--image", roots / "old")
    report = Report(result.stdout)
    assert report.has("warning", "software", "CUDA 10.1.243 (/usr/local/cuda/lib64/"), report
    assert report.has("ok", "transfer", "by tcp") and result.returncode == 0
