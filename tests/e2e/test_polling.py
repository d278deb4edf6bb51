"""Mapped memory is exchanged while work is unfinished, and only then."""

import statistics

from support.tree import cpu_seconds_in


def test_a_write_is_seen_within_20_ms_and_an_idle_program_costs_nothing(
    tree, server, launch, command_of
):
    command = [tree.program("remote_cases"), "times_polling"]
    program = launch([*tree.through(server, "--transport", "tcp"), *command], ready=False)
    there_and_back = [float(line) for line in iter(program.stdout.readline, "ready\n")]
    assert statistics.median(there_and_back) < (400 if tree.sanitizer else 2 * 20)
    assert cpu_seconds_in(2, [command_of(program), *server.workers()]) <= 0.03
    assert program.communicate("\n", timeout=60) == ("passed\n", "")
