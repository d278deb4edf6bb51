"""A guest of tests/rdma/vm that runs one shell script after another, and what the spies saw."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.tree import TOP, eventually, run


def why_no_guest(device):
    if not (TOP / "build/rdma/vmlinux").exists():
        return "there is no kernel for the guests; run tests/build on Debian 12"
    if device == "pvrdma" and "pvrdma" not in run(["qemu-system-x86_64", "-device", "help"]).stdout:
        return "this QEMU has no PVRDMA device, which was dropped in 9.1"
    return None


def words(*command):
    return shlex.join(map(str, command))


@dataclass
class Event:
    """A line of tests/spies/spy.h."""

    seconds: float
    program: str
    pid: int
    thread: int
    name: str
    details: list

    @staticmethod
    def parse(line):
        seconds, program, pid, thread, name, *details = line.split()
        details = [int(word) if word.isdigit() else word for word in details]
        return Event(float(seconds), program, int(pid), int(thread), name, details)


@dataclass
class Job:
    """A script that has run, with the files that it left in $WORK."""

    folder: Path

    def file(self, name):
        return (self.folder / name).read_text()

    def events(self, program=None, trace="trace"):
        events = map(Event.parse, self.file(trace).splitlines())
        return [event for event in events if program in (None, event.program)]

    status = property(lambda self: int(self.file("status")))
    stdout = property(lambda self: self.file("stdout"))
    stderr = property(lambda self: self.file("stderr"))


class Guest:
    def __init__(self, device):
        self.device = device
        self._folder = tempfile.TemporaryDirectory()
        self._jobs = 0
        self.stuck = False
        self._vm = subprocess.Popen(
            [
                "setpriv",
                "--pdeathsig",
                "TERM",
                TOP / "tests/rdma/vm",
                device,
                TOP / "tests/rdma/guest/serve",
            ],
            env=os.environ | {"VM_OUT": self._folder.name, "VM_TIMEOUT": "3600"},
            cwd=TOP,
        )

    def run(self, script, env=None, timeout=400, check=True):
        """The script stops at its first failing command. `env` may refer to $WORK."""
        self._jobs += 1
        base = Path(self._folder.name, str(self._jobs))
        passed = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        exports = "".join(
            f'export {name}="{value}"\n' for name, value in (passed | (env or {})).items()
        )
        base.with_suffix(".part").write_text(exports + script + "\n")
        base.with_suffix(".part").rename(base.with_suffix(".sh"))
        self.stuck = True
        eventually(lambda: base.exists() or self._vm.poll() is not None, timeout)
        if not base.exists():
            raise RuntimeError(f"the guest did not finish: {script}")
        self.stuck = False
        job = Job(base)
        logs = job.stderr + (job.file("log") if (base / "log").exists() else "")
        if "Sanitizer" in logs or (check and job.status != 0):
            raise RuntimeError(f"status {job.status} from: {script}\n{job.stdout}{logs}")
        return job

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._vm.terminate()
        self._vm.wait(timeout=30)
        self._folder.cleanup()
