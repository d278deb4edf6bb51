"""The kernel spec, through jupyter_client."""

import os
import sys
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from support.tree import eventually

FIRST_CALL = "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); result = cuda.cuInit(0)"


class Kernel:
    def __init__(self):
        self.manager = KernelManager(kernel_name="rgpu")
        self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def outputs(self, request):
        """What a cell shows, until it ends."""
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            if content.get("execution_state") == "idle":
                return
            yield content.get("text", "") + content.get("ename", "")

    def start(self, code):
        return self.outputs(self.client.execute(code))

    def run(self, code):
        return "".join(self.start(code))


@pytest.fixture
def kernel(plain, server, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(plain.root / "share/jupyter"))
    monkeypatch.setenv(
        "PATH", f"{plain.rgpu.parent}:{Path(sys.executable).parent}", prepend=os.pathsep
    )
    monkeypatch.setenv("RGPU_SERVERS", server.address)
    monkeypatch.delenv(
        "PYTEST_CURRENT_TEST"
    )  # with which ipykernel does not show what C code writes
    started = Kernel()
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)


def test_a_kernel_starts_on_a_full_pool_and_is_interrupted_and_restarted(
    server, tenant, devices, request
):
    holder = tenant(server, "-n", "1")
    assert holder.take("plain", 1)
    kernel = request.getfixturevalue("kernel")
    assert kernel.run("kept = 6 * 7; print(kept)") == "42\n"

    cell = kernel.start(FIRST_CALL)
    assert any("place 1 of 1" in words for words in cell)
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in "".join(cell)

    cell = kernel.start(FIRST_CALL)
    assert any("place 1 of 1" in words for words in cell)
    holder.end()
    assert "Error" not in "".join(cell)
    assert kernel.run("print(result, kept)") == "0 42\n"

    cell = kernel.start("import time; print('asleep', flush=True); time.sleep(60)")
    assert any("asleep" in words for words in cell)
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in "".join(cell)
    assert devices(server)[0]["reserved_mib"] == 4096

    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(60)
    assert eventually(lambda: devices(server)[0]["reserved_mib"] == 0, 5)
    assert kernel.run(FIRST_CALL + "; print(result, 'kept' in dir())") == "0 False\n"
    assert devices(server)[0]["reserved_mib"] == 4096


def test_a_failure_to_get_a_lazy_lease_does_not_stick(station, tenant):
    server = station()
    server.order("drain")
    program = tenant(server, "--lazy", "-m", "64")
    assert program.ask("devices") == [46]
    assert "no server can give" in program.process.stderr.readline()
    server.order("undrain")
    assert program.ask("devices")[:3] == [0, 1, 64]
    assert len(server.leases()) == 1
