"""A call that returned success and then failed is never lost, nor taken for another's failure."""

import pytest
from support.tree import run, without_device_lines

ONE_BATCH = {"RGPU_FLUSH_US": "10000000"}


@pytest.mark.parametrize(
    "case",
    [
        "sticks_on_every_thread_until_a_reset",
        "outlasts_a_call_that_the_program_did_not_make",
        "belongs_to_its_context",
        "stops_later_host_functions",
        "ends_a_wait_for_what_the_call_was_to_do",
    ],
)
def test_a_late_error(tree, failing_server, transport, case):
    command = [tree.program("remote_cases"), f"a_late_error_{case}"]
    result = run([*tree.through(failing_server, *transport), *command], ONE_BATCH)
    assert result.stdout == "passed\n", result.stderr
    [line] = result.stderr.splitlines()
    assert line.startswith(
        "rgpu: cuMemsetD32Async failed on the server with CUDA_ERROR_OUT_OF_MEMORY after it had "
    )


@pytest.mark.parametrize(
    "case", ["a_fault_outlasts_another_context", "a_graphs_upload_runs_out_of_memory"]
)
def test_an_error_that_is_the_calls_own(tree, server, transport, case):
    through = tree.through(server, "-m", "64", *transport)
    result = run([*through, tree.program("remote_cases"), case])
    assert result.stdout == "passed\n", result.stderr
    assert "after it had returned" not in without_device_lines(result.stderr)
