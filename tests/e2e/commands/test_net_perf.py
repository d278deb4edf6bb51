"""rgpu net-perf."""

import json
import re

import pytest
from support.tree import run


def net_perf(tree, server, *flags):
    return run([tree.rgpu, "net-perf", "--server", server.address, *flags])


def test_it_measures_each_size_each_way_to_each_memory(tree, server, transport):
    result = net_perf(tree, server, *transport, "--verify", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert (report["transport"], report["device"]) == (transport[1], "rgpu CPU device")
    assert 0 < report["latency_us"] <= report["latency_p99_us"]
    measured = {
        (r["memory"], r["direction"], r["bytes"]) for r in report["bandwidth"] if r["mb_per_s"]
    }
    assert measured >= {
        (memory, direction, size)
        for memory in ("host", "device")
        for direction in ("upload", "download")
        for size in (4 << 10, 64 << 10, 1 << 20)
    }
    assert report["verify"].pop("blocks") >= 12
    assert report["verify"] == {"lost": 0, "reordered": 0, "damaged": 0}


def test_its_latency_is_the_links(tree, server):
    with tree.relay(server, 5) as relay:
        result = net_perf(tree, relay, "--transport", "tcp")
    assert 10_000 <= float(re.search(r"round trip: ([\d.]+) us", result.stdout)[1]) < 20_000
    assert re.search(r"\n +1 MiB( +[\d.]+){4}\n", result.stdout) and "verified" not in result.stdout


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("damage", "0 lost, 0 reordered, 1 damaged"),
        ("drop", "1 lost, 0 reordered, 0 damaged"),
        ("swap", "0 lost, 2 reordered, 0 damaged"),
        ("lose-return", "1 lost, 0 reordered, 0 damaged"),
    ],
)
def test_verify_finds_a_block_that_went_wrong(tree, transport, fault, found):
    with tree.serve("--driver", tree.program("libspy_driver.so"), env={"SPY": fault}) as server:
        result = net_perf(tree, server, *transport, "--verify")
    assert result.returncode == 1 and result.stdout.endswith(f" blocks: {found}\n")
    assert "Do not use this link" in result.stderr


def test_without_a_server_it_says_where_it_looked(tree, no_servers_conf, isolated):
    result = run([*isolated, tree.rgpu, "net-perf"])
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot reach a server at 127.0.0.1:56001" in result.stderr
