"""A step with shapes that its context has not had takes two round trips, and fails as it would."""

import json

import pytest
from support.tensorrt import lay_out_double


@pytest.fixture(scope="module")
def without_plugins(tree, bindings, tmp_path_factory):
    folder = lay_out_double(tree, bindings.release, tmp_path_factory.mktemp("bare"), plugins=False)
    with tree.serve("--device", "cpu", "--library-path", folder) as server:
        yield server
        assert "Sanitizer" not in server.log()


@pytest.fixture
def remote(play, plain, without_plugins, remote_env, tmp_path):
    """A scenario's lines and round trips."""

    def outcome(scenario, server=without_plugins, off=""):
        words = plain.through(server, "--transport", "tcp", "--stats", tmp_path / "stats")
        lines = play(words, remote_env | {"RGPU_NO_SHORTCUT": off}, scenario).passed(scenario)
        return lines, json.loads((tmp_path / "stats").read_text())["round_trips"]

    return outcome


@pytest.fixture
def trips_in_a_step(remote):
    def count(habit, **options):
        few, many = (remote(f"new_shapes:{steps}:{habit}", **options)[1] for steps in (3, 23))
        return (many - few) / 20

    return count


@pytest.mark.parametrize("habit", ["runs", "infers", "asks_before", "asks_between", "asks_after"])
def test_a_step_takes_two_round_trips(trips_in_a_step, habit):
    assert trips_in_a_step(habit) == 2


def test_each_switch_makes_its_own_calls_wait(trips_in_a_step):
    inputs, questions, run, copy = 3, 5, 1, 1
    assert trips_in_a_step("asks_before", off="shape") == inputs + 1 + run + copy
    assert trips_in_a_step("asks_before", off="prefetch") == questions + run + copy


def test_a_run_waits_where_a_plugin_could_reject_the_shape(trips_in_a_step, trt_server):
    assert trips_in_a_step("asks_before", server=trt_server) == 3


def test_a_run_that_outgrows_the_programs_memory_fails_at_its_call(remote):
    assert remote("a_new_shape_that_outgrows_the_programs_memory")[0] != []


@pytest.mark.parametrize("seed", range(3))
def test_random_shapes_give_the_results_and_messages_of_a_local_library(
    play, on_the_double, remote, seed
):
    scenario = f"random_shapes:{seed}"
    native = play([], on_the_double, scenario).passed(scenario)
    lines, trips = remote(scenario)
    assert lines == native
    for words in ("is not between", "does not fit", "is not set", "execute_async_v3 True"):
        assert any(words in line for line in lines)
    assert trips < remote(scenario, off="shape,prefetch")[1] - 100
