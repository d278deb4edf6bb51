"""The token stays out of environments and messages."""

import shlex
import stat
import sys
from pathlib import Path

import pytest
from support.pool import create_token
from support.tree import run


@pytest.fixture
def pool(station):
    server = station()
    return server, server.token("vision")


# As a framework would: no descriptor is inherited, and the folder changes.
NESTED = """
import os, subprocess, sys
print(os.environ, open(f"/proc/{os.getppid()}/environ").read(), flush=True)
sys.exit(subprocess.run(sys.argv[1:], cwd="/").returncode)
"""


@pytest.mark.parametrize("way", ["variable", "lazy", "file", "pipe", "file variable", "local"])
def test_the_command_has_no_token_and_a_nested_rgpu_works(plain, pool, tmp_path, way):
    server, token = pool
    (tmp_path / "token").write_text(token)
    where = ["--server", server.address]
    flags, env = {
        "variable": (where, {"RGPU_TOKEN": token}),
        "lazy": ([*where, "--lazy"], {"RGPU_TOKEN": token}),
        "file": ([*where, "--token-file", "token"], {}),
        "pipe": ([*where, "--token-file", "/dev/stdin"], {}),
        "file variable": (where, {"RGPU_TOKEN_FILE": "token"}),
        "local": (["--local", "--device", "cpu"], {"RGPU_TOKEN": token}),
    }[way]
    nested = [sys.executable, "-c", NESTED]
    words = [plain.rgpu, "run", *flags, "--", *nested, *plain.through(server), *nested]
    result = run([*words, plain.rgpu, "smi", *where], env, cwd=tmp_path, input=token)
    assert result.returncode == 0 and " vision " in result.stdout, result.stderr
    assert token[-64:] not in result.stdout + result.stderr


def test_a_lazy_lease_is_taken_with_the_hidden_token(pool, tenant):
    server, token = pool
    assert tenant(server, "--lazy", token=token).take("plain", 1)


def test_a_nested_rgpu_may_be_given_another_token_or_none(tree, pool, station, rgpu):
    server, token = pool
    other, open_server = station(), station()
    script = f"""RGPU_TOKEN=$OTHER {tree.rgpu} health --server {other.address} &&
        RGPU_TOKEN= {tree.rgpu} health --server {open_server.address}"""
    words = ["run", "--server", server.address, "--", "sh", "-c", script]
    assert rgpu(*words, token=token, env={"OTHER": other.token("b")}).returncode == 0


def test_an_rgpu_that_outlasts_the_outer_one_says_what_to_do(pool, rgpu):
    server, token = pool
    where = ["--server", server.address]
    path = rgpu("run", *where, "--", "printenv", "RGPU_TOKEN_FILE", token=token).stdout.strip()
    late = rgpu("list", *where, env={"RGPU_TOKEN_FILE": path})
    assert late.returncode == 125 and "outer rgpu, which has ended" in late.stderr


def test_workers_do_not_inherit_the_administrators_token(tree, station, tenant, root, tmp_path):
    token = create_token(tree, tmp_path / "state", "administrator")
    server = station(state=tmp_path / "state", env={"RGPU_TOKEN": token})
    assert tenant(server, token=server.token("a")).take("plain", 1)
    [worker] = server.server.workers()
    assert token.encode() not in Path(f"/proc/{worker}/environ").read_bytes()


@pytest.mark.parametrize("cut", [slice(None), slice(6, None), slice(-10)], ids=["", "head", "tail"])
def test_no_message_repeats_a_misplaced_token(tree, pool, tmp_path, cut):
    server, token = pool
    (tmp_path / "servers.conf").write_text(f"servers:\n- addresses: [{token[cut]}/]\n")
    (tmp_path / "rgpud.yaml").write_text(f"{token[cut]}: true\n")
    at = f"--server {server.address}"
    for line in (
        f"rgpu run {at} --token-file $T -- true",
        f"rgpu run {at} --token $T -- true",
        f"rgpu run {at} --token-file=./$T -- true",
        f"rgpu run {at} --stats $T -- true",
        f"rgpu run {at} -- RGPU_TOKEN=$T true",
        f"rgpu release {at} --lease $T",
        "rgpu list --server $T/",
        "rgpu list --config servers.conf",
        "rgpu doctor --config servers.conf",
        "rgpu doctor --json --config $T",
        "RGPU_SERVERS=$T/ rgpu doctor --json",
        f"unset RGPU_TOKEN; RGPU_TOKEN_FILE=$T rgpu list {at}",
        "rgpu $T",
        f"rgpud token revoke $T --state {server.state}",
        f"rgpud token create --tenant $T --state {server.state}",
        f"rgpud lease end $T --state {server.state}",
        "rgpud --config $T",
        "rgpud --config rgpud.yaml",
    ):
        script = f"PATH={shlex.quote(str(tree.rgpu.parent))}:$PATH; {line}"
        result = run(["sh", "-c", script], {"T": token[cut], "RGPU_TOKEN": token}, cwd=tmp_path)
        said = result.stdout + result.stderr
        assert result.returncode != 0 and "a token" in said, line
        assert token[-64:-10] not in said + server.log() + str(server.audit()), line


def test_a_new_file_of_a_token_is_closed_to_others(tree, tmp_path):
    script = 'umask 022; "$0" token create --state pool --tenant a > a.token'
    run(["sh", "-c", script, tree.rgpud], cwd=tmp_path, check=True)
    assert stat.S_IMODE((tmp_path / "a.token").stat().st_mode) == 0o600
