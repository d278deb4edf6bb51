"""Tables, JSON, exit codes, completion and manual pages."""

import json
import re

import pytest
from support.tree import TOP, run

pytestmark = pytest.mark.one_thread


def rows_of(table):
    """Cuts the rows where the headings start, which works only if the columns are aligned."""
    heading, *rows = table.splitlines()
    starts = [word.start() for word in re.finditer(r"\S+", heading)]
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    return [{heading[a:b].strip(): row[a:b].strip() for a, b in spans} for row in rows]


def test_list_and_smi(serve, rgpu, tenant):
    server = serve("--device", "cpu:2")
    assert tenant(server, "-m", "1000").take("plain", 300)
    gpus, hosts = map(rows_of, rgpu("list_gpus", "-l", server.address).stdout.split("\n\n"))
    assert [(gpu["GPU"], gpu["FREE"]) for gpu in gpus] == [("0", "3096 MiB"), ("1", "4096 MiB")]
    assert [(host["SERVER"], host["LINK"]) for host in hosts] == [(server.address, "shm")]

    gpus, [lease] = map(rows_of, rgpu("smi", "-l", server.address).stdout.split("\n\n"))
    for row in (gpus[0], lease):
        assert (row["RESERVED"], row["USED"]) == ("1000 MiB", "300 MiB")
    [entry] = json.loads(rgpu("smi", "--json", "-l", server.address).stdout)["servers"]
    assert entry["leases"][0]["id"] == lease["LEASE"]
    assert entry["leases"][0]["devices"] == [{"index": 0, "reserved_mib": 1000, "used_mib": 300}]


def test_exit_codes(serve, rgpu):
    living, dead = serve("--device", "cpu"), serve("--device", "cpu")
    dead.process.terminate()
    dead.process.wait()
    for servers, listed, health in (
        ([living], 0, (0, "healthy")),
        ([living, dead], 0, (1, "degraded")),
        ([dead], 125, (2, "down")),
    ):
        flags = ["-l", ",".join(server.address for server in servers)]
        assert rgpu("list", *flags).returncode == rgpu("smi", *flags).returncode == listed
        result = rgpu("health", "--json", *flags)
        assert (result.returncode, json.loads(result.stdout)["health"]) == health
    assert rows_of(rgpu("health", *flags).stdout)[0]["STATE"] == "unreachable"


def test_net_perf_has_its_old_name(rgpu):
    assert "--verify" in rgpu("net_perf", "--help").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("rgpu rel", "release release_gpus"),
        ("rgpu run -n 1 --ti", "--timeout"),
        ("rgpu run -- python --ti", ""),
        ("rgpu client --config li", ""),
        ("rgpud --tr", "--trusted-fabric"),
        ("rgpud token r", "revoke"),
        ("rgpud token revoke --server_", "--server_list"),
        ("rgpud token create --st", "--state --store"),
    ],
)
def test_bash_completes(tree, line, words):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rgpu "$1"; echo "${COMPREPLY[@]}"'
    program, *typed = line.split()
    source = tree.root / "share/bash-completion/completions" / program
    assert (
        run(["bash", "-c", script, source, tree.root / "bin" / program, *typed]).stdout
        == words + "\n"
    )


@pytest.mark.parametrize(("program", "section"), [("rgpu", 1), ("rgpud", 8)])
def test_each_flag_is_in_the_manual_page_and_the_docs(plain, program, section):
    def flags_of(*words):
        def complete(last):
            return run([plain.root / "bin" / program, "--complete", *words, last]).stdout.split()

        return set(complete("--")).union(*(flags_of(*words, inner) for inner in complete("")))

    page = (plain.root / f"share/man/man{section}/{program}.{section}").read_text()
    docs = "".join(path.read_text() for path in (TOP / "docs").glob("*.md"))
    flags = flags_of() - {"--help", "--version"}
    assert len(flags) > 20
    assert {
        flag for flag in flags if flag not in page.replace("\\-", "-") or flag not in docs
    } == set()
