"""Libraries, graphs, mirrored memory and the choice of devices: what only rgpu does with them."""

import sys

import pytest
from support.tree import run, without_device_lines


def visible(devices):
    return {} if devices is None else {"CUDA_VISIBLE_DEVICES": devices}


@pytest.fixture
def remote(tree):
    def run_case(server, *case, env=None):
        return run([*tree.through(server), tree.program("remote_cases"), *case], env)

    return run_case


def test_a_librarys_kernel_is_launched_without_a_round_trip(per_step):
    assert per_step("launches_of_a_librarys_kernel", first=1)["round_trips"] == 0


def test_a_captured_launch_costs_no_round_trip(per_step):
    assert per_step("captured_launches", first=1)["round_trips"] == 0


@pytest.mark.parametrize("case", ["inference_by_graph", "one_word_of_managed_memory"])
def test_a_step_on_mirrored_memory_is_one_round_trip_and_its_changes(per_step, case):
    step = per_step(case, first=2)
    assert step["round_trips"] == 1
    assert step["bytes_sent"] < 400 and step["bytes_received"] < 200


def test_the_limit_of_an_array_is_explained(server, remote):
    result = remote(server, "passes_too_long_an_array")
    assert result.stdout == "passed\n"
    assert "cuGraphGetNodes was given too much at once: the limit is 256 KiB" in result.stderr


@pytest.mark.parametrize("call", ["0", "1", "2"], ids=["module", "link", "library"])
def test_ptx_that_is_too_new_is_told_both_versions(server, remote, call):
    result = remote(server, "brings_ptx_from_the_future", call)
    assert result.stdout == "passed\n"
    [line] = without_device_lines(result.stderr).splitlines()
    assert "PTX 99.0" in line and "CUDA 13.0" in line


@pytest.mark.parametrize(
    ("servers", "clients", "chosen"),
    [
        (None, "2,0", [2, 0]),
        (None, "1,7,0", [1]),
        (None, "", []),
        ("2,1", None, [2, 1]),
        ("2,1", "1", [1]),
        ("2,1", "0,2", [2]),
    ],
)
def test_the_client_chooses_among_the_servers_devices(tree, remote, servers, clients, chosen):
    three = {"RGPU_CPU_DEVICES": "3"}
    native = {"LD_LIBRARY_PATH": str(tree.cpu_device.parent), **three}
    *every, _ = run([tree.program("remote_cases"), "prints_its_devices"], native).stdout.split()
    assert len(set(every)) == 3
    with tree.serve("--driver", tree.cpu_device, env=three | visible(servers)) as server:
        result = remote(server, "prints_its_devices", env=visible(clients))
    assert (result.stdout.split(), result.stderr) == ([*(every[i] for i in chosen), "passed"], "")


def test_a_private_server_does_not_apply_the_choice_a_second_time(tree):
    command = [tree.program("remote_cases"), "prints_its_devices"]
    env = {"RGPU_CPU_DEVICES": "3", "LD_LIBRARY_PATH": str(tree.cpu_device.parent), **visible("2")}
    native = run(command, env).stdout
    assert len(native.split()) == 2
    assert run([tree.rgpu, "run", "--local", "--", *command], env).stdout == native


@pytest.mark.parametrize(
    ("release", "newest", "newer", "expected"),
    [("11.8", "7.8", "8.0", "11080 8 9 520.0.0"), ("12.8", "8.7", "8.8", "12080 12 0 570.0.0")],
)
def test_the_cpu_device_presents_an_older_driver(tree, plain, release, newest, newer, expected):
    script = f"""
import pynvml
from cuda.bindings import driver as d
d.cuInit(0), d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1]), pynvml.nvmlInit()
capability = [d.cuDeviceGetAttribute(d.CUdevice_attribute(n), 0)[1] for n in (75, 76)]
print(d.cuDriverGetVersion()[1], *capability, pynvml.nvmlSystemGetDriverVersion())
for version in (b"{newest}", b"{newer}"):
    print(int(d.cuModuleLoadData(b".version %s .target sm_75 .address_size 64" % version)[0]))
"""
    with tree.serve("--device", "cpu", env={"RGPU_CPU_DRIVER": release}) as server:
        result = run([*plain.through(server), sys.executable, "-c", script])
    assert result.stdout.splitlines() == [expected, "0", "222"], result.stderr
    assert f"PTX {newer} is too new for the server's driver, which is of CUDA {release}" in (
        result.stderr
    )


def test_an_unknown_release_of_the_cpu_device_is_refused(tree):
    command = [tree.rgpud, "--listen", "127.0.0.1:0", "--device", "cpu"]
    result = run(command, {"RGPU_CPU_DRIVER": "11"})
    assert result.returncode != 0
    assert "RGPU_CPU_DRIVER is '11'; set it to one of 13.0, 12.8" in result.stderr
