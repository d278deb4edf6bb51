"""What rgpu costs on each link with the null driver, each figure beside its floor.

A ratio is the median over rounds that alternate figure and floor. Round trips are the slope of a
figure against the delay that a relay adds. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from bench.building import one_build
from bench.calls import measure_calls
from bench.delay import measure_delay
from bench.scale import measure_scale
from bench.soak import measure_soak
from bench.trips import chosen, measure_programs, measure_slowdown
from support import models
from support.guest import Guest, why_no_guest, words
from support.pool import create_token
from support.tree import TOP, Tree, eventually, figures, run

STATE = (
    "ctx_get_current",
    "ctx_set_current",
    "device_get_attribute",
    "pointer_get_attribute",
    "stream_is_capturing",
)
COPIES = [f"{way}_{memory}" for memory in ("pageable", "pinned") for way in ("htod", "dtoh")]


@dataclass
class Ratio:
    figure: str
    floor: str  # a sum, if it has a " + "
    unit: str = "us"
    at_most: float | None = None
    at_least: float | None = None


RATIOS = [
    Ratio("launch_sync", "tcp_rtt_blocking", at_most=1.2),
    Ratio("burst_launch_total", "tcp_burst_unbatched", at_most=0.1),
    Ratio("runtime_launch", "driver_launch", at_most=1.3),
    *(Ratio(f"{copy}_64MiB", "tcp_64MiB", "GB/s", at_least=0.8) for copy in COPIES),
    *(
        Ratio(f"{copy}_{size}", f"tcp_{size}", "GB/s")
        for size in ("1MiB", "4KiB")
        for copy in COPIES
    ),
    Ratio("infer_step_new_input", "tcp_infer_step + direct_step", at_most=1.25),
    *(Ratio(name, "tcp_rtt_blocking", at_most=0.003) for name in STATE),
    Ratio("event_create_record_destroy", "tcp_rtt_blocking"),
    Ratio("mem_alloc_free", "tcp_rtt_blocking"),
]

SHM_RATIOS = [
    Ratio("launch_sync", "tcp_rtt_blocking", at_most=0.25),
    Ratio("burst_launch_total", "tcp_burst_unbatched"),
    Ratio("runtime_launch", "driver_launch", at_most=1.3),
    *(
        Ratio(f"{copy}_64MiB", "memcpy_64MiB", "GB/s", at_least=0.8 if "pinned" in copy else None)
        for copy in COPIES
    ),
    Ratio("infer_step_new_input", "direct_step"),
]

SOFT_ROCE_RATIOS = [
    Ratio(f"{way}_pinned_64MiB", "ib_write_bw", "GB/s", at_least=0.8) for way in ("htod", "dtoh")
]

TLS_RATIOS = [
    Ratio(name, f"plain {name}", unit)
    for name, unit in (
        ("launch_sync", "us"),
        ("burst_launch_total", "us"),
        ("htod_pinned_64MiB", "GB/s"),
        ("dtoh_pinned_64MiB", "GB/s"),
        ("infer_step_new_input", "us"),
        ("first_context", "ms"),
    )
]

BUILD_RATIOS = [
    Ratio(f"{link}_{time}", "direct", "s", at_most=1.5)
    for link in ("tcp", "shm")
    for time in ("first", "again")
]

ROUND_TRIPS = {
    "infer_step_new_input": 1,
    **dict.fromkeys(STATE, 0),
    "event_create_record_destroy": 0,
    "launch_sync": 1,
    "mem_alloc_free": 1,
    "mem_alloc_free, reserved": 0,
    "first_context": 3,
}


def proxy_cost(tree, server, *groups, link="tcp", flags=()):
    return figures(
        [
            *tree.through(server, "--transport", link, *flags),
            tree.root / "bench/proxy_cost",
            *groups,
        ]
    )


def runtime_cost(tree, server, link):
    return figures([*tree.through(server, "--transport", link), tree.root / "bench/runtime_cost"])


def one_round(tree, server):
    """The figures with their floors, for TCP and for shared memory."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").symlink_to(tree.null_driver)
        direct = figures([tree.root / "bench/proxy_cost", "infer"], {"LD_LIBRARY_PATH": folder})
    on_shm = proxy_cost(tree, server, "launch", "copy", "infer", link="shm")
    floors = figures([tree.root / "bench/link_limit"])
    floors["direct_step"] = direct["infer_step_new_input"]
    on_tcp = proxy_cost(tree, server) | runtime_cost(tree, server, "tcp")
    return floors | on_tcp, floors | on_shm | runtime_cost(tree, server, "shm")


