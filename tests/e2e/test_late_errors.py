"""Late errors that need mapped memory or a share. The others are in tests/wire."""

from support.tree import run, without_device_lines

ONE_BATCH = {"RGPU_FLUSH_US": "10000000"}


def test_a_late_error_outlasts_a_call_that_the_program_did_not_make(
    tree, failing_server, transport
):
    case = "a_late_error_outlasts_a_call_that_the_program_did_not_make"
    command = [*tree.through(failing_server, *transport), tree.program("remote_cases"), case]
    result = run(command, ONE_BATCH)
    assert result.stdout == "passed\n", result.stderr
    [line] = result.stderr.splitlines()
    assert line.startswith(
        "rgpu: cuMemsetD32Async failed on the server with CUDA_ERROR_OUT_OF_MEMORY after it had "
    )


def test_a_graphs_upload_that_runs_out_of_memory_says_so_itself(tree, server, transport):
    through = tree.through(server, "-m", "64", *transport)
    result = run([*through, tree.program("remote_cases"), "a_graphs_upload_runs_out_of_memory"])
    assert result.stdout == "passed\n", result.stderr
    assert "after it had returned" not in without_device_lines(result.stderr)
