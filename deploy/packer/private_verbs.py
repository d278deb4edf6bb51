"""The bundle's own rdma-core.

The loader takes a library for one that is loaded if their sonames are equal, and binds a symbol to
the first library that has its name, with its version or with none. So sonames and versions get a
new start, the version is insisted on, and this rdma-core and a program's own never meet.
proto/link/verbs/library.cpp loads it.
"""

import re
from pathlib import Path

from packer.elf import Elf

LIBRARIES = ("libibverbs.so.1", "libnl-3.so.200", "libnl-route-3.so.200")
OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux|GLIBC_|GCC_")

# Paths that were compiled in. libibverbs warns if it cannot list its folder of settings, and takes
# only plain files from it, of which /dev/infiniband has none.
PATHS = {
    "/etc/libibverbs.d": "/dev/infiniband",
    "/lib/libibverbs/": "/nonexistent/",
    "/etc/libnl": "/etc/libnl",
    "/lib/libnl": "/nonexistent",
}


def private_name(name: str) -> str:
    return name if OF_GLIBC.match(name) else "rg-" + name[3:]


def without_prefix(content: bytes, prefix: Path) -> bytes:
    def replace(found: re.Match[bytes]) -> bytes:
        path = found[1].decode()
        [start] = [start for start in PATHS if path.startswith(start)]
        return (PATHS[start] + path.removeprefix(start)).encode().ljust(len(found[0]), b"\0")

    return re.sub(re.escape(bytes(prefix.resolve())) + rb"([^\0]*)", replace, content)


def lay_out(prefix: Path, folder: Path) -> None:
    """Copies it from the conda environment at `prefix`."""
    (folder / "providers").mkdir(parents=True)
    places = {prefix / "lib" / name: folder for name in LIBRARIES}
    places |= dict.fromkeys((prefix / "lib/libibverbs").iterdir(), folder / "providers")
    for source, place in places.items():
        elf = Elf(source)
        elf.rename(private_name)
        elf.bind_strictly(lambda version: not OF_GLIBC.match(version))
        (place / private_name(source.name)).write_bytes(without_prefix(bytes(elf.content), prefix))