def one_round_on_soft_roce(tree, guest):
    """ib_write_bw moves as many bytes as five copies, in messages of the size that rgpu uses.

    It spins, and so runs at the lowest priority: the guest's one CPU is also its RDMA card. Then
    it sometimes fails to calibrate its clock and reports 0, and is run again.
    """
    perftest = "ib_write_bw --ib-dev rxe0 --gid-index 1 --size 1048576 --iters 320 --CPU-freq"
    local = ("--local", "--driver", tree.null_driver, "--transport", "rdma")
    for _ in range(10):
        floor = guest.run(f"""
            {perftest} >/dev/null &
            until ss -ltn | grep -q :18515; do kill -0 $!; sleep 0.1; done
            nice -n 19 {perftest} 192.0.2.1
        """)
        if mebibytes := float(re.search(r"^ *1048576 +320 +\S+ +(\S+)", floor.stdout, re.M)[1]):
            break
    job = guest.run(words(tree.rgpu, "run", *local, "--", tree.root / "bench/proxy_cost", "bulk"))
    measured = {name: float(value) for name, value, _ in map(str.split, job.stdout.splitlines())}
    return measured | {"ib_write_bw": mebibytes * 2**20 / 1e9}


def await_end_of_leases(server):
    """A relay that stops loses a client's last words, and its share then outlives it."""

    def count(event):
        return len(re.findall(rf"lease \d+ {event}", server.log()))

    if not eventually(lambda: count("granted") == count("ended"), 10):
        raise RuntimeError(f"a lease has outlived its client:\n{server.log()}")


def round_trips(tree, server):
    near_ms, far_ms = 1, 16
    times = []
    for one_way_ms in (near_ms, far_ms):
        with tree.relay(server, one_way_ms) as relay:
            times.append(proxy_cost(tree, relay, "start", "launch", "state", "alloc", "infer"))
            times[-1]["first_context"] *= 1000
            reserved = proxy_cost(tree, relay, "alloc", flags=["-n", "1"])
            times[-1]["mem_alloc_free, reserved"] = reserved["mem_alloc_free"]
            await_end_of_leases(server)
    added_us = 2000 * (far_ms - near_ms)
    return {name: (times[1][name] - times[0][name]) / added_us for name in ROUND_TRIPS}


def verdict(target, holds):
    return f"  {target}: {'ok' if holds else 'MISSED'}"


def report_ratio(ratio, rounds):
    values = [measured[ratio.figure] for measured in rounds]
    floors = [sum(measured[name] for name in ratio.floor.split(" + ")) for measured in rounds]
    ratios = [value / floor for value, floor in zip(values, floors, strict=True)]
    median = statistics.median(ratios)
    line = (
        f"{ratio.figure:28}{statistics.median(values):9.3g} {ratio.unit:5}"
        f"{ratio.floor:29}{statistics.median(floors):7.3g}"
        f"{median:10.3g}  ({min(ratios):.2g} to {max(ratios):.2g})"
    )
    if ratio.at_most is not None:
        line += verdict(f"at most {ratio.at_most}", median <= ratio.at_most)
    if ratio.at_least is not None:
        line += verdict(f"at least {ratio.at_least}", median >= ratio.at_least)
    return line


def report_round_trips(name, slope):
    target = ROUND_TRIPS[name]
    return f"{name:28}{abs(slope):9.2f}" + verdict(f"at most {target}", round(slope) <= target)


def repeat(count, measure, *arguments):
    for number in range(count):
        print(f"round {number + 1} of {count}", file=sys.stderr)
        yield measure(*arguments)


def section(title, ratios, rounds):
    yield f"\n{title:43}{'floor':41}ratio  (range over {len(rounds)} rounds)"
    yield from (report_ratio(ratio, rounds) for ratio in ratios)


