"""Choosing a link, and what the user is told when RDMA cannot be had or is lost."""

import json
import re

import pytest
from support.guest import words

HIDE = "unshare --mount sh -c 'mount -t tmpfs tmpfs {} && exec \"$@\"' - "

# The words before rgpu that bring the trouble about, then the cause and the remedy.
TROUBLES = {
    "no library": ("RGPU_VERBS_LIBRARY=/none.so ", "cannot load libibverbs.*Install rdma-core"),
    "no provider": (HIDE.format("/etc/libibverbs.d"), "no provider for .* rxe0. Install rdma-core"),
    "no node": (HIDE.format("/dev/infiniband"), "no node in /dev/infiniband.*--device"),
    "no GID": ("SPY=no-gids ", "has no GID in this network namespace.*host's network"),
    "no path": ("SPY=black-hole ", "do not reach each other.*ibv_rc_pingpong"),
}
DROP_LIMIT = "setpriv --bounding-set -ipc_lock,-sys_resource prlimit --memlock={} "


def timed(line):
    """Prints the line's status if it fails, and then the seconds that it took."""
    return f"TIMEFORMAT=%R; {{ time {{ {line.strip()} 2>&3 || echo $?; }}; }} 3>&2 2>&1\n"


def check_fallback(job, cause):
    """For a script that runs a case with rdma,tcp, and then a timed `true` with rdma."""
    passed, status, seconds = job.stdout.split()
    fallen, failed = job.stderr.splitlines()
    assert (passed, status) == ("passed", "125")
    assert json.loads(job.file("stats"))["transport"] == "tcp"
    assert re.match(f"rgpu: using tcp, not rdma: .*{cause}", fallen)
    assert re.match(f"rgpu: no link to .* by rdma: .*{cause}", failed)
    return float(seconds)


@pytest.fixture
def both_ways(plain, through):
    def script(prefix="", flags=()):
        case = (plain.program("remote_cases"), "inference", 1)
        listed = through(*case, flags=("--transport", "rdma,tcp", *flags), client=plain)
        forced = through(
            "true", flags=("--transport", "rdma", *flags), stats="unused", client=plain
        )
        return prefix + listed + timed(prefix + forced)

    return script


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_client_without_working_rdma(plain, soft_roce, start_server, both_ways, trouble):
    prefix, cause = TROUBLES[trouble]
    spy = f"export RGPU_VERBS_LIBRARY={words(plain.program('libspy_verbs.so'))}\n"
    seconds = check_fallback(soft_roce.run(start_server() + spy + both_ways(prefix)), cause)
    # The test of a path takes 2 s, and starting two programs in the emulator can take more than 1.
    assert seconds < (6 if trouble == "no path" else 3)


def test_a_server_without_working_rdma(soft_roce, start_server, both_ways):
    job = soft_roce.run(start_server(prefix=TROUBLES["no provider"][0]) + both_ways())
    check_fallback(job, "on the server, libibverbs has no provider")


def test_a_port_that_is_down(soft_roce, start_server, both_ways):
    down = "trap 'ip link set eth0 up' EXIT; ip link set eth0 down\n"
    job = soft_roce.run(down + start_server("--rdma-device", "eth0") + both_ways())
    assert check_fallback(job, r"port is down: rxe0:1 \(eth0\). Bring") < 3
    assert "warning: the RDMA port is down" in job.file("log")


def test_a_port_that_is_not_there(tree, soft_roce, start_server, both_ways):
    job = soft_roce.run(start_server() + both_ways(flags=("--rdma-device", "mlx5_0:1")))
    assert check_fallback(job, r"called 'mlx5_0:1'. Give --rdma-device one of: rxe0:1 \(eth0\)") < 3
    job = soft_roce.run(words(tree.rgpud, "--device", "cpu", "--rdma-device", "ib7"), check=False)
    assert job.status == 1 and "no RDMA port is called 'ib7'" in job.stderr


def test_auto_takes_shared_memory_on_one_host_and_rdma_from_another(soft_roce, start_server, case):
    elsewhere = "mount --bind /proc/sys/kernel/random/uuid /proc/sys/kernel/random/boot_id\n"
    script = (
        case("inference", 1, flags=(), stats="near") + elsewhere + case("inference", 1, flags=())
    )
    job = soft_roce.run(start_server() + script)
    assert [json.loads(job.file(name))["transport"] for name in ("near", "stats")] == [
        "shm",
        "rdma",
    ]
    assert job.stderr == ""


