"""Run by `tests/outside/run pytorch`, which installs the PyTorch that RGPU_TEST_PYTORCH runs."""

import os

from support.tree import TOP

SCRIPT = """
import os, torch
values = torch.arange(12.0).reshape(3, 4).cuda()
print(os.getuid(), torch.cuda.get_device_name(), (values @ values.T + 1).sum().item())
"""


def test_pytorch_in_a_container(as_user, server, roots, home):
    (home / "script.py").write_text(SCRIPT)
    binds = f"--engine-arg=--bind={TOP}/build/outside,{home}:/app"
    words = ["container", "--engine", "apptainer", "--server", server.address, binds]
    python = os.environ["RGPU_TEST_PYTORCH"]
    result = as_user(*words, roots / "ofed", "--", python, "/app/script.py")
    assert result.stdout.endswith("\n65534 rgpu CPU device 1143.0\n"), result.stderr
