"""Fixtures for what deploy/package makes, and for the roots of tests/containers/roots."""

import hashlib
import json
import os
import shutil
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support.tree import TOP, run

ENGINES = TOP / "build/engines/bin"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# What a root's own Python needs to be given for the examples.
PACKAGES = Path(sysconfig.get_path("purelib"))


def inside(root, *command, **options):
    return run([TOP / "tests/containers/roots/inside", root, *command], timeout=170, **options)


def fingerprint(root):
    """Changes if anything in the folder is made, removed, written or given another mode."""
    listing = run(["find", root, "-printf", r"%p %y %m %U %s %C@\n"], check=True).stdout
    return hashlib.sha256(listing.encode()).hexdigest()


class Report:
    """What `rgpu doctor --json` printed."""

    def __init__(self, output):
        self.output = output
        self.status, self.checks = map(json.loads(output).get, ("status", "checks"))

    def names(self, status):
        return [check["name"] for check in self.checks if check["status"] == status]

    def has(self, status, name, cause, remedy=""):
        return any(
            (check["status"], check["name"]) == (status, name)
            and cause in check["message"]
            and remedy in (check["remedy"] or "")
            for check in self.checks
        )

    def fails_only_at(self, name, cause, remedy):
        return set(self.names("failure")) == {name} and self.has("failure", name, cause, remedy)

    def __repr__(self):
        return self.output


@pytest.fixture(scope="session")
def open_folder():
    """One that every user can enter, unlike pytest's."""
    folder = Path(tempfile.mkdtemp(prefix="rgpu-tests-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def dist(open_folder):
    run([TOP / "deploy/package", "--built", open_folder / "dist"], check=True)
    return open_folder / "dist"


@pytest.fixture(scope="session")
def bundle(dist, open_folder):
    folder = open_folder / "moved here"
    shutil.unpack_archive(dist / "rgpu-client.tar.gz", folder)
    return folder / "rgpu"


@pytest.fixture(scope="session")
def roots():
    folder = TOP / "build/roots"
    if os.geteuid() != 0 or not all((folder / n).exists() for n in ("minimal", "ofed", "old")):
        pytest.skip("the test images need root, and deploy/setup --tests on Debian 12")
    return folder


@pytest.fixture(scope="session")
def engines():
    """The environment in which they are found."""
    if not (ENGINES / "apptainer").exists():
        pytest.skip("the container engines are not in build/engines; run deploy/setup --tests")
    return {"PATH": f"{ENGINES}:{os.environ['PATH']}"}


@pytest.fixture(scope="session")
def old_program(roots, open_folder):
    """For the old root: launches a kernel through NVIDIA's runtime 10.1."""
    program = open_folder / "old_program"
    sysroot = TOP / "build/portable/x86_64-conda-linux-gnu/sysroot"
    compiler = ["cc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"]
    sources = [TOP / "tests/containers/old_program.c", f"-Wa,-I{TOP}/build/programs"]
    runtime = [roots / "old/usr/local/cuda/lib64/libcudart.so.10.1", "-Wl,--allow-shlib-undefined"]
    run([*compiler, *sources, *runtime, "-o", program], check=True)
    return program
