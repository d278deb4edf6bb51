"""Servers with state and tokens, and the `tenant` program that runs on them."""

import contextlib
import json
import os
import subprocess
import urllib.request
from pathlib import Path

from support.tree import Listener, run

OUT_OF_MEMORY, UNAVAILABLE = 2, 46

# Those in which `tenant` takes device memory.
WAYS = ["plain", "pitched", "managed", "array", "volume", "mipmap"]
WAYS += ["async", "pooled", "virtual", "graph", "captured"]


def sum_of_work(seed):
    """What `tenant` must answer to `work SEED`."""
    return sum(seed + 10 * index for index in range(4096))


def create_token(tree, state, tenant, *flags):
    words = [tree.rgpud, "token", "create", "--state", state, "--tenant", tenant, *flags]
    return run(words, check=True).stdout.removesuffix("\n")


class Station:
    """An rgpud with a state folder, which can be restarted at the same address."""

    def __init__(self, tree, state, *flags, listen="127.0.0.1:0", prefix=(), env=None):
        self.tree, self.state, self.address = tree, state, listen
        self._prefix, self._flags = prefix, ["--state", state, *flags]
        self._env = env
        self._past_logs = ""
        self.start()

    def start(self, *flags):
        words = [*self._prefix, self.tree.rgpud, *self._flags, *flags]
        self.server = Listener([*words, "--listen", self.address], self._env)
        self.address, self.port = self.server.address, self.server.port
        if "--metrics" in self._flags:
            self.metrics_address = self.server.process.stdout.readline().split()[-1]

    def stop(self, signal):
        self.server.process.send_signal(signal)
        self.server.process.wait()
        self._past_logs = self.log()
        self.server.__exit__()
        self.server = None

    def tenant_folders(self):
        """Where it keeps its tenants' /tmp and /dev/shm, while one of them has a lease."""
        found = set()
        for link in Path(f"/proc/{self.server.process.pid}/fd").glob("*"):
            with contextlib.suppress(OSError):
                found.add(link.readlink())
        return sorted(path for path in found if path.name.startswith("rgpu-tenants-"))

    def log(self):
        return self._past_logs + (self.server.log() if self.server else "")

    def token(self, tenant, *flags):
        return create_token(self.tree, self.state, tenant, *flags)

    def order(self, *words):
        return run([self.tree.rgpud, *words, "--state", self.state])

    def leases(self):
        return json.loads(self.order("lease", "list", "--json").stdout)["leases"]

    def audit(self):
        return [json.loads(line) for line in (self.state / "audit.log").read_text().splitlines()]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}{path}", timeout=10) as response:
            return response.read().decode()


class Tenant:
    """The `tenant` program under a command such as `rgpu run … --`."""

    def __init__(self, command, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes)

    def tell(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def hear(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return [int(word) if len(word) < 32 else word for word in line.split()]

    def ask(self, line):
        self.tell(line)
        return self.hear()

    def take(self, way, mib):
        """Whether it got the memory. Any error but a lack of memory fails the test."""
        [result] = self.ask(f"take {way} {mib}")
        assert result in (0, OUT_OF_MEMORY), f"{way}: {result}"
        return result == 0

    def works(self, seed=5):
        return self.ask(f"work {seed} 0") == [0, sum_of_work(seed)]

    def end(self):
        """What it and rgpu said on stderr."""
        return self.process.communicate(timeout=30)[1]


def resident_mb(pid):
    with open(f"/proc/{pid}/statm") as figures:
        return int(figures.read().split()[1]) * 4096 / 1e6
