"""A server that cannot serve the program's release says so, and creation gives null."""

import sys

import pytest
from support.tensorrt import EXAMPLE, lay_out_double
from support.tree import run


@pytest.fixture
def refusal(play, plain, remote_env):
    def message(server, **env):
        lines = play(plain.through(server), remote_env | env, "creation_fails").passed(
            "creation_fails"
        )
        return lines[0]

    return message


def test_the_server_lacks_tensorrt(refusal, server, bindings):
    message = refusal(server)
    assert f"needs TensorRT {bindings.release}, and the server has none" in message
    assert "rgpud libraries add" in message


def test_the_server_has_another_release(refusal, tree, serve, bindings, tmp_path):
    message = refusal(
        serve("--device", "cpu", "--library-path", lay_out_double(tree, "10.3.0", tmp_path))
    )
    assert f"needs TensorRT {bindings.release}, and the server has 10.3.0" in message
    assert "rgpud libraries add" in message


def test_the_programs_release_has_no_table(refusal, tree, serve, bindings, tmp_path):
    release = bindings.release.partition(".")[0] + ".98.0"
    server = serve("--device", "cpu", "--library-path", lay_out_double(tree, release, tmp_path))
    message = refusal(server, RGPU_TENSORRT_RELEASE=release)
    for part in (f"needs TensorRT {release}", "10.8.0, 10.9.0", "rgpud libraries add-table"):
        assert part in message


def test_the_example_passes_the_message_on(plain, server, bindings):
    result = run([*plain.through(server), sys.executable, EXAMPLE], bindings.env)
    assert (result.stdout + result.stderr).count("the server has none") == 1
    assert result.returncode == 1
    assert result.stderr.endswith("trt_infer.py: TensorRT did not start; its log says why\n")
