"""Finds the driver's tables: driver.txt for the base of the API, and one for each other area."""

from dataclasses import dataclass
from pathlib import Path

from . import headers, table

TOP = Path(__file__).parents[2]
DRIVER = TOP / "proto/api/driver"


@dataclass(frozen=True)
class Area:
    name: str
    source: Path
    header: str  # declares the calls that exist only on the wire
    folder: str  # of its generated headers


def areas() -> list[Area]:
    paths = sorted(DRIVER.glob("tables/*.txt"), key=lambda path: (path.stem != "driver", path))
    return [
        Area(
            path.stem,
            path,
            str(path.with_suffix(".h").relative_to(TOP)),
            "" if path.stem == "driver" else f"{path.stem}/",
        )
        for path in paths
    ]


def entries() -> dict[str, table.Entry]:
    found: dict[str, table.Entry] = {}
    for area in areas():
        try:
            found = table.parse(area.source.read_text(), area.name, found)
        except table.TableError as error:
            raise table.TableError(f"{area.source}: {error}") from None
    return found


def signatures(cuda: Path, compiler: Path) -> dict[str, list[headers.Parameter]]:
    return headers.signatures([TOP / area.header for area in areas()], [TOP, cuda, compiler])
