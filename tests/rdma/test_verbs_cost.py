"""Copies, registrations, doorbells and polls. Time is the benchmark's business."""

import itertools
import json

import pytest

MIB = 1 << 20
PORT = "/sys/class/infiniband/rxe0/ports/1"
MTU = 4096
SPIN_POLLS = 32


def registrations(events):
    return sum(event.name == "register" for event in events)


@pytest.mark.parametrize("mode", ["auto", "send"])
def test_pinned_memory_is_not_copied_and_is_registered_once(
    soft_roce, start_server, case, spied, mode
):
    count = f"cat {PORT}/hw_counters/sent_pkts\n"
    script = start_server() + f"echo 0 >{PORT}/hw_counters/lifespan\n"
    script += count + case("pinned_64_mib", 1, stats="once") + count
    script += "cp $WORK/trace $WORK/first; : >$WORK/trace\n" + case("pinned_64_mib", 3)
    job = soft_roce.run(script, spied | {"RGPU_RDMA_MODE": mode})

    for name in ("once", "stats"):
        assert json.loads(job.file(name))["bytes_copied_by_cpu"] == 0
    assert json.loads(job.file("stats"))["bytes_sent"] == pytest.approx(3 * 64 * MIB, rel=0.001)
    assert registrations(job.events()) == registrations(job.events(trace="first")) > 0
    before, _, after, _ = job.stdout.split()
    assert int(after) - int(before) >= 2 * 64 * MIB // MTU
    kinds = {event.details[0] for event in job.events("rgpu-worker") if event.name == "post"}
    assert kinds == {"send", "receive"} | ({"read", "write"} if mode == "auto" else set())


def test_registered_memory_is_not_copied_and_pageable_once_at_each_end(fabric, start_server, case):
    guest, env = fabric
    script = case("registered_2_mib", 2, stats="registered") + case("pageable_2_mib", 2)
    job = guest.run(start_server() + script, env)
    assert json.loads(job.file("registered"))["bytes_copied_by_cpu"] == 0
    assert json.loads(job.file("stats"))["bytes_copied_by_cpu"] == 2 * 2 * 2 * 2 * MIB


def test_an_inference_step_rings_at_most_four_doorbells(tree, fabric, start_server, through, spied):
    guest, env = fabric
    script = start_server(driver=tree.null_driver) + through(
        tree.root / "bench/proxy_cost", "infer"
    )
    events = guest.run(script, env | spied | {"RGPU_FLUSH_US": 60_000_000}).events("proxy_cost")

    # An exchange is a message and the doorbells after it. A step is two: its upload, and its 100
    # launches, which are packed. Heartbeats go on beside it, twice a second, on other threads.
    exchanges = []
    for event in events:
        if event.name in ("post", "arm") and event.thread == event.pid:
            if event.details[:1] == ["send"] or not exchanges:
                exchanges.append([])
            exchanges[-1].append(event)
    steps = [a + b for a, b in itertools.pairwise(exchanges) if 1_000 < b[0].details[1] < 2_500]
    assert len(steps) >= 12 and max(map(len, steps[1:])) <= 4

    began, ended = steps[1][0].seconds, steps[-1][-1].seconds
    beside = [
        e for e in events if e.thread != e.pid and began < e.seconds < ended and e.name != "poll"
    ]
    assert len(beside) <= 6 * (ended - began + 1)


def test_a_wait_polls_a_bounded_number_of_times(soft_roce, start_server, case, spied):
    # Waits are told apart by the thread's own sends, so the flusher must not send for it.
    env = spied | {"RGPU_FLUSH_US": 60_000_000}
    job = soft_roce.run(start_server() + case("waits_after_a_wake_up", 3000), env)
    events = [event for event in job.events("remote_cases") if event.thread == event.pid]
    sends = [place for place, event in enumerate(events) if event.details[:1] == ["send"]]
    waits = [events[a:b] for a, b in itertools.pairwise([*sends, None])]
    longest = max(waits, key=lambda wait: wait[-1].seconds - wait[0].seconds)
    assert longest[-1].seconds - longest[0].seconds > 2
    # One more after arming, and two if the wait before has left a wake-up behind.
    empty = sum(event.name == "poll" and event.details == [0] for event in longest)
    assert SPIN_POLLS // 2 < empty <= SPIN_POLLS + 3


@pytest.mark.parametrize("device", ["soft-roce", "pvrdma"])
def test_an_idle_connection_polls_at_most_ten_times_a_second(
    guests, start_server, case, spied, device
):
    job = guests(device).run(start_server() + case("idles", 8000), spied)
    end = job.events("remote_cases")[-1].seconds
    # QEMU's PVRDMA device wakes nobody, so there each end has to look by itself.
    ends = ["remote_cases", "rgpu-worker"] if device == "pvrdma" else [None]
    for program in ends:
        polls = [e for e in job.events(program) if e.name == "poll" and end - 5 < e.seconds <= end]
        assert 0 < len(polls) <= 5 * 10
