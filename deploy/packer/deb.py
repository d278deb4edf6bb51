"""A package as a .deb file."""

import hashlib
import shutil
import subprocess
import textwrap
from pathlib import Path

from packer.packages import Package


def control_files(package: Package, version: str, glibc: str) -> dict[str, str]:
    files = sorted(p for p in package.root.rglob("*") if p.is_file() and not p.is_symlink())
    fields = {
        "Package": package.name,
        "Version": version,
        "Architecture": "amd64",
        "Maintainer": "The rgpu project",
        "Section": "misc",
        "Priority": "optional",
        "Installed-Size": str(sum(file.stat().st_size for file in files) >> 10),
        "Depends": f"libc6 (>= {glibc})",
        "Recommends": ", ".join(package.recommends.get("deb", [])),
        "Description": f"{package.summary}\n{textwrap.indent(package.description, ' ')}",
    }
    sums = {file: hashlib.md5(file.read_bytes()).hexdigest() for file in files}
    return {
        "control": "".join(f"{name}: {value}\n" for name, value in fields.items() if value),
        "conffiles": "".join(f"{path}\n" for path in package.settings),
        "md5sums": "".join(f"{sums[file]}  {file.relative_to(package.root)}\n" for file in files),
    }


def script(action: str, commands: list[str], always: str = "") -> str:
    lines = ["#!/bin/sh", "set -e", always, f'[ "$1" = {action} ] || exit 0', *commands, ""]
    return "\n".join(lines) if commands or always else ""


def make(package: Package, version: str, glibc: str, work: Path) -> Path:
    scripts = {
        "postinst": script("configure", package.after_install),
        "prerm": script("remove", package.before_removal),
        # dpkg removes it with the last package that has files there.
        "postrm": script("purge", package.after_purge, "mkdir -p /opt"),
    }
    texts = control_files(package, version, glibc) | scripts
    control = package.root / "DEBIAN"
    control.mkdir()
    for name, text in texts.items():
        if text:
            (control / name).write_text(text)
            (control / name).chmod(0o755 if name in scripts else 0o644)
    file = work / f"{package.name}_{version}_amd64.deb"
    # Every dpkg reads gzip.
    command = ["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build"]
    subprocess.run([*command, package.root, file], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(control)
    return file
