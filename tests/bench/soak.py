"""Whether a server, and clients that stay, grow while other clients come, go and are cut off."""

import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support.cutter import Cutter
from support.pool import Station, resident_mb
from support.tree import children

PIPES = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)

# What is allowed between the second quarter's median and the last's.
SLACK = {"MB": 2, "descriptors": 2, "threads": 2}


def holdings(pid):
    counts = (len(os.listdir(f"/proc/{pid}/{folder}")) for folder in ("fd", "task"))
    return resident_mb(pid), *counts


def visit(tree, server, env, choose):
    """One short client, which may be killed."""
    flags = ["--transport", choose(["tcp", "shm"]), *choose([[], ["-m", "64"]])]
    command = choose(
        [
            [tree.program("remote_cases"), "inference", "5"],
            [tree.program("remote_cases"), "checks_itself", "100"],
            [tree.program("remote_cases"), "events_and_streams", "50"],
            ["nvidia-smi"],
        ]
    )
    with subprocess.Popen([*tree.through(server, *flags), *command], env=env, **PIPES) as client:
        if killed := choose([False, False, False, True]):
            time.sleep(choose([0.005, 0.02, 0.05]))
            client.kill()
        client.communicate()
    if client.returncode != 0 and not killed:
        raise RuntimeError(f"{command} failed")


def soak(tree, server, relay, minutes):
    env = os.environ | {"RGPU_TOKEN": server.token("soak")}
    watched, stayers = {"rgpud": server.server.process.pid}, []
    for link, way in ("tcp", relay), ("shm", server):
        earlier = set(server.server.workers())
        words = [*tree.through(way, "--transport", link, "-m", "256"), tree.program("remote_cases")]
        quiet = {"stderr": subprocess.DEVNULL}
        stayers.append(
            subprocess.Popen([*words, "checks_itself_at_leisure"], env=env, **PIPES, **quiet)
        )
        stayers[-1].stdout.readline()
        watched[f"rgpu run, {link}"] = stayers[-1].pid
        watched[f"program, {link}"] = min(children(stayers[-1].pid))
        [watched[f"worker, {link}"]] = set(server.server.workers()) - earlier
    samples, end, choose = [], time.monotonic() + 60 * minutes, random.Random(1).choice
    while time.monotonic() < end:
        visit(tree, server, env, choose)
        samples.append({name: holdings(pid) for name, pid in watched.items()})
        if len(samples) % 4 == 0:
            relay.cut_all()
        time.sleep(0.5)
    if any(stayer.communicate(b"\n")[0] != b"passed\n" for stayer in stayers):
        raise RuntimeError("a client that stayed has failed")
    return samples


def measure_soak(tree, minutes):
    with tempfile.TemporaryDirectory() as folder:
        server = Station(tree, Path(folder), "--device", "cpu")
        try:
            with Cutter(server.port) as relay:
                samples = soak(tree, server, relay, minutes)
        finally:
            server.stop(signal.SIGTERM)
    quarter = len(samples) // 4
    yield f"\na soak of {minutes} minutes: {len(samples)} short clients and {quarter} cuts"
    for name in samples[0]:
        for index, (unit, slack) in enumerate(SLACK.items()):
            early, late = (
                statistics.median(sample[name][index] for sample in part)
                for part in (samples[quarter : 2 * quarter], samples[-quarter:])
            )
            verdict = "ok" if late <= early + slack else "MISSED"
            yield f"{name:16}{early:8.1f} to {late:6.1f} {unit:12} no growth: {verdict}"
