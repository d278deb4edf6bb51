"""Run by `tests/outside/run pytorch`, which installs the PyTorch that RGPU_TEST_PYTORCH runs."""

import os

from support.tree import TOP


def test_losing_the_server_is_an_exception(plain, server, launch, transport):
    command = [os.environ["RGPU_TEST_PYTORCH"], TOP / "tests/programs/pytorch_loses_its_server.py"]
    program = launch([*plain.through(server, *transport), *command])
    server.process.terminate()
    server.process.wait()
    stdout, stderr = program.communicate("\n", timeout=120)
    assert (program.returncode, stdout) == (0, "caught\n"), stderr
