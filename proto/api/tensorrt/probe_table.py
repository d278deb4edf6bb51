"""Writes the table of one TensorRT release from a wheel of its Python bindings.

It calls the unmodified bindings on objects that record each call, and so finds each method's slot.
Signatures come from the nearest release whose headers are known, and are checked against what
arrives. A slot that is not confirmed is marked, and rgpu refuses calls of it by name.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import tempfile
import zipfile
from pathlib import Path

# Nothing is written into the installation.
sys.dont_write_bytecode = True

# With threads of its own, NumPy would make each fork slow.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
try:
    import table_file
    from probe.bindings import Objects, load
    from probe.callbacks import CallbackProber, make_listeners
    from probe.findings import UNCONFIRMED, Findings
    from probe.markers import Markers
    from probe.methods import Prober
    from probe.native import Recorder
    from probe.reference import Reference
except ModuleNotFoundError as lacking:
    sys.exit(f"{sys.executable} lacks {lacking.name}. Run: pip install {lacking.name}")

FORMAT = 2
HERE = Path(__file__).resolve().parent


class WheelError(Exception):
    pass


def numbers_of(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)))


def nearest_table(release: str, folders: list[Path]) -> Path:
    """The last one before this release that was made from headers. For TensorRT-RTX, the newest."""
    files = [file for folder in folders for file in folder.glob("[0-9]*.txt")]
    tables = {numbers_of(f.stem): f for f in files if f.read_bytes().startswith(b"format 1\n")}
    if not tables:
        raise WheelError(f"there is no table to start from in {', '.join(map(str, folders))}")
    earlier = [one for one in tables if not release[0].isdigit() or one <= numbers_of(release)]
    return tables[max(earlier, default=min(tables))]


def unpack(wheel: Path, folder: Path) -> tuple[str, Path]:
    """Gives the release, as its table is named, and the extension module."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        pattern = r"(tensorrt(_rtx)?(?:_cu\d+)?_bindings)-((\d+\.\d+\.\d+)[^/]*)\.dist-info/WHEEL"
        found = next(filter(None, (re.fullmatch(pattern, name) for name in names)), None)
        modules = [name for name in names if re.fullmatch(r"\w+/tensorrt(_rtx)?\.so", name)]
        if not found or not modules:
            raise WheelError(
                f"{wheel} does not hold TensorRT's full Python bindings. Get them with "
                "`pip download --no-deps tensorrt-cu13-bindings==RELEASE`"
            )
        tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
        if not re.search(rf"Tag: {tag}-.*linux.*x86_64", archive.read(found[0]).decode()):
            raise WheelError(
                f"{wheel} is not for {sys.executable}, which is {tag} on x86-64 Linux. Get that "
                f"with `{sys.executable} -m pip download --no-deps {found[1]}=={found[3]}`"
            )
        return ("rtx-" if found[2] else "") + found[4], Path(archive.extract(modules[0], folder))


def probe(module_file: Path, reference: Reference, recorder: Recorder) -> Findings:
    objects = Objects(load(module_file, recorder), recorder, reference)
    markers = Markers(objects, reference, make_listeners(objects, reference.callbacks))
    findings = Findings(objects)
    callbacks = [CallbackProber(markers, findings, name) for name in markers.callbacks]
    for callback in callbacks:
        callback.find_base()
    Prober(markers, findings).probe(
        [one for one in objects.python_classes if one not in markers.callbacks]
    )
    for callback in callbacks:
        callback.probe()
    return findings


def write(wheel: Path, out: Path, tables: list[Path]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        release, module_file = unpack(wheel, Path(folder))
        known = table_file.parse(nearest_table(release, tables).read_text())
        if known.release == release:
            raise WheelError(f"{release} has a table from its headers, which is more complete")
        recorder = Recorder(HERE / "probe/librecorder.so", list(known.structs.values()))
        table = probe(module_file, Reference(known), recorder).assemble(release)
    methods = [method for one in table.classes.values() for method in one.slots.values()]
    refused = sum(method.name.startswith(UNCONFIRMED) for method in methods)
    path = table_file.save(out, release, FORMAT, table.lines())
    return (
        f"{path}, with the signatures of {known.release}: {len(methods) - refused} slots are "
        f"confirmed, and {refused} will be refused"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="of tensorrt-cu13-bindings or the like")
    parser.add_argument("out", type=Path, help="the folder of tables")
    parser.add_argument("--tables", type=Path, nargs="+", help="where to look for the nearest")
    arguments = parser.parse_args()
    try:
        print(
            write(
                arguments.wheel, arguments.out, arguments.tables or [arguments.out, HERE / "tables"]
            ),
            flush=True,
        )
    except zipfile.BadZipFile as error:
        sys.exit(f"no table was written: {arguments.wheel} is damaged or is no wheel: {error}")
    except (WheelError, OSError, ImportError) as error:
        sys.exit(f"no table was written: {error}")
    os._exit(0)  # the bindings would call the recorder as Python shuts down


if __name__ == "__main__":
    main()
