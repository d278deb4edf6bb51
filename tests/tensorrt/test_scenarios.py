"""Programs on NVIDIA's bindings give the same results on the double alone, and through rgpu."""

import re
from pathlib import Path

import pytest


def scenarios_in(*areas):
    sources = (Path(__file__).with_name("scenarios") / f"{area}.py" for area in areas)
    pattern = re.compile(r"@scenario\ndef (\w+)\(\)")
    return [name for source in sources for name in pattern.findall(source.read_text())]


PORTABLE = scenarios_in("inference", "building", "callbacks", "bad_input")
REMOTE = [name for name in scenarios_in("remote") if name != "creation_fails"]
WAYS = {"tcp": ("tcp", "0"), "shm": ("shm", "0"), "sync": ("tcp", "1")}


@pytest.fixture(scope="module")
def native(play, on_the_double):
    return play([], on_the_double, *PORTABLE)


@pytest.fixture(scope="module", params=WAYS)
def remote(request, play, plain, trt_server, remote_env):
    link, sync = WAYS[request.param]
    words = plain.through(trt_server, "--transport", link)
    return play(words, remote_env | {"RGPU_SYNC": sync}, *PORTABLE, *REMOTE)


@pytest.mark.parametrize("name", PORTABLE)
def test_the_same_as_without_rgpu(native, remote, name):
    assert native.passed(name) == remote.passed(name)


@pytest.mark.parametrize("name", REMOTE)
def test_under_rgpu(remote, name):
    assert remote.passed(name) != []


def test_the_process_ends_cleanly(native, remote):
    assert (native.result.returncode, native.result.stderr) == (0, "")
    assert (remote.result.returncode, remote.result.stderr) == (0, "")
