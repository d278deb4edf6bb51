"""rgpu doctor on set-ups that are broken without RDMA. tests/rdma has those with it."""

import signal
import sys

import pytest
from support.containers import Report
from support.pool import Station, create_token
from support.tensorrt import lay_out_double
from support.tree import TOP, run

pytestmark = pytest.mark.one_thread


@pytest.fixture
def doctor(tree):
    def ask(server, *words, env=None, links="tcp"):
        command = [tree.rgpu, "doctor", "--json", "--transport", links, "--server", server.address]
        result = run([*command, *words], env)
        report = Report(result.stdout)
        assert (result.returncode, result.stderr) == (report.status == "failure", "")
        return report

    return ask


@pytest.fixture
def station(tree, tmp_path):
    station = Station(tree, tmp_path / "state", "--device", "cpu")
    yield station
    if station.server:
        station.stop(signal.SIGTERM)


def nvcc(tmp_path, *flags):
    source = tmp_path / "program.cu"
    source.write_text("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n")
    run(["nvcc", *flags, source, "-o", tmp_path / "program"], check=True)
    return tmp_path / "program"


def image_with(folder, *names):
    (folder / "lib64").mkdir(parents=True)
    for name in "ld-linux-x86-64.so.2", *names:
        (folder / "lib64" / name).touch()
    return folder


def test_a_sound_set_up(tree, doctor, station):
    env = {"RGPU_TOKEN": station.token("vision")}
    report = doctor(station, tree.program("runtime_cases_13"), env=env)
    order = list(dict.fromkeys(report.names("ok")))
    assert order == ["server", "token", "versions", "transfer", "software"], report
    assert report.status == "ok" and report.has("ok", "token", "tenant vision is accepted")


def test_the_table_has_each_remedy_under_its_cause(tree):
    result = run([tree.rgpu, "doctor", "--transport", "tcp", "--server", "127.0.0.1:1"])
    lines = result.stdout.splitlines()
    assert lines[1].split()[:2] == ["FAILED", "server"] and lines[2].split()[0] == "remedy:"
    assert result.returncode == 1


def test_no_server_is_named(tree, no_servers_conf):
    report = Report(run([tree.rgpu, "doctor", "--json", "--transport", "tcp"]).stdout)
    assert report.fails_only_at("server", "no server is named", "RGPU_SERVERS"), report


def test_a_server_that_is_down(doctor, station):
    station.stop(signal.SIGTERM)
    assert doctor(station).fails_only_at("server", "Connection refused", "rgpud")


def test_one_of_two_that_is_down_is_a_warning(tree, server):
    servers = f"{server.address},127.0.0.1:1"
    result = run([tree.rgpu, "doctor", "--json", "--transport", "tcp", "-l", servers])
    assert Report(result.stdout).names("warning") == ["server"] and result.returncode == 0


def test_a_drained_server(doctor, station):
    station.order("drain")
    assert doctor(station).fails_only_at("server", "offers no GPU", "rgpud undrain")


@pytest.mark.parametrize("flaw", ["missing", "damaged", "foreign", "revoked"])
def test_a_token_that_does_not_open_the_pool(tree, doctor, station, tmp_path, flaw):
    token = station.token("vision")
    if flaw == "revoked":
        [line] = station.order("token", "list").stdout.splitlines()[1:]
        station.order("token", "revoke", line.split()[0])
    token, cause = {
        "missing": ("", "token"),
        "damaged": (token[:-9], "token"),
        "foreign": (create_token(tree, tmp_path / "other", "vision"), "pool"),
        "revoked": (token, "revoked"),
    }[flaw]
    report = doctor(station, env={"RGPU_TOKEN": token})
    assert report.fails_only_at("token", cause, " "), report


def test_a_token_that_will_expire(doctor, station):
    report = doctor(station, env={"RGPU_TOKEN": station.token("vision", "--expires", "1h")})
    assert report.status == "warning" and report.has("warning", "token", "expires at"), report


def test_a_transfer_that_fails(tree, doctor, serve):
    """The null driver drops what it is given."""
    report = doctor(serve("--driver", tree.null_driver, "--no-self-test"))
    assert report.fails_only_at("transfer", "", ""), report


@pytest.mark.plain_only
def test_a_program_with_the_static_runtime(doctor, server, tmp_path):
    report = doctor(server, nvcc(tmp_path, "-cudart=static"))
    assert report.fails_only_at("software", "linked in statically", "-cudart shared"), report


@pytest.mark.plain_only
def test_kernels_for_other_gpus(doctor, server, tmp_path):
    report = doctor(server, nvcc(tmp_path, "-cudart=shared", "-gencode=arch=compute_75,code=sm_75"))
    assert report.fails_only_at("software", "sm_75, which do not run on rgpu CPU", "-arch"), report


def test_a_program_that_is_not_there(doctor, server):
    assert doctor(server, "/nonexistent").fails_only_at("software", "no program", "--image")


@pytest.mark.plain_only
def test_a_python_environment(doctor, server):
    report = doctor(server, sys.executable, env={"PYTHONPATH": str(TOP / "build/cuda12")})
    assert report.has("ok", "software", "CUDA 12."), report


@pytest.mark.parametrize(
    ("files", "cause", "remedy"),
    [
        (["libcudart.so.11.8.89"], "CUDA 11.8.89", "24.05"),
        (["libcudart.so.12.1.105", "libcudnn.so.8.9.2"], "cuDNN 8.9.2", "cuDNN 9"),
        (["libcudart.so.12.1.105", "libnvinfer.so.8.6.1"], "TensorRT 8.6.1", "TensorRT 10"),
        (["libnvinfer.so.10.3.0"], "TensorRT 10.3.0", "rgpud libraries add"),
        (["libnvinfer_lean.so.11.1.0"], "lean TensorRT 11.1.0", "rgpud libraries add"),
        (["libtensorrt_rtx.so.1.7.1"], "TensorRT-RTX 1.7.1", "rgpud libraries add"),
        (["libcudart.so.9.0.176", "libnvinfer.so.5.1.5"], "too old for rgpu CPU", "knows that GPU"),
    ],
    ids=["cuda-11.8", "cudnn-8", "tensorrt-8", "tensorrt-missing", "lean", "rtx", "too-old"],
)
def test_an_image_that_cannot_be_served(doctor, server, tmp_path, files, cause, remedy):
    report = doctor(server, "--image", image_with(tmp_path, *files))
    assert report.fails_only_at("software", cause, remedy), report


def test_an_image_whose_tensorrt_the_server_has(tree, doctor, serve, tmp_path):
    libraries = lay_out_double(tree, "10.3.0", tmp_path / "server")
    server = serve("--device", "cpu", "--library-path", libraries)
    report = doctor(server, "--image", image_with(tmp_path / "image", "libnvinfer.so.10.3.0"))
    assert report.status == "ok" and report.has("ok", "software", "runs on the server"), report


def test_an_image_with_musl(doctor, server, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/alpine-release").touch()
    assert doctor(server, "--image", tmp_path).fails_only_at("image", "musl", "Ubuntu")
