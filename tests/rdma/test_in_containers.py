"""The client bundle in unchanged images, on PVRDMA."""

import json
import sys

from support.containers import ENGINES, PACKAGES, fingerprint
from support.guest import words
from support.tensorrt import EXAMPLE
from support.tree import TOP, run

ON_PATH = {"PATH": f"{ENGINES}:$PATH", "RGPU_RDMA_MODE": "auto"}


def contained(bundle, root, binds, *command):
    start = f"{words(bundle / 'bin/rgpu')} container --server $SERVER --stats $WORK/stats"
    flags = ["--engine", "apptainer", "--transport", "rdma", f"--engine-arg=--bind={binds}"]
    return f"{start} {words(*flags, root, '--', *command)}\n"


def test_tensorrt_in_an_image_whose_ofed_sees_no_device(
    guests, engines, bundle, roots, start_server, bindings, double, on_the_double
):
    root, before = roots / "ofed", fingerprint(roots / "ofed")
    script = start_server("--library-path", double)
    script += f"apptainer exec {words(root)} ibv_devinfo >$WORK/devices 2>&1 || true\n"
    script += contained(bundle, root, TOP, "python3", EXAMPLE, "--steps", "2")
    script += f"find {words(root)} -newer $WORK/ready >$WORK/changed\n"
    env = ON_PATH | {"PYTHONPATH": f"{bindings.env['PYTHONPATH']}:{PACKAGES}"}
    job = guests("pvrdma").run(script, env)

    assert "No IB devices found" in job.file("devices")
    native = run([sys.executable, EXAMPLE, "--steps", "2"], on_the_double, check=True).stdout
    assert job.stdout.splitlines()[-4:-1] == native.splitlines()[:-1]
    assert json.loads(job.file("stats"))["transport"] == "rdma"
    assert job.file("changed") == "" and fingerprint(root) == before


def test_runtime_10_1_on_glibc_2_17(guests, engines, bundle, roots, start_server, old_program):
    root = roots / "old"
    script = start_server() + contained(bundle, root, f"{old_program}:/program", "/program")
    script += f"find {words(root)} -newer $WORK/ready >$WORK/changed\n"
    job = guests("pvrdma").run(script, ON_PATH)
    assert job.stdout == f"runtime 10010, sum {sum(range(7, 1007))}\n"
    assert json.loads(job.file("stats"))["transport"] == "rdma"
    assert job.file("changed") == ""


def test_a_programs_own_libibverbs_stays_its_own(soft_roce, bundle, start_server, through, tree):
    """Whichever comes first, each of the two rdma-cores works, with its own provider."""
    script = """if True:
        import ctypes, sys
        def verbs():
            count = ctypes.c_int()
            own = ctypes.CDLL("libibverbs.so.1", ctypes.RTLD_GLOBAL)
            own.ibv_get_device_list(ctypes.byref(count))
            assert count.value == 1
        def cuda():
            assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
        for name in sys.argv[1:]:
            globals()[name]()
        files = {line.split("/")[-1].strip() for line in open("/proc/self/maps")}
        print(*sorted(name.split(".")[0].split("-rdmav")[0] for name in files if "rxe" in name))"""
    client = type(tree)(bundle)
    lines = [
        through("/usr/bin/python3", "-Sc", script, *order, client=client)
        for order in (["verbs", "cuda"], ["cuda", "verbs"])
    ]
    job = soft_roce.run(start_server() + "".join(lines))
    assert (job.stdout, job.stderr) == ("librxe rg-rxe\n" * 2, "")