def measure_on_host(tree, count):
    with tree.serve("--driver", tree.null_driver) as server:
        on_tcp, on_shm = zip(*repeat(count, one_round, tree, server), strict=True)
        slopes = round_trips(tree, server)
    start_ms = statistics.median(measured["first_context"] for measured in on_tcp)
    yield from section("loopback TCP", RATIOS, on_tcp)
    yield f"{'first_context':28}{start_ms:9.3g} ms"
    yield "\nround trips, by the slope under delay_relay"
    yield from (report_round_trips(name, slope) for name, slope in slopes.items())
    yield from section("shared memory", SHM_RATIOS, on_shm)


def lease_ms(tree, servers):
    """All of `rgpu run -n 1 -- true`, from its start to its end."""
    pool = ",".join(server.address for server in servers)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run(
            [tree.rgpu, "run", "--server_list", pool, "-n", "1", "--", "true"],
            timeout=None,
            check=True,
        )
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def one_round_in_pool(tree, servers):
    def costs(*flags):
        words = tree.through(servers[0], "--transport", "tcp", *flags)
        return figures([*words, tree.root / "bench/proxy_cost", "start", "launch", "copy", "infer"])

    plain = {f"plain {name}": value for name, value in costs("--insecure-data").items()}
    return plain | costs() | {"lease": lease_ms(tree, servers)}


def measure_pool(tree, count):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        running.enter_context(
            mock.patch.dict(os.environ, RGPU_TOKEN=create_token(tree, folder, "a"))
        )
        servers = []
        for name in "123":
            Path(folder, name).mkdir()
            shutil.copy(Path(folder, "identity"), Path(folder, name))
            flags = ["--state", Path(folder, name), "--insecure-data", "--no-self-test"]
            servers.append(running.enter_context(tree.serve("--driver", tree.null_driver, *flags)))
        rounds = list(repeat(count, one_round_in_pool, tree, servers))
    yield from section("TLS on loopback", TLS_RATIOS, rounds)
    lease = statistics.median(measured["lease"] for measured in rounds)
    yield f"{'lease_from_3_servers':28}{lease:9.3g} ms" + verdict("at most 50", lease <= 50)


def measure_in_guest(tree, count):
    if reason := why_no_guest("soft-roce"):
        yield f"\nSoft-RoCE: MISSED, as {reason}"
        return
    with Guest("soft-roce") as guest:
        rounds = list(repeat(count, one_round_on_soft_roce, tree, guest))
    yield from section("Soft-RoCE, emulated", SOFT_ROCE_RATIOS, rounds)


def measure_builds(tree, count):
    for model in (models.minilm(), models.resnet18()):
        rounds = list(repeat(count, one_build, tree, model))
        yield from section(f"TensorRT-RTX builds {model.name}", BUILD_RATIOS, rounds)


def main():
    places = {"host": measure_on_host, "pool": measure_pool, "guest": measure_in_guest}
    places |= {"scale": measure_scale, "delay": measure_delay, "build": measure_builds}
    places |= {"calls": measure_calls}
    by_rows = {"programs": measure_programs, "slowdown": measure_slowdown}
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="at least 9, the default")
    parser.add_argument(
        "--only",
        choices=places | by_rows,
        help="TCP and shared memory; TLS and leases; Soft-RoCE; large loads; the plot; builds; "
        "the client's cost for a call; real programs' round trips; or their time under delay",
    )
    parser.add_argument(
        "-k", dest="pattern", default="", help="only the programs' rows that match this regex"
    )
    parser.add_argument(
        "--soak", type=int, metavar="MINUTES", help="only look for growth over time"
    )
    options = parser.parse_args()
    if options.rounds < 9:
        parser.error("fewer than 9 rounds measure the machine's noise")
    if not any(chosen(options.pattern)):
        parser.error(f"no row matches {options.pattern}; their names are in tests/bench/trips.py")

    tree = Tree(TOP / "build")
    parts = {name: measure(tree, options.rounds) for name, measure in places.items()}
    parts |= {name: measure(tree, options.pattern) for name, measure in by_rows.items()}
    if options.soak:
        lines = list(measure_soak(tree, options.soak))
    else:
        lines = [line for name in parts if options.only in (None, name) for line in parts[name]]
    print(*lines, sep="\n")
    return any("MISSED" in line for line in lines)


if __name__ == "__main__":
    sys.exit(main())
