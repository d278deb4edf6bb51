"""What rgpu costs on loopback TCP with the null driver, each figure beside its floor.

A ratio is the median over rounds that alternate figure and floor. Round trips are the slope of a
figure against the delay that a relay adds. Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.tree import TOP, Tree, figures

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
    Ratio("launch_sync", "tcp_rtt_blocking", at_most=2),
    Ratio("burst_launch_total", "tcp_burst_unbatched", at_most=0.3),
    *(Ratio(f"{copy}_64MiB", "tcp_64MiB", "GB/s", at_least=0.7) for copy in COPIES),
    *(
        Ratio(f"{copy}_{size}", f"tcp_{size}", "GB/s")
        for size in ("1MiB", "4KiB")
        for copy in COPIES
    ),
    Ratio("infer_step_new_input", "tcp_infer_step + direct_step"),
    *(
        Ratio(name, "tcp_rtt_blocking")
        for name in (*STATE, "event_create_record_destroy", "mem_alloc_free")
    ),
]

# None is a count without a target.
ROUND_TRIPS = {
    "infer_step_new_input": 1,
    **dict.fromkeys(STATE, 0),
    "event_create_record_destroy": 0,
    "launch_sync": 1,
    "mem_alloc_free": None,
    "first_context": None,
}


def proxy_cost(tree, server, *groups):
    return figures(
        [*tree.through(server, "--transport", "tcp"), tree.root / "bench/proxy_cost", *groups]
    )


def one_round(tree, server):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").symlink_to(tree.null_driver)
        direct = figures([tree.root / "bench/proxy_cost", "infer"], {"LD_LIBRARY_PATH": folder})
    floors = figures([tree.root / "bench/link_limit"])
    return floors | proxy_cost(tree, server) | {"direct_step": direct["infer_step_new_input"]}


def round_trips(tree, server):
    near_ms, far_ms = 1, 6
    times = []
    for one_way_ms in (near_ms, far_ms):
        with tree.relay(server, one_way_ms) as relay:
            times.append(proxy_cost(tree, relay, "start", "launch", "state", "alloc", "infer"))
            times[-1]["first_context"] *= 1000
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
    line = f"{name:28}{abs(slope):9.2f}"
    return line if target is None else line + verdict(f"must be {target}", round(slope) == target)


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="at least 9, the default")
    count = parser.parse_args().rounds
    if count < 9:
        parser.error("fewer than 9 rounds measure the machine's noise")

    tree = Tree(TOP / "build")
    with tree.serve("--driver", tree.null_driver) as server:
        rounds = []
        for number in range(count):
            print(f"round {number + 1} of {count}", file=sys.stderr)
            rounds.append(one_round(tree, server))
        slopes = round_trips(tree, server)

    start_ms = statistics.median(measured["first_context"] for measured in rounds)
    lines = [
        f"{'figure':43}{'floor':41}ratio  (range over {count} rounds)",
        *(report_ratio(ratio, rounds) for ratio in RATIOS),
        f"{'first_context':28}{start_ms:9.3g} ms",
        "\nround trips, by the slope under delay_relay",
        *(report_round_trips(name, slope) for name, slope in slopes.items()),
    ]
    print(*lines, sep="\n")
    return any("MISSED" in line for line in lines)


if __name__ == "__main__":
    sys.exit(main())
