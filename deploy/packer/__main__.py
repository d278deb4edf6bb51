import re
import subprocess
import sys
import tempfile
from pathlib import Path

from packer import deb, rpm, trees
from packer.elf import Elf
from packer.packages import client_package, server_package

OLDEST_GLIBC = (2, 17)


def version_of(build: Path) -> str:
    cache = (build / "CMakeCache.txt").read_text()
    return str(re.findall(r"^CMAKE_PROJECT_VERSION:STATIC=(.+)", cache, re.MULTILINE)[0])


def glibc_needed_by(tree: Path) -> str:
    names = {name for elf in Elf.all_in(tree) for name in elf.versions_needed()}
    numbers = [name.removeprefix("GLIBC_") for name in names if re.match(r"GLIBC_\d", name)]
    needed = max([OLDEST_GLIBC, *(tuple(map(int, number.split("."))) for number in numbers)])
    words = ".".join(map(str, needed))
    if needed != OLDEST_GLIBC:
        print(
            f"deploy/package: these files need glibc {words}. For files that run on 2.17, "
            "build on Debian 12 or Ubuntu 22.04, with RGPU_PORTABLE on",
            file=sys.stderr,
        )
    return words


def pack(build: Path, out: Path, work: Path) -> None:
    client = trees.client(build, work / "rgpu")
    server = trees.server(build, work / "rgpu-server")
    version, glibc = version_of(build), glibc_needed_by(work)
    made = [trees.archive(client, work / "rgpu-client.tar.gz")]
    for package in client_package(client, work / "client"), server_package(server, work / "server"):
        made += [rpm.make(package, version, glibc, work), deb.make(package, version, glibc, work)]
    out.mkdir(parents=True, exist_ok=True)
    for pattern in "rgpu-*_amd64.deb", "rgpu-*.x86_64.rpm":
        for earlier in out.glob(pattern):
            earlier.unlink()
    for file in made:
        (out / file.name).write_bytes(file.read_bytes())
        print(out / file.name)


def main() -> None:
    build, out = map(Path, sys.argv[1:])
    try:
        with tempfile.TemporaryDirectory() as work:
            pack(build, out, Path(work))
    except subprocess.CalledProcessError as error:
        sys.exit(f"deploy/package: {error.cmd[0]} failed. Mend what it says above")
    except FileNotFoundError as error:
        sys.exit(f"deploy/package: there is no {error.filename}. Run it without --built")
    except OSError as error:
        sys.exit(f"deploy/package: {error.filename}: {error.strerror}. Give another folder")


main()
