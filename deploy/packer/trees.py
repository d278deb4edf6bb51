"""The client's and the server's folder, each of which runs wherever it is put."""

import subprocess
import tarfile
from pathlib import Path

from packer import licences, private_verbs

LICENCES = "share/doc/rgpu/licences"


def install(build: Path, component: str, tree: Path) -> None:
    for part in "common", component:
        command = ["cmake", "--install", str(build), "--strip", "--prefix", str(tree)]
        subprocess.run([*command, "--component", part], check=True, stdout=subprocess.DEVNULL)
    licences.add_linked(tree / LICENCES)


def client(build: Path, tree: Path) -> Path:
    install(build, "client", tree)
    (tree / "bin/nvidia-smi").symlink_to("../lib/rgpu/tools/nvidia-smi")
    private_verbs.lay_out(build / "portable", tree / "lib/rgpu/verbs")
    licences.add_verbs(build / "portable", tree / LICENCES)
    return tree


def server(build: Path, tree: Path) -> Path:
    """It uses the host's rdma-core, which GPUDirect's drivers may have brought."""
    install(build, "server", tree)
    return tree


def archive(tree: Path, file: Path) -> Path:
    def of_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    with tarfile.open(file, "w:gz", compresslevel=6, format=tarfile.GNU_FORMAT) as tar:
        tar.add(tree, tree.name, filter=of_root)
    return file
