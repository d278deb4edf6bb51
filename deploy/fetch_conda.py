"""Installs the packages that a file lists from conda-forge into a folder, unless it has them."""

import argparse
import asyncio
import json
import shutil
import sys
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, SolverError


async def exactly(packages: list[str]) -> list[rattler.RepoDataRecord]:
    """The newest build of each, without what it depends on."""
    platforms = [rattler.Platform("linux-64"), rattler.Platform("noarch")]
    found = await rattler.Gateway().query(["conda-forge"], platforms, packages, recursive=False)
    in_order = sorted(
        (record for source in found for record in source),
        key=lambda record: (record.version, record.build_number),
    )
    records = {record.name.normalized: record for record in in_order}
    if missing := [package for package in packages if package.split()[0] not in records]:
        sys.exit(f"conda-forge does not have {', '.join(missing)}")
    return list(records.values())


async def install(packages: list[str], folder: Path, alone: bool) -> None:
    if alone:
        records = await exactly(packages)
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


def keep_licences(folder: Path) -> None:
    """Installing leaves them behind, in the cache."""
    for file in (folder / "conda-meta").glob("*.json"):
        record = json.loads(file.read_text())
        if (licences := Path(record["extracted_package_dir"], "info/licenses")).exists():
            shutil.copytree(licences, folder / "licences" / record["name"], dirs_exist_ok=True)


def lines_of(listing: Path) -> list[str]:
    return [line for line in listing.read_text().splitlines() if line and not line.startswith("#")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="without their dependencies")
    parser.add_argument("listing", type=Path, help="with lines of the form NAME ==VERSION")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    packages, stamp = lines_of(options.listing), options.folder / "requirements.txt"
    if stamp.exists() and lines_of(stamp) == packages:
        return
    if stamp.exists():
        shutil.rmtree(options.folder)
    try:
        asyncio.run(install(packages, options.folder.resolve(), options.alone))
    except (GatewayError, SolverError) as error:
        sys.exit(f"cannot install {options.listing} from conda-forge: {error}")
    keep_licences(options.folder)
    shutil.copy(options.listing, stamp)


if __name__ == "__main__":
    main()
