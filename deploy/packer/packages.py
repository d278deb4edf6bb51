"""What the two packages hold and do, in either format."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

# What the system looks for in /usr/share.
SHARED = ("bash-completion", "fish", "jupyter", "man", "zsh")

WITH_SYSTEMD = "if [ -d /run/systemd/system ]; then {}; fi"


@dataclass
class Package:
    name: str
    summary: str
    description: str
    root: Path
    home: str
    settings: list[str] = field(default_factory=list)
    recommends: dict[str, list[str]] = field(default_factory=dict)  # by format
    # Shell commands. An upgrade runs only the first.
    after_install: list[str] = field(default_factory=list)
    before_removal: list[str] = field(default_factory=list)
    after_purge: list[str] = field(default_factory=list)

    def place(self, path: str) -> Path:
        place = self.root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def take(self, tree: Path, program: str) -> None:
        """The tree stays whole, since `rgpu container` mounts it."""
        shutil.copytree(tree, self.place(self.home), symlinks=True)
        files = [file for name in SHARED for file in (tree / "share" / name).rglob("*")]
        for file in tree / "bin" / program, *filter(Path.is_file, files):
            inner = file.relative_to(tree)
            link = self.place(f"/usr/{inner}")
            link.symlink_to(os.path.relpath(self.place(self.home) / inner, link.parent))
        # Python leaves them when root runs rgpu.
        self.before_removal.append(f"find {self.home} -name __pycache__ -prune -exec rm -r {{}} +")


def client_package(tree: Path, root: Path) -> Package:
    package = Package(
        "rgpu-client",
        "Run CUDA programs on the GPUs of other machines",
        "The rgpu command, the libraries that forward a program's CUDA calls, and\n"
        "an rdma-core that only they use.",
        root,
        "/opt/rgpu",
    )
    package.take(tree, "rgpu")
    return package


def server_package(tree: Path, root: Path) -> Package:
    """The service is not started, since it would listen on the network."""
    settings = "/etc/rgpu/rgpud.yaml"
    package = Package(
        "rgpu-server",
        "Offer this machine's GPUs to rgpu's clients",
        "The rgpud daemon, its workers and its systemd unit. Jobs keep running\n"
        "while it is upgraded.",
        root,
        "/opt/rgpu-server",
        settings=[settings],
        recommends={"deb": ["ibverbs-providers", "libopenblas0-serial"], "rpm": ["libibverbs"]},
        after_install=[WITH_SYSTEMD.format("systemctl daemon-reload; systemctl try-restart rgpud")],
        before_removal=[WITH_SYSTEMD.format("systemctl disable --now rgpud")],
        after_purge=["rm -rf /var/lib/rgpu /var/cache/rgpu"],
    )
    package.take(tree, "rgpud")
    systemd = tree / "share/rgpu/systemd"
    shutil.copyfile(systemd / "rgpud.yaml", package.place(settings))
    unit = (systemd / "rgpud.service").read_text().replace("/usr/local/bin/", "/usr/bin/")
    package.place("/usr/lib/systemd/system/rgpud.service").write_text(unit)
    return package