def test_the_route_or_a_name_chooses_the_port(tree, soft_roce, case, spied):
    script = f"""
        trap 'rdma link delete rxe1; ip link delete eth1' EXIT
        ip link add eth1 mtu 1500 up type dummy
        ip address add 198.18.0.1/24 dev eth1
        ip address add 198.18.0.2/24 dev eth1
        rdma link add rxe1 type rxe netdev eth1
        serve {words(tree.rgpud)} --device cpu --listen 198.18.0.1:0 --insecure-listen
        RGPU_RDMA_TRAFFIC_CLASS=106 {case("inference", 1)}
        {case("inference", 1, flags=("--transport", "rdma", "--rdma-device", "eth0"))}
    """
    job = soft_roce.run(script, spied)
    links = re.findall(r"RDMA from (\S+) .*RoCE v2.* to (\S+), MTU (\d+)", job.file("log"))
    assert links == 2 * [("rxe1:1", "198.18.0.1", "1024")] + 2 * [("rxe0:1", "192.0.2.1", "4096")]
    paths = [tuple(event.details[1:]) for event in job.events() if event.name == "connect"]
    assert paths == 12 * [(1024, 106)] + 12 * [(4096, 0)]


@pytest.mark.parametrize(
    ("device", "limit_kib"),
    [("pvrdma", 64), ("soft-roce", 64), ("soft-roce", 1024), ("soft-roce", 6144)],
)
def test_a_low_locked_memory_limit_is_one_warning(guests, start_server, case, device, limit_kib):
    script = start_server() + DROP_LIMIT.format(limit_kib << 10) + case("copies_mib", 2)
    job = guests(device).run(script)
    [line] = job.stderr.splitlines()
    assert re.search(f"limit of {limit_kib} KiB.*ulimit -l unlimited.*--ulimit memlock=-1", line)
    assert job.stdout == "passed\n" and json.loads(job.file("stats"))["transport"] == "rdma"


@pytest.mark.parametrize("mode", ["auto", "send"])
def test_a_low_limit_on_the_server_is_one_warning_in_its_log(soft_roce, start_server, case, mode):
    script = start_server(prefix=DROP_LIMIT.format(6 << 20)) + case("copies_mib", 3)
    job = soft_roce.run(script, {"RGPU_RDMA_MODE": mode})
    assert (job.stdout, job.stderr) == ("passed\n", "")
    assert job.file("log").count("ulimit -l unlimited") == 1


def test_a_server_with_the_lowest_limit_borrows_nothing(soft_roce, start_server, case):
    job = soft_roce.run(start_server(prefix=DROP_LIMIT.format(64 << 10)) + case("copies_mib", 1))
    assert (job.stdout, job.stderr) == ("passed\n", "")
    assert json.loads(job.file("stats"))["bytes_copied_by_cpu"] == 8 << 20


def test_no_locked_memory_at_all(soft_roce, start_server, both_ways):
    job = soft_roce.run(start_server() + both_ways(DROP_LIMIT.format(0)))
    check_fallback(job, "limit of 0 KiB is too low for RDMA.*ulimit -l")


@pytest.mark.parametrize("mode", ["auto", "send"])
def test_a_link_that_drops_in_a_transfer(soft_roce, start_server, case, mode):
    script = f"""
        trap 'ip link set eth0 up' EXIT
        {case("copies_until_the_link_drops").strip()} >$WORK/said &
        until grep -q ready $WORK/said; do kill -0 $!; sleep 0.1; done
        ip link set eth0 down
        {timed("wait $!")}
        sleep 1
    """
    job = soft_roce.run(start_server("--grace", "0") + script, {"RGPU_RDMA_MODE": mode})
    [line] = job.stderr.splitlines()
    assert job.file("said") == "ready\npassed\n" and "lost the server" in line
    assert float(job.stdout) < 13
    assert job.file("log").count(" started") == len(
        re.findall(r"worker \d+ ended", job.file("log"))
    )


def test_a_worker_and_a_client_each_notice_the_others_death(fabric, start_server, case):
    guest, env = fabric
    script = f"""
        started() {{ until grep -qs ready $WORK/$1; do sleep 0.1; done; }}
        children() {{ cat /proc/$1/task/$1/children; }}
        mkfifo /tmp/go-$$-$SERVER_PID && exec 3<>/tmp/go-$$-$SERVER_PID && rm /tmp/go-$$-$SERVER_PID

        {case("loses_the_server").strip()} <&3 >$WORK/first &
        started first
        kill -KILL $(children $SERVER_PID)
        echo >&3
        wait $!

        # With `rgpu run` stopped the lease stays, and the program's forked child is still there.
        {case("holds_the_device", 60000).strip()} <&3 >$WORK/second &
        started second
        kill -STOP $!
        kill -KILL $(children $!)
        while [ -n "$(children $SERVER_PID)" ] && ((++tries < 50)); do sleep 0.1; done
        children $SERVER_PID
    """
    job = guest.run(start_server() + script, env)
    [line] = job.stderr.splitlines()
    assert job.file("first") == "ready\npassed\n" and "lost the server" in line
    assert job.stdout == ""
