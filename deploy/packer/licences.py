"""The licences of what is linked into rgpu's files, or shipped beside them."""

import re
import shutil
from pathlib import Path

# By the Debian package that it comes from.
LINKED = {
    "boost": "libboost-dev",
    "cli11": "libcli11-dev",
    "fmt": "libfmt-dev",
    "gcc": "libstdc++6",
    "lz4": "liblz4-dev",
    "nlohmann-json": "nlohmann-json3-dev",
    "openssl": "libssl-dev",
    "protobuf": "libprotobuf-dev",
    "spdlog": "libspdlog-dev",
    "yaml-cpp": "libyaml-cpp-dev",
    "zlib": "zlib1g-dev",
    "zstd": "libzstd-dev",
}
COMMON = Path("/usr/share/common-licenses")

NOTICE = """\
lib/rgpu/verbs holds conda-forge's builds of rdma-core and libnl:

{packages}

Their code is unchanged. Each file name, soname and symbol version starts with "rg-" in place of its
first three letters, they bind only to each other, and the paths that were compiled in lead nowhere.
rgpu's deploy/packer/private_verbs.py does this, to any build. To use another rdma-core and libnl as
they are, set RGPU_VERBS_LIBRARY to their libibverbs. Their sources are at
https://github.com/linux-rdma/rdma-core and https://github.com/thom311/libnl.
"""


def add_linked(folder: Path) -> None:
    """Debian's files refer to the longer licences, which are then copied too."""
    (folder / "common-licenses").mkdir(parents=True)
    for name, package in LINKED.items():
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / name).write_text(text)
        for common in set(re.findall(rf"{COMMON}/([\w.-]*\w)", text)):
            if (COMMON / common).is_file():
                shutil.copyfile(COMMON / common, folder / "common-licenses" / common)


def add_verbs(prefix: Path, folder: Path) -> None:
    packages = []
    for name in "rdma-core", "libnl":
        shutil.copytree(prefix / "licences" / name, folder / name)
        packages += [record.stem for record in (prefix / "conda-meta").glob(f"{name}-[0-9]*")]
    (folder / "NOTICE").write_text(NOTICE.format(packages="\n".join(packages)))
