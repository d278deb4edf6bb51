"""What TensorRT costs on the wire, by `--stats`."""

import json
import resource
import sys

import pytest
from support.tensorrt import EXAMPLE
from support.tree import run

MB = 1_000_000


@pytest.fixture
def figures(play, plain, trt_server, remote_env, tmp_path):
    def measure(scenario, server=trt_server, env=None):
        words = plain.through(server, "--transport", "tcp", "--stats", tmp_path / "stats")
        play(words, remote_env | (env or {}), scenario).passed(scenario)
        return json.loads((tmp_path / "stats").read_text())

    return measure


@pytest.mark.parametrize(
    ("scenario", "each"),
    [
        ("steps:{}:4", 1),
        ("steps:{}:2,8,5", 1),
        ("steps_with_a_shape_tensor:{}", 1),
        ("questions:{}", 0),
    ],
)
def test_a_steady_step(figures, scenario, each):
    few, many = (figures(scenario.format(count))["round_trips"] for count in (9, 39))
    assert many - few == 30 * each


@pytest.mark.parametrize("scenario", ["steps:{}:4", "questions:{}"])
def test_tensorrts_shortcuts_have_a_switch_of_their_own(figures, scenario):
    def trips(kinds):
        env = {"RGPU_NO_SHORTCUT": kinds}
        few, many = (figures(scenario.format(count), env=env)["round_trips"] for count in (9, 19))
        return (many - few) / 10

    assert trips("library,launch") == trips("") <= trips("tensorrt") - 1


def test_a_step_of_the_example(plain, trt_server, bindings, transport, tmp_path):
    def round_trips(steps):
        words = plain.through(trt_server, *transport, "--stats", tmp_path / "stats")
        run([*words, sys.executable, EXAMPLE, "--steps", str(steps)], bindings.env, check=True)
        return json.loads((tmp_path / "stats").read_text())["round_trips"]

    assert round_trips(12) - round_trips(2) == 10


@pytest.mark.parametrize(
    "scenario",
    [
        "a_layer_lets_go_of_weights",
        "a_refitter_lets_go_of_weights:name:unset",
        "a_refitter_lets_go_of_weights:role:unset",
        "a_refitter_lets_go_of_weights:role:name",
        "a_refitter_lets_go_of_weights:name:role",
    ],
)
def test_memory_that_tensorrt_is_done_with_is_not_read_again(figures, serve, double, scenario):
    server = serve("--device", "cpu", "--library-path", double, "--cache-size", "0")
    untouched, reused = (figures(f"{scenario}:{change}", server)["bytes_sent"] for change in (0, 1))
    assert abs(reused - untouched) < MB


@pytest.fixture
def saved(play, on_the_double, tmp_path):
    """The scenario that runs an engine of this many bytes."""

    def save(size):
        arguments = f"{tmp_path / 'engine'}:{size // 4}"
        play([], on_the_double, f"save_an_engine:{arguments}").passed(f"save_an_engine:{arguments}")
        return f"run_a_saved_engine:{arguments}"

    return save


@pytest.fixture
def caching(serve, double, tmp_path):
    return serve("--device", "cpu", "--library-path", double, "--cache", tmp_path / "cache")


def entries(tmp_path):
    return list(tmp_path.glob("cache/v1/default/[0-9a-f]*"))


def test_a_second_start_with_a_100_mb_engine_sends_under_1_mb(figures, saved, caching, tmp_path):
    scenario = saved(100 * MB)
    first, second = (figures(scenario, caching)["bytes_sent"] for _ in range(2))
    for large in (tmp_path / "engine", *entries(tmp_path)):
        large.unlink()
    assert first > 100 * MB
    assert second < MB


def test_an_engine_is_sent_again_if_its_entry_is_damaged(figures, saved, caching, tmp_path):
    scenario = saved(3 * MB)
    figures(scenario, caching)
    [entry] = entries(tmp_path)
    entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert [figures(scenario, caching)["bytes_sent"] > 3 * MB for _ in range(2)] == [True, False]


def test_an_engine_is_sent_again_if_the_disk_has_no_room(figures, saved, caching, tmp_path):
    resource.prlimit(caching.process.pid, resource.RLIMIT_FSIZE, (2 * MB, 2 * MB))
    scenario = saved(3 * MB)
    assert all(figures(scenario, caching)["bytes_sent"] > 3 * MB for _ in range(2))
    assert entries(tmp_path) == []
