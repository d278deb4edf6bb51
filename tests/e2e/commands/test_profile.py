"""--profile, --profile-table and --trace."""

import itertools
import json
import re
import time

import pytest
from support.tree import run


@pytest.fixture
def profile(tree, server, tmp_path):
    """The first line, and for each call and reason the link's time, the server's and the count."""

    def measure(*words, through=server, env=None, flags=()):
        rgpu = tree.through(through, "--transport", "tcp", "--profile-table", *flags)
        result = run([*rgpu, tree.program("remote_cases"), *words], env, input="\n")
        assert result.stdout.endswith("passed\n"), result.stderr
        summary, _headings, *rows = result.stderr.splitlines()
        cells = [row.split(None, 4) for row in rows]
        return summary, {(call, why): tuple(map(float, rest)) for *rest, call, why in cells}

    return measure


WAITS = "it waits for the device, or asks how far that is"


@pytest.fixture
def advice(tree, server):
    def lines(*words, env=None, flags=()):
        rgpu = tree.through(server, "--transport", "tcp", "--profile", *flags)
        result = run([*rgpu, tree.program("remote_cases"), *words], env)
        assert result.stdout.endswith("passed\n"), result.stderr
        return result.stderr

    return lines


def test_the_advice_keeps_start_up_apart(advice):
    few, many = (advice("inference", steps).splitlines() for steps in ("30", "130"))
    assert len(many) <= 15
    assert few[1].split(" in ")[0] == many[1].split(" in ")[0] != "Start-up: 0 round trips"
    (trips, waits), (more_trips, more_waits) = (
        map(int, re.match(r"Steady state: (\d+) round trips for (\d+) waits", lines[2]).groups())
        for lines in (few, many)
    )
    assert more_trips - trips == more_waits - waits == 100


@pytest.mark.parametrize(
    ("case", "env", "cause", "remedy"),
    [
        ("inference", {}, "the program's own waits", "Read results less often"),
        ("inference", {"RGPU_SYNC": "1"}, "making every call wait", "Unset RGPU_SYNC"),
        ("allocate_and_free", {}, "allocating and freeing", "Keep buffers"),
    ],
)
def test_a_cause_has_its_remedy(advice, case, env, cause, remedy):
    assert re.search(
        rf"ms for {cause}: \d+ round trips .*\n +{remedy}", advice(case, "50", env=env)
    )


def test_the_table_follows_the_advice_on_request(advice):
    assert "why it waited" not in advice("inference", "3")
    both = advice("inference", "3", flags=["--profile-table"])
    assert both.index("Start-up") < both.index("why it waited")


def test_each_round_trip_has_its_call_and_reason(profile, tmp_path):
    summary, rows = profile("inference", "30", flags=["--stats", tmp_path / "stats"])
    round_trips = json.loads((tmp_path / "stats").read_text())["round_trips"]
    assert f" and {round_trips} round trips, calls waited " in summary
    assert rows["cuStreamSynchronize", WAITS][2] == 30 + 1  # which clears the memory
    assert all(why.startswith("no round trip") for call, why in rows if call == "cuLaunchKernel")
    assert rows["cuMemAlloc_v2", "it needs the server's answer"][2] == 1
    assert (
        rows["cuMemcpyHtoDAsync_v2", "no round trip: it sent bytes, or the queue was full"][2] == 30
    )
    assert [row[0] for row in rows.values()] == sorted((r[0] for r in rows.values()), reverse=True)


def test_the_switch_for_one_kind_is_named(profile):
    _, rows = profile("inference", "3", env={"RGPU_NO_SHORTCUT": "launch"})
    assert rows["cuLaunchKernel", "RGPU_NO_SHORTCUT names its kind"][2] == 60


def test_the_switch_that_makes_all_calls_wait_is_named(profile):
    _, rows = profile("inference", "3", env={"RGPU_SYNC": "1"})
    assert rows["cuLaunchKernel", "RGPU_SYNC is set, or CUDA_LAUNCH_BLOCKING"][2] == 60


@pytest.mark.plain_only
def test_a_slow_link_is_told_from_a_slow_kernel(profile, tree, server):
    with tree.relay(server, 20) as relay:
        link, on_server, _ = profile("inference", "5", through=relay)[1][
            "cuStreamSynchronize", WAITS
        ]
    assert link >= 5 * 38 > 2 * on_server
    rows = profile("holds_the_device", "600")[1]
    link, on_server, _ = max(rows.values(), key=lambda row: row[0] + row[1])
    assert on_server > 400 > 4 * link


def test_the_trace_has_each_wait_of_each_process(tree, plain, server, tmp_path):
    rgpu = plain.through(server, "--trace", tmp_path / "trace", "--stats", tmp_path / "stats")
    twice = ["sh", "-c", '"$0" inference 5; "$0" inference 7; kill -9 $$']
    assert run([*rgpu, *twice, plain.program("remote_cases")]).stderr == ""
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    round_trips = [event for event in events if event["cat"] == "round trip"]
    assert len(round_trips) == json.loads((tmp_path / "stats").read_text())["round_trips"]
    steps = [event["pid"] for event in events if event["name"] == "cuStreamSynchronize"]
    assert sorted(map(steps.count, set(steps))) == [5 + 1, 7 + 1]
    for event, later in itertools.pairwise(events):
        assert event["ph"] == "X" and event["ts"] + event["dur"] <= later["ts"] + 0.002
        assert event["dur"] == pytest.approx(event["args"]["link_us"] + event["args"]["server_us"])


def test_the_trace_gives_its_start_on_the_monotonic_clock(plain, server, tmp_path):
    before = time.monotonic_ns()
    run([*plain.through(server, "--trace", tmp_path / "trace"), "true"], check=True)
    start = json.loads((tmp_path / "trace").read_text())["otherData"]["monotonic_start_ns"]
    assert before < start < time.monotonic_ns()


def test_a_command_without_cuda(plain, server, tmp_path):
    result = run([*plain.through(server, "--profile", "--trace", tmp_path / "trace"), "true"])
    assert re.fullmatch(
        r"rgpu: in \S+ ms and 0 round trips, calls waited 0.000 ms .*\n", result.stderr
    )
    assert json.loads((tmp_path / "trace").read_text())["traceEvents"] == []


def test_a_trace_that_cannot_be_written_stops_the_start(tree, server, tmp_path):
    result = run([*tree.through(server, "--trace", tmp_path / "no/trace"), "echo", "ran"])
    assert (result.returncode, result.stdout) == (
        125,
        "",
    ) and "Give --trace a file" in result.stderr
