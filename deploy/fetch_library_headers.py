"""Installs the headers that a list names from conda-forge, as FOLDER/RELEASE/*.h."""

import asyncio
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import rattler


async def install(packages: list[str], folder: Path) -> None:
    # The headers are the same for every machine, and this platform has all of them.
    platform = rattler.Platform("linux-64")
    found = await rattler.Gateway().query(["conda-forge"], [platform], packages, recursive=False)
    records = {record.name.normalized: record for source in found for record in source}
    if missing := [package for package in packages if package.split()[0] not in records]:
        sys.exit(f"conda-forge does not have {', '.join(missing)}")
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as prefix:
        await rattler.install(list(records.values()), prefix, show_progress=False)
        for header in Path(prefix).rglob("*.h"):
            shutil.copy(header, folder)


def main(listing: Path, folder: Path) -> None:
    packages = defaultdict(list)
    for line in listing.read_text().splitlines():
        if line and not line.startswith("#"):
            release, name, version = line.split()
            packages[release].append(f"{name} =={version}")
    shutil.rmtree(folder, ignore_errors=True)
    for release, wanted in packages.items():
        asyncio.run(install(wanted, folder / release))
    shutil.copy(listing, folder / "requirements.txt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
