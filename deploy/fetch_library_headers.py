"""Installs the headers that a list names from conda-forge, as FOLDER/RELEASE/*.h."""

import asyncio
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from fetch_conda import install, lines_of


def install_headers(packages: list[str], folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as prefix:
        asyncio.run(install(packages, Path(prefix), alone=True))
        for header in Path(prefix).rglob("*.h"):
            shutil.copy(header, folder)


def main(listing: Path, folder: Path) -> None:
    packages = defaultdict(list)
    for line in lines_of(listing):
        release, name, version = line.split()
        packages[release].append(f"{name} =={version}")
    shutil.rmtree(folder, ignore_errors=True)
    for release, wanted in packages.items():
        install_headers(wanted, folder / release)
    shutil.copy(listing, folder / "requirements.txt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
