"""A package as an .rpm file."""

import subprocess
from pathlib import Path

from packer.packages import Package

# Automatic dependencies would offer rgpu's libcuda to other packages as NVIDIA's.
SPEC = """\
%global __os_install_post %{{nil}}
%global debug_package %{{nil}}
%global _build_id_links none
%global _binary_payload w6.gzdio
Name: {package.name}
Version: {version}
Release: 1
Summary: {package.summary}
License: See {package.home}/share/doc/rgpu
AutoReqProv: no
Requires: libc.so.6(GLIBC_{glibc})(64bit)
{recommends}

%description
{package.description}

%install
cp -a '{package.root}/.' '%{{buildroot}}'

%post
{after_install}

%preun
[ "$1" = 0 ] || exit 0
{before_removal}

%files
{package.home}
{files}
"""


def listing(package: Package) -> list[str]:
    """Of what lies outside its home."""
    files = [file for file in package.root.rglob("*") if file.is_symlink() or file.is_file()]
    paths = sorted(f"/{file.relative_to(package.root)}" for file in files)
    return [
        f"%config(noreplace) {path}" if path in package.settings else path
        for path in paths
        if not path.startswith(package.home + "/")
    ]


def make(package: Package, version: str, glibc: str, work: Path) -> Path:
    spec = work / f"{package.name}.spec"
    text = SPEC.format(
        package=package,
        version=version,
        glibc=glibc,
        recommends="\n".join(f"Recommends: {name}" for name in package.recommends.get("rpm", [])),
        after_install="\n".join(package.after_install) or ":",
        before_removal="\n".join(package.before_removal),
        files="\n".join(listing(package)),
    )
    spec.write_text(text)
    folders = [f"--define={name} {work}/rpm" for name in ("_topdir", "_dbpath")]
    command = ["rpmbuild", "--quiet", "-bb", "--target", "x86_64", *folders, str(spec)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return work / f"rpm/RPMS/x86_64/{package.name}-{version}-1.x86_64.rpm"
