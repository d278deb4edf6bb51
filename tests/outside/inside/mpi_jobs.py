"""The jobs of docs/mpi.md.

Open MPI is in $MPI_HOME. $MPI_RANKS is mpi_ranks.cu as a program, and with ".so" as a library.
"""

import os
import re
import sys

import pytest
from support.guest import Guest, why_no_guest, words
from support.tree import Listener, run

HOME, PROGRAM = os.environ["MPI_HOME"], os.environ["MPI_RANKS"]

RANKS = 4
QUARTER = ["-p", "0.25"]
GIB = 1 << 30

# UCX sends these eagerly, through cuda_ipc where it can, and in fragments. The second of a pair
# gets the addresses that the first has freed.
COUNTS = [1, 1000, 4000, 4000, 300_000, 300_000]
GUEST_COUNTS = [1, 4000, 100_000]

SETTINGS = {
    "OMPI_MCA_opal_cuda_support": "1",
    "OMPI_MCA_btl": "self",  # so that only UCX can reach another rank
    "UCX_NET_DEVICES": "lo",
    "UCX_PROTO_INFO": "used",
    "UCX_LOG_LEVEL": "diag",
    "UCX_MEM_LOG_LEVEL": "info",
}
NO_CUDA_IPC = {
    "UCX_TLS": "^cuda_ipc",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
}
ON_SOFT_ROCE = {"UCX_NET_DEVICES": "rxe0:1", "UCX_TLS": "rc_verbs,ud_verbs,self,cuda_copy"}

# UCX tries both, and goes on without them.
REFUSED = {"nvmlDeviceGetFieldValues", "cuMemGetAllocationGranularity"}


def steps(*commands):
    """The arguments of mpi_ranks for these commands."""
    return [str(word) for command in commands for word in ("then", *command)][1:]


def everything(share, counts):
    kinds = [(how, memory) for how in ("reduce", "ring") for memory in ("host", "device")]
    return steps(["share", share], *([*kind, *counts] for kind in kinds))


