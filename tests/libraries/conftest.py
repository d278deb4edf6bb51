"""A test here runs a function of its own module in another Python, under `rgpu run`."""

import ctypes
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.tree import TOP, run

from . import api
from .spy import Script


@dataclass
class Outcome:
    value: object
    stderr: str
    stats: dict | None


@pytest.fixture
def inside(plain, tmp_path):
    """Without a server the function runs without rgpu."""

    def execute(server, program, *arguments, env=None, flags=(), link="tcp", prefix=()):
        path = tmp_path / "stats.json"
        through = server and plain.through(server, "--transport", link, "--stats", path, *flags)
        command = [sys.executable, "-B", "-m", "libraries", program.__module__, program.__name__]
        command += map(json.dumps, arguments)
        env = {"PYTHONPATH": str(TOP / "tests")} | (env or {})
        result = run([*prefix, *(through or ()), *command], env)
        assert result.returncode == 0, result.stderr
        stats = server and json.loads(path.read_text())
        return Outcome(json.loads(result.stdout), result.stderr, stats)

    return execute


@pytest.fixture
def spy_folder(tree, tmp_path, monkeypatch):
    """Makes a folder in which the spy has these file names."""
    script = tmp_path / "script"
    script.write_bytes(bytes(ctypes.sizeof(Script)))
    monkeypatch.setitem(os.environ, "SPY_LIBRARY_SCRIPT", str(script))

    def lay_out(folder, *names):
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / name).symlink_to(tree.program("libspy_library.so"))
        return tmp_path / folder

    return lay_out


@pytest.fixture
def spied(serve, spy_folder, inside):
    """Runs a function against a server on which every library is the spy."""
    names = [f"{file}.{major}.1.0" for file, majors in api.files().items() for major in majors]
    server = serve("--device", "cpu", "--library-path", spy_folder("all", *names))
    return lambda *arguments, **options: inside(server, *arguments, **options)


@pytest.fixture(scope="session")
def genuine():
    """The toolkit's folder that has this library of NVIDIA's."""
    home = Path(run([TOP / "deploy/find-cuda"], check=True).stdout.strip())

    def find(name):
        for path in home.glob(f"lib*/{name}"):
            return path.parent
        pytest.skip(f"NVIDIA's {name} is not in {home}; install it there")

    return find
