import re
import sys

import pytest
from support.tree import TOP, run

MAIN = TOP / "tests/tensorrt/scenarios/main.py"


class Transcript:
    """What one process printed for each of its scenarios."""

    def __init__(self, result):
        self.result = result
        _, *parts = re.split(r"^== (\S+)\n", result.stdout, flags=re.MULTILINE)
        self.parts = dict(zip(parts[::2], parts[1::2], strict=True))

    def passed(self, name):
        """Its lines, if it did."""
        *lines, verdict = self.parts.get(name, "not started").splitlines() or [""]
        if verdict.startswith("skipped: "):
            pytest.skip(verdict.removeprefix("skipped: "))
        assert verdict == "passed", "\n".join([*lines, verdict, self.result.stderr])
        return lines


@pytest.fixture(scope="session")
def play():
    """Runs scenarios in one process, after these words."""

    def transcript(words, env, *names):
        return Transcript(run([*words, sys.executable, MAIN, *names], env))

    return transcript


@pytest.fixture(scope="session")
def remote_env(bindings):
    """A plugin library is found on the server by its name, whatever folder the program gives."""
    return bindings.env | {"PLUGIN_FOLDER": "/nonexistent"}


@pytest.fixture(scope="session")
def trt_server(tree, double):
    with tree.serve("--device", "cpu", "--library-path", double) as server:
        yield server
        assert "Sanitizer" not in server.log()
