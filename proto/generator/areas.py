"""Finds the driver's tables: driver.txt for the base of the API, and driver/*.txt for its areas."""

from dataclasses import dataclass
from pathlib import Path

from . import headers, table

TOP = Path(__file__).parents[2]
TABLES = TOP / "proto/tables"


@dataclass(frozen=True)
class Area:
    name: str
    source: Path
    header: str  # declares the calls that exist only on the wire
    folder: str  # of its generated headers


def areas() -> list[Area]:
    base = Area("driver", TABLES / "driver.txt", "proto/tables/driver_internal.h", "")
    return [base] + [
        Area(path.stem, path, f"proto/tables/driver/{path.stem}.h", f"{path.stem}/")
        for path in sorted(TABLES.glob("driver/*.txt"))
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
