"""With tokens, RDMA is used only where somebody has agreed to data that is not encrypted."""

import json

import pytest
from support.containers import Report
from support.guest import words
from support.tree import TOP


@pytest.fixture
def pool(tree, start_server):
    """The lines that start a server with a token, and without shared memory."""

    def lines(*flags, links="rdma,tcp"):
        script = f"""STATE=$(mktemp -d -p /dev/shm)
            export RGPU_TOKEN=$({words(tree.rgpud)} token create --state $STATE --tenant a)"""
        server = start_server("--links", links, *flags)
        kept = "--state $STATE --audit-log $WORK/audit --no-self-test --listen"
        return f"{script}\n{server.replace('--listen', kept)}"

    return lines


@pytest.fixture
def program(tree, through):
    return lambda *flags: through(tree.program("tenant"), "take plain 1", flags=flags)


def links_in(job, event="link_opened"):
    events = map(json.loads, job.file("audit").splitlines())
    return {(each["transport"], each["encrypted"]) for each in events if each["event"] == event}


def test_auto_keeps_to_tls_and_says_how_to_get_rdma(tree, soft_roce, pool, program):
    asked = "".join(
        f"{words(tree.rgpu)} {verb} --json --server $SERVER >$WORK/{verb}\n"
        for verb in ("list", "doctor")
    )
    asked += f"{words(tree.rgpud)} check --device cpu --no-self-test --state $STATE"
    asked += " --listen $SERVER >$WORK/check"
    job = soft_roce.run(pool() + program() + asked)
    assert "give --trusted-fabric" in job.file("check")
    [line] = job.stderr.splitlines()
    assert line.startswith("rgpu: using tcp, not rdma: it is not encrypted")
    assert "--trusted-fabric" in line and job.stdout == "0\n"
    assert links_in(job) == {("tcp", "true")}
    assert json.loads(job.file("list"))["servers"][0]["link"] == "tcp"
    report = Report(job.file("doctor"))
    assert report.has("warning", "transfer", "not encrypted", "--trusted-fabric"), report
    assert report.has("ok", "transfer", "by tcp, encrypted"), report


@pytest.mark.parametrize(
    ("on_server", "on_client"),
    [(["--trusted-fabric"], []), ([], ["--transport", "rdma,tcp"])],
    ids=["server", "client"],
)
def test_either_end_may_consent(soft_roce, pool, program, on_server, on_client):
    job = soft_roce.run(pool(*on_server) + program(*on_client))
    assert (job.stdout, job.stderr) == ("0\n", "")
    assert links_in(job) == {("rdma", "false")}


def test_a_process_that_cannot_reach_shared_memory_does_not_fall_back_on_rdma(
    tree, soft_roce, pool, through
):
    """The socket that `rgpu run` has chosen gets a name that nothing listens on."""
    script = pool(links="shm,rdma,tcp")
    later = 'export RGPU_LEASE=${RGPU_LEASE/@rgpud-/@gone--}; exec "$0" "take plain 1"'
    job = soft_roce.run(script + through("bash", "-c", later, tree.program("tenant"), flags=()))
    assert job.stdout == "0\n" and job.stderr.startswith("rgpu: using tcp, not shm")
    assert "rdma" not in job.stderr and links_in(job) == {("tcp", "true")}


@pytest.fixture
def restart_without_flags(tree):
    again = f"{words(tree.rgpud)} --device cpu --no-self-test --state $STATE --listen $DIRECT"
    return f"""kill $SERVER_PID; wait $SERVER_PID; rm $WORK/ready
        serve {again} --audit-log $WORK/audit"""


def test_a_new_process_needs_the_consent_of_the_server_as_it_is_now(
    tree, soft_roce, pool, through, restart_without_flags
):
    later = 'touch $WORK/held; until [ -e $WORK/go ]; do sleep 0.2; done; exec "$0" "take plain 1"'
    script = f"""{pool("--trusted-fabric")}
        DIRECT=$SERVER
        {through("sh", "-c", later, tree.program("tenant"), flags=()).strip()} &
        client=$!
        until [ -e $WORK/held ]; do kill -0 $client; nap; done
        {restart_without_flags}
        touch $WORK/go
        wait $client
    """
    job = soft_roce.run(script)
    assert job.stdout == "0\n" and "using tcp, not rdma" in job.stderr
    assert "Start rgpud with --trusted-fabric" in job.stderr


CUTS_AT_EACH_LINE = """
import sys
from cutter import Cutter
relay = Cutter(int(sys.argv[1]))
print(relay.address, flush=True)
for line in sys.stdin:
    relay.cut_all(of=["process"])
"""


def test_a_link_that_resumes_does_too(tree, soft_roce, pool, through, restart_without_flags):
    relay = words("/usr/bin/python3", "-SBc", CUTS_AT_EACH_LINE)
    script = f"""{pool("--trusted-fabric")}
        DIRECT=$SERVER
        mkfifo $WORK/cuts $WORK/orders; exec 3<>$WORK/cuts 4<>$WORK/orders
        rm $WORK/cuts $WORK/orders
        PYTHONPATH={words(TOP / "tests/support")} {relay} ${{SERVER##*:}} <&3 >$WORK/relay &
        until [ -s $WORK/relay ]; do kill -0 $!; nap; done
        SERVER=$(cat $WORK/relay)
        {through(tree.program("tenant"), flags=()).strip()} <&4 >$WORK/said 2>$WORK/told &
        client=$!
        await() {{ until [ "$(grep -c "$1" $WORK/$2)" = $3 ]; do kill -0 $client; nap; done; }}
        echo "take plain 1" >&4; await ^0 said 1
        echo >&3; await "is back" told 1
        {restart_without_flags}
        echo >&3; await "is back" told 2
        echo "take plain 1" >&4; await ^0 said 2
    """
    job = soft_roce.run(script)
    backs = [line.split()[-1] for line in job.file("told").splitlines() if "is back" in line]
    assert backs == ["rdma", "tcp"]
    assert links_in(job, "link_resumed") == {("rdma", "false"), ("tcp", "true")}


@pytest.mark.parametrize("victim", ["client", "worker"])
def test_changed_addresses_of_queue_pairs_are_refused(soft_roce, pool, program, victim):
    meddler = words("/usr/bin/python3", "-S", TOP / "tests/rdma/meddler.py")
    script = f"""{pool()}
        {meddler} ${{SERVER##*:}} {victim} >$WORK/relay &
        until [ -s $WORK/relay ]; do kill -0 $!; nap; done
        SERVER=$(cat $WORK/relay)
        {program("--transport", "rdma")}
    """
    job = soft_roce.run(script, check=False)
    assert job.status == 125 and "queue pairs were changed on their way" in job.stderr
    assert ("on the server" in job.stderr) == (victim == "client")
