"""Runs clang-tidy on every C and C++ file, or on what has changed since a commit."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = (".c", ".cpp")
HEADERS = (".h", ".hpp")
DATABASE = Path("build/lint")


def git(*words: str) -> list[Path]:
    listed = subprocess.run(["git", *words], check=True, stdout=subprocess.PIPE, text=True).stdout
    return [path for path in map(Path, listed.split("\0")) if path.is_file()]


def write_database() -> None:
    """Gives each file of a unity batch a command of its own, so that a missing include shows."""
    entries = []
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        batch = entry["file"]
        files = (
            re.findall(r'#include "(.+)"', Path(batch).read_text())
            if "/Unity/" in batch
            else [batch]
        )
        entries += [
            entry | {"file": f, "command": entry["command"].replace(batch, f)} for f in files
        ]
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(json.dumps(entries))


def includers(header: Path, includes: dict[Path, set[Path]]) -> list[Path]:
    """The sources that include it, the nearest first."""
    found = [header]
    for file in found:
        found += [other for other in includes if file in includes[other] and other not in found]
    return [file for file in found if file.suffix in SOURCES]


def to_check(files: list[Path], changed: list[Path]) -> list[Path]:
    """Each changed source, and for each changed header one source that includes it."""
    includes = {}
    for file in files:
        names = re.findall(r'#include "(.+)"', file.read_text())
        includes[file] = {
            Path(os.path.normpath(f / name)) for name in names for f in (Path(), file.parent)
        }
    chosen = {file for file in changed if file.suffix in SOURCES}
    for header in (file for file in changed if file.suffix in HEADERS):
        sources = includers(header, includes)
        if chosen.isdisjoint(sources):
            chosen.update(sources[:1])
    return sorted(chosen)


def passes(file: Path) -> bool:
    # From version 22 it passes over the system's headers, which more than halves its time.
    command = ["clang-tidy-22", "-p", str(DATABASE), "--quiet", str(file)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?")
    commit = parser.parse_args().commit
    untracked = git("ls-files", "-z", "--others", "--exclude-standard")
    files = [f for f in git("ls-files", "-z") + untracked if f.suffix in SOURCES + HEADERS]
    changed = git("diff", "-z", "--name-only", commit) + untracked if commit else files
    chosen = to_check(files, files if Path(".clang-tidy") in changed else changed)
    print(f"clang-tidy, on {len(chosen)} files", flush=True)
    write_database()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(not all(list(pool.map(passes, chosen))))


if __name__ == "__main__":
    main()
