"""What Docker's and Podman's real clients ask of a recording daemon, and what rgpu refuses."""

import json
import os
import re
import shlex
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from support.containers import AS_NOBODY
from support.pool import create_token
from support.tree import eventually, run

IMAGE = "registry.example/nvidia/tensorrt:19.09-py3"
ENTER = ["/opt/rgpu/lib/rgpu/rgpu-enter", "/opt/rgpu/bin/rgpu", "run"]


class Daemon(BaseHTTPRequestHandler):
    """Knows every image, and refuses to create a container once it has recorded the request."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 200, {"Id": "a" * 64, "Architecture": self.server.architecture}
        if "/containers/create" in self.path:
            self.server.created.append(json.loads(body))
            self.server.on_create(body.decode())
            status, reply = 500, {"message": "recorded", "cause": "recorded", "response": 500}
        elif "/images/pull" in self.path:
            reply = {"images": [reply["Id"]], "id": reply["Id"]}
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Api-Version", "1.47")
        self.send_header("Ostype", "linux")
        self.send_header("Libpod-Api-Version", "5.8.2")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def daemon(tmp_path, engines):
    socket = tmp_path / "engine.sock"
    with socketserver.ThreadingUnixStreamServer(str(socket), Daemon) as server:
        server.daemon_threads = True
        server.created, server.architecture = [], "amd64"
        server.on_create = lambda body: None
        server.env = engines | dict.fromkeys(("DOCKER_HOST", "CONTAINER_HOST"), f"unix://{socket}")
        server.env |= {"HOME": str(tmp_path), "DOCKER_CONFIG": str(tmp_path), "DOCKER_CONTEXT": ""}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def with_nodes():
    """The words that run a command where /dev has two RDMA nodes, which only root can open."""
    if os.geteuid() != 0:
        pytest.skip("only root can give a command a /dev of its own")
    script = """mkdir /tmp/$$.dev; mount --rbind /dev /tmp/$$.dev; mount -t tmpfs -o mode=755 - /dev
        mkdir /dev/infiniband; touch /dev/null /dev/urandom
        mount --bind /tmp/$$.dev/null /dev/null; mount --bind /tmp/$$.dev/urandom /dev/urandom
        umount -l /tmp/$$.dev; rmdir /tmp/$$.dev
        for node in uverbs0 rdma_cm umad0; do mknod -m 600 /dev/infiniband/$node c 1 3; done
        exec "$@" """
    return ["unshare", "--mount", "sh", "-ec", script, "-"]


@pytest.fixture
def token(tree, tmp_path):
    return create_token(tree, tmp_path / "state", "vision")


def copy_in(words):
    return Path(re.search(r"[^\"=]*/rgpu-token-\w+/token", words)[0])


def describe(copy):
    return copy.read_text(), copy.stat().st_mode & 0o777, copy.parent.stat().st_mode & 0o777


@pytest.fixture
def created(tree, daemon, with_nodes, token):
    def ask(engine):
        flags = [
            "--engine",
            engine,
            "-l",
            "gpu-a,gpu-b:7",
            "-p",
            "0.5",
            "--filter",
            "device.name=A B",
        ]
        flags += ["--engine-arg", "--env", "--engine-arg", "NOTE=two words; $(id)"]
        command = [*with_nodes, tree.rgpu, "container", *flags, IMAGE, "--", "python", "a b.py"]
        seen = []
        daemon.on_create = lambda body: seen.append((body, describe(copy_in(body))))
        result = run(command, daemon.env | {"RGPU_TOKEN": token})
        assert "recorded" in result.stderr and result.returncode != 0
        [request], [(body, copy)] = daemon.created, seen
        assert token not in body and copy == (token + "\n", 0o444, 0o700)
        assert not copy_in(body).parent.exists()
        return request

    return ask


INSIDE = "/run/rgpu-token"
COMMAND = [
    *ENTER,
    "--token-file",
    INSIDE,
    "-p",
    "0.5",
    "--filter",
    "device.name=A B",
    "--contained",
    "--",
]
COMMAND += ["python", "a b.py"]
VARIABLES = {"RGPU_SERVERS": "gpu-a:56001,gpu-b:7", "NOTE": "two words; $(id)"}
VARIABLES["RGPU_TOKEN_FILE"] = INSIDE
NODES = ["/dev/infiniband/rdma_cm", "/dev/infiniband/uverbs0"]


def test_docker(tree, created):
    request = created("docker")
    host = request["HostConfig"]
    assert (request["Image"], request["Entrypoint"], request["Cmd"]) == (IMAGE, None, COMMAND)
    assert dict(line.split("=", 1) for line in request["Env"]) == VARIABLES
    assert (host["NetworkMode"], host["AutoRemove"], host["Privileged"]) == ("host", True, False)
    assert host["Ulimits"] == [{"Name": "memlock", "Hard": -1, "Soft": -1}]
    assert sorted(device["PathOnHost"] for device in host["Devices"]) == NODES
    mount = {"Type": "bind", "Source": str(tree.root), "Target": "/opt/rgpu", "ReadOnly": True}
    own, secret = host["Mounts"]
    assert own == mount and (secret["Target"], secret["ReadOnly"]) == (INSIDE, True)
    assert (request["OpenStdin"], request["Tty"]) == (True, False)


def test_podman(tree, created):
    request = created("podman")
    assert (request["raw_image_name"], request["command"]) == (IMAGE, COMMAND)
    assert "entrypoint" not in request and not request.get("privileged")
    assert request["env"] == VARIABLES
    assert (request["netns"], request["remove"]) == ({"nsmode": "host"}, True)
    assert request["r_limits"] == [{"type": "memlock", "hard": 2**64 - 1, "soft": 2**64 - 1}]
    assert sorted(device["path"] for device in request["devices"]) == NODES
    secret, mount = sorted(request["mounts"], key=lambda each: each["destination"] != INSIDE)
    assert secret["destination"] == INSIDE and "ro" in secret["options"]
    assert (mount["source"], mount["destination"]) == (str(tree.root), "/opt/rgpu")
    assert "ro" in mount["options"]


@pytest.mark.parametrize("engine", ["docker", "podman", "apptainer"])
def test_each_flag_is_in_the_engines_help_and_the_token_in_none(tree, daemon, token, engine):
    command = [tree.rgpu, "container", "--dry-run", "--engine", engine, "-l", "gpu-a", IMAGE]
    line = run(command, {"RGPU_TOKEN": token}, check=True).stdout
    words = shlex.split(line)
    flags = {word for word in words[: words.index(IMAGE)] if word.startswith("-")}
    documented = re.findall(r"--[\w-]+", run([*words[:2], "--help"], daemon.env).stdout)
    assert words[:2] == [engine, "run"] and flags <= set(documented) and "--mount" in flags
    assert token not in line and not daemon.created


def test_a_dry_run_mounts_the_users_own_file(tree, token, tmp_path):
    (tmp_path / "mine").write_text(token)
    command = [tree.rgpu, "container", "--dry-run", "--engine", "docker", "-l", "gpu-a", IMAGE]
    result = run([*command, "--token-file", "mine"], cwd=tmp_path)
    assert f"source={tmp_path}/mine,destination={INSIDE},readonly" in result.stdout
    assert "or give --token-file" in run(command, {"RGPU_TOKEN": token}).stderr


def test_the_engine_has_no_token_and_its_file_does_not_outlast_a_kill(
    tree, token, launch, tmp_path
):
    engine = tmp_path / "apptainer"
    engine.write_text('#!/bin/sh\necho "$@" $(env | grep rgpu1_); exec sleep 100\n')
    engine.chmod(0o755)
    env = os.environ | {"RGPU_TOKEN": token, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = [tree.rgpu, "container", "--engine", "apptainer", "-l", "gpu-a", IMAGE]
    rgpu = launch(words, ready=False, env=env)
    line = rgpu.stdout.readline()
    assert token not in line and copy_in(line).exists()
    rgpu.kill()
    assert eventually(lambda: not copy_in(line).parent.exists(), 30)


def test_a_dry_run_is_a_line_for_a_shell(tree):
    odd = ["it's", "$(id)", "a\nb", "", "--", "KEY=" + "0f" * 128]
    flags = [word for argument in odd for word in ("--engine-arg", argument)]
    command = [tree.rgpu, "container", "--dry-run", "--engine", "docker", "-l", "gpu-a", *flags]
    line = run([*command, "my image", "--", *odd], check=True).stdout
    words = run(["sh", "-c", "printf '%s\\0' " + line]).stdout.split("\0")[:-1]
    at = words.index("my image")
    assert words[at - len(odd) : at] == odd == words[-len(odd) :]


def test_the_users_network_takes_the_place_of_the_hosts(tree):
    flags = ["--dry-run", "--engine", "docker", "-l", "gpu-a", "--engine-arg=--network=fabric"]
    assert run([tree.rgpu, "container", *flags, IMAGE]).stdout.count("--network") == 1


def test_the_cdi_spec(tree, with_nodes):
    spec = json.loads(run([*with_nodes, tree.rgpu, "container", "--cdi"], check=True).stdout)
    [device] = spec["devices"]
    edits = device["containerEdits"]
    assert f"{spec['kind']}={device['name']}" == "rgpu/client=all"
    assert sorted(node["path"] for node in edits["deviceNodes"]) == NODES
    [mount] = edits["mounts"]
    assert (mount["hostPath"], mount["containerPath"]) == (str(tree.root), "/opt/rgpu")


def refusal(tree, *words, env=None):
    result = run([tree.rgpu, "container", "-l", "127.0.0.1:1", *words], env)
    assert (result.returncode, result.stdout) == (125, "")
    return result.stderr


def test_a_missing_engine(tree):
    assert "there is no podman on PATH. Install it" in refusal(
        tree, "--engine", "podman", IMAGE, env={"PATH": "/nonexistent"}
    )
    assert "Give docker, podman or apptainer" in refusal(tree, "--engine", "lxc", IMAGE)
    assert "no image is named" in refusal(tree, "--", "python")


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_image_for_another_cpu(tree, daemon, engine):
    daemon.architecture = "arm64"
    assert "the image is for arm64" in refusal(tree, "--engine", engine, IMAGE, env=daemon.env)
    assert not daemon.created


@pytest.mark.parametrize(
    ("loader", "cause"),
    [("ld-musl-x86_64.so.1", "is musl"), ("ld-linux-aarch64.so.1", "for AArch64"), ("x", "has no")],
)
def test_an_unpacked_image_that_cannot_run_rgpu(tree, engines, tmp_path, loader, cause):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / loader).touch()
    assert cause in refusal(tree, "--engine", "apptainer", tmp_path, env=engines)


def test_an_unreadable_device(bundle, with_nodes):
    words = [bundle / "bin/rgpu", "container", "--dry-run", "--engine", "podman", "-l", "gpu-a"]
    result = run([*with_nodes, *AS_NOBODY, *words, IMAGE], check=True)
    assert "cannot open /dev/infiniband/uverbs0: Permission denied. As root" in result.stderr
    assert "--device" not in result.stdout


def test_a_read_only_home(as_user, home):
    home.chmod(0o555)
    image = f"docker-archive://{home}/none.tar"
    result = as_user("container", "--engine", "apptainer", "-l", "127.0.0.1:1", image)
    assert f"'{home}' is read-only" in result.stderr and "Set APPTAINER_CACHEDIR" in result.stderr
    assert result.returncode != 0