def mpirun(tree, program, *groups):
    """The command of a job. Each group has equally many ranks, and its own flags for `rgpu run`."""
    command = [f"{HOME}/bin/mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    command += ["--output", "tag", "--mca", "pml", "ucx"]
    for flags in groups:
        command += ["-n", str(RANKS // len(groups)), tree.rgpu, "run", *flags, "--", *program, ":"]
    return command[:-1]


class Report:
    """What the ranks of a job printed. Making one checks that all of them passed."""

    def __init__(self, status, stdout, stderr):
        self.output = stdout + stderr
        assert status == 0, self.output
        assert self.ranks_that_say(f"of {RANKS} passed") == RANKS, self.output
        assert not re.search(r"UCX +(ERROR|WARN)", self.output), self.output
        assert set(re.findall(r"rgpu: (\S+)", self.output)) <= REFUSED, self.output

    def ranks_that_say(self, pattern):
        return len(set(re.findall(rf"^\[\d+,(\d+)\]<std.*{pattern}", self.output, re.M)))

    def ranks_that_used(self, transport):
        """By the rows of UCX's tables of protocols, which begin with the number of uses."""
        return self.ranks_that_say(rf"\| +[1-9]\d* \|.*{transport}")


@pytest.fixture
def job(plain):
    def run_job(arguments, *groups, env=None):
        command = mpirun(plain, [PROGRAM, *arguments], *groups)
        result = run(command, SETTINGS | (env or {}), errors="replace")
        return Report(result.returncode, result.stdout, result.stderr)

    return run_job


def on(server, *flags):
    return ["--server", server.address, *QUARTER, *flags]


def leases_in(log):
    return len(re.findall(r"lease \d+ granted", log))


def test_each_rank_has_its_own_share(job, server, transport):
    job(steps(["share", GIB]), on(server, *transport))
    assert leases_in(server.log()) == RANKS


@pytest.mark.parametrize("memory", ["host", "pinned", "device", "pool", "managed"])
@pytest.mark.parametrize("how", ["reduce", "ring"])
def test_one_server(job, server, transport, how, memory):
    job(steps([how, memory, *COUNTS]), on(server, *transport))


def test_mpi_may_start_before_cuda(job, server):
    job(["--mpi-first", *everything(GIB, COUNTS)], on(server))


def test_ucx_hooks_the_driver_and_moves_device_memory_itself(job, server):
    report = job(steps(["ring", "device", *COUNTS]), on(server))
    assert report.ranks_that_say("hooks mode bistro: installed .* on driver API") == RANKS
    assert "could not create UCP registration cache" not in report.output
    assert report.ranks_that_used("cuda_copy") == report.ranks_that_used("cuda_ipc/") == RANKS


def test_without_cuda_ipc_a_rank_keeps_its_whole_share(job, server):
    large = steps(["ring", "slice", *COUNTS], ["reduce", "slice", *COUNTS], ["share", GIB])
    report = job([*everything(GIB, COUNTS), "then", *large], on(server), env=NO_CUDA_IPC)
    assert report.ranks_that_used("cuda_ipc/") == 0


def test_staging_on_the_host_keeps_ucxs_pool_out_of_the_share(job, server):
    arguments = steps(["ring", "device", *COUNTS], ["share", GIB])
    report = job(arguments, on(server), env={"UCX_RNDV_FRAG_MEM_TYPES": "host"})
    assert report.ranks_that_used("cuda_ipc/") == RANKS


def test_a_peers_large_buffer_is_opened_at_no_cost_to_the_share(job, server):
    arguments = steps(["ring", "slice", 4000], ["reduce", "slice", 300_000])
    report = job(arguments, on(server), env={"UCX_RNDV_FRAG_MEM_TYPES": "host"})
    assert report.ranks_that_used("cuda_ipc/") == RANKS


def test_a_job_that_does_not_fit_gives_up_and_frees_its_shares(plain, job, server):
    halves = ["--server", server.address, "-p", "0.5", "--timeout", "2"]
    result = run(mpirun(plain, [PROGRAM, "reduce", "host", "1"], halves), SETTINGS)
    assert result.returncode != 0 and "in the queue" in result.stderr, result
    assert "passed" not in result.stdout
    job(steps(["share", GIB]), on(server, "--timeout", "10"))


def test_two_servers(job, serve, transport):
    servers = [serve("--device", "cpu") for _ in range(2)]
    job(everything(GIB, COUNTS), *(on(server, *transport) for server in servers))
    assert [leases_in(server.log()) for server in servers] == [2, 2]


def test_ranks_spread_over_a_list_of_servers(job, serve):
    servers = [serve("--device", "cpu") for _ in range(2)]
    listed = ",".join(server.address for server in servers)
    job(everything(2 * GIB, COUNTS), ["--server_list", listed, "-p", "0.5"])
    assert [leases_in(server.log()) for server in servers] == [2, 2]


def test_two_servers_that_cannot_open_each_others_memory(job, plain, server, isolated, tmp_path):
    """As on two machines, where the devices also differ in their UUIDs."""
    command = [*isolated, plain.rgpud, "--socket", tmp_path / "socket", "--device", "cpu:2"]
    with Listener(command) as far:
        groups = on(server), on(far, "--filter", "device.index=1")
        report = job(everything(GIB, COUNTS), *groups, env={"UCX_LOG_LEVEL": "debug"})
    assert report.ranks_that_say("cuIpcOpenMemHandle.* failed") >= 2
    assert report.ranks_that_used("cuda_ipc/") >= 2


@pytest.fixture(scope="module")
def soft_roce():
    if reason := why_no_guest("soft-roce"):
        pytest.skip(reason)
    with Guest("soft-roce") as guest:
        yield guest


@pytest.fixture
def job_on_soft_roce(plain, soft_roce):
    def run_job(program, env):
        address = "127.0.0.1:56001"
        flags = ["--server", address, *QUARTER, "--transport", "rdma", "--rdma-device", "rxe0"]
        script = f"serve {words(plain.rgpud, '--listen', address, '--device', 'cpu')}\n"
        script += words(*mpirun(plain, program, flags))
        ran = soft_roce.run(script, SETTINGS | ON_SOFT_ROCE | env, check=False)
        report = Report(ran.status, ran.stdout, ran.stderr)
        assert report.ranks_that_used("zero-copy .* rc_verbs/rxe0:1") == RANKS
        assert leases_in(ran.file("log")) == RANKS
        assert ran.file("log").count("RDMA from rxe0:1") >= RANKS

    return run_job


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mode", ["auto", "send"])
def test_ucx_and_rgpu_on_one_soft_roce_device(job_on_soft_roce, mode):
    # Both register pinned memory with the device.
    more = ["then", *steps(["ring", "pinned", *GUEST_COUNTS], ["share", GIB])]
    job_on_soft_roce([PROGRAM, *everything(GIB, GUEST_COUNTS), *more], {"RGPU_RDMA_MODE": mode})


# As a Python program that uses the device before it imports mpi4py.
LATE_MPI = """
import ctypes, os, sys
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
words = [os.fsencode(word) for word in sys.argv[1:]]
main = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL).main
sys.exit(main(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))
"""


@pytest.mark.timeout(600)
def test_mpi_with_its_own_libibverbs_may_load_after_the_link_is_up(job_on_soft_roce):
    arguments = steps(["reduce", "device", 4000], ["ring", "host", 100_000])
    job_on_soft_roce(
        [sys.executable, "-c", LATE_MPI, f"{PROGRAM}.so", *arguments],
        {"RGPU_VERBS_LIBRARY": f"{HOME}/lib/libibverbs.so.1"},
    )
