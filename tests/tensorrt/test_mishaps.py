"""When something goes wrong around TensorRT, the program is told, and does not crash."""

import pytest


@pytest.fixture
def alone(play, plain, trt_server, remote_env):
    """A scenario's lines, and its stderr."""

    def run_one(name, server=trt_server):
        transcript = play(plain.through(server), remote_env, name)
        lines = transcript.passed(name)
        assert transcript.result.returncode == 0
        return lines, transcript.result.stderr

    return run_one


def test_a_deferred_runs_message_reaches_the_logger(alone):
    assert alone("a_run_that_did_not_wait_fails")[0] == ["CUDA_ERROR_ILLEGAL_ADDRESS"]


def test_a_freed_shape_tensor_is_not_read(alone):
    assert alone("a_shape_tensor_becomes_a_guard_page") == (["(3, 4)"], "")


def test_a_thread_without_a_context_gets_the_primary_one(alone):
    assert alone("a_thread_without_a_context_gets_the_primary_one")[1] == ""


def test_a_forked_child_has_only_its_own_objects(alone):
    assert "createExecutionContext failed" in alone("a_forked_child_has_only_its_own_objects")[1]


def test_host_code_needs_the_servers_leave(alone, serve, double, monkeypatch):
    [line], _ = alone("host_code_is_asked_for")
    assert line.startswith("False") and "RGPU_TENSORRT_HOST_CODE=1" in line
    monkeypatch.setenv("RGPU_TENSORRT_HOST_CODE", "1")
    willing = serve("--device", "cpu", "--library-path", double)
    assert alone("host_code_is_asked_for", willing) == (["True []"], "")


def test_a_plugin_finds_a_registry_on_a_server_without_tensorrt(alone, server):
    lines, stderr = alone("the_registry_is_there_without_tensorrt", server)
    assert lines == ["None"] and stderr.count("the server has none") == 1


def test_the_server_dies_in_a_callback(alone, serve, double):
    doomed = serve("--device", "cpu", "--library-path", double)
    _, stderr = alone(f"the_server_dies_in_a_callback:{doomed.process.pid}", doomed)
    assert "lost the server" in stderr
