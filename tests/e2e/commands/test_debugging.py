"""What the driver prints, and the variables that it reads, are the program's."""

from support.tree import run

CONNECTIONS = {"CUDA_DEVICE_MAX_CONNECTIONS": "3"}


def test_an_assertion_is_on_stderr_when_the_wait_returns(tree, server, transport, mode):
    command = [*tree.through(server, *transport), tree.program("remote_cases")]
    result = run([*command, "fails_an_assertion"], mode)
    assert result.stdout == "passed\n"
    assertion, last = result.stderr.splitlines()
    assert "`value == 0` failed" in assertion and last == "after the wait"
    assert "value == 0" not in server.log()


def through_a_spy(tree, words):
    flags = ["--driver", tree.program("libspy_driver.so"), "--no-self-test"]
    with tree.serve(*flags, env={"SPY": words}) as server:
        command = [*tree.through(server), tree.program("portable_cases"), "events"]
        return run(command, CONNECTIONS), server.log()


def test_the_driver_gets_its_variables_and_prints_for_the_program(tree):
    result, log = through_a_spy(tree, "talk")
    assert (result.returncode, result.stderr) == (0, "the driver has 3 connections\n")
    assert "connections" not in log


def test_last_words_reach_the_program_and_the_log(tree):
    result, log = through_a_spy(tree, "give-up")
    assert result.returncode != 0 and result.stderr.startswith("the driver gives up\n")
    assert "the driver gives up" in log
