"""Installs NVIDIA's libcuda from conda-forge into a folder, for the tests to compare with."""

import asyncio
import sys

import rattler


async def install(folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["cuda-compat=13.2.0"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    driver = [record for record in records if record.name.normalized.startswith("cuda-compat")]
    await rattler.install(driver, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
