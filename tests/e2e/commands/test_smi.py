"""rgpu's nvidia-smi."""

import re

import pytest
from support.tree import run


@pytest.fixture
def smi(tree, serve):
    server = serve("--device", "cpu:2")
    return lambda *words, flags=(): run([*tree.through(server, *flags), "nvidia-smi", *words])


def test_the_table_says_whose_it_is(smi):
    table = smi(flags=["-m", "100"]).stdout
    assert re.match(r"rgpu's nvidia-smi \S+ +Driver Version: \S+ +CUDA Version: 13\.\d ", table)
    assert table.count("rgpu CPU device") == 1 and "0MiB / 100MiB" in table


def test_the_list(smi):
    line = r"GPU {}: rgpu CPU device \(UUID: (GPU-[0-9a-f-]{{36}})\)\n"
    second = re.fullmatch(line.format(0) + line.format(1), smi("-L").stdout)[2]
    assert re.fullmatch(line.format(1), smi("-L", "-i", second).stdout)


def test_queries(smi):
    query, share = "--query-gpu=index,gpu_name,memory.total", ["-n", "2", "-m", "64"]
    assert smi(query, "--format=csv", flags=share).stdout.splitlines() == [
        "index, name, memory.total [MiB]",
        "0, rgpu CPU device, 64 MiB",
        "1, rgpu CPU device, 64 MiB",
    ]
    bare = smi(query, "--format=csv,noheader,nounits", "--id=1", flags=share)
    assert bare.stdout == "1, rgpu CPU device, 64\n"


def test_every_field_that_it_lists_is_answered(smi):
    names = re.findall(r'^"([^"]+)"', smi("--help-query-gpu").stdout, re.MULTILINE)
    result = smi("--query-gpu=" + ",".join(names), "--format=csv,noheader", "-i", "0")
    assert len(result.stdout.split(", ")) == len(names) > 40 and result.returncode == 0


def test_it_shows_the_leases_processes(tree, server):
    script = """coproc "$0"; echo take plain 8 >&${COPROC[1]}; read -r <&${COPROC[0]}
        nvidia-smi --query-compute-apps=used_memory --format=csv,noheader,nounits; true"""
    result = run([*tree.through(server), "bash", "-c", script, tree.program("tenant")])
    assert 8 <= int(result.stdout) < 16


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["-q"], 2, "'-q' is not served"),
        (["--query-gpu=colour"], 2, "colour"),
        (["--query-gpu=name", "--format=xml"], 2, "Give csv"),
        (["-i"], 2, "needs a value"),
        (["-i", "7"], 6, "7"),
    ],
)
def test_what_it_refuses(smi, words, status, cause):
    result = smi(*words)
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr


def test_outside_a_lease_it_gives_way_to_the_machines_own(tree, tmp_path):
    tools = tree.root / "lib/rgpu/tools"
    result = run([tools / "nvidia-smi"], {"PATH": str(tools)})
    assert result.returncode == 9 and "rgpu run -- nvidia-smi" in result.stderr
    (tmp_path / "nvidia-smi").symlink_to("/bin/echo")
    assert run([tools / "nvidia-smi", "-L"], {"PATH": f"{tools}:{tmp_path}"}).stdout == "-L\n"
