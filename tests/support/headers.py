"""The toolkit's headers, as the generator reads them."""

import functools
from pathlib import Path

from generator import areas

from support.tree import TOP, run

COMPILER = Path(run(["cc", "-print-file-name=include"]).stdout.strip())


@functools.cache
def driver_signatures():
    cuda = Path(run([TOP / "deploy/find-cuda"], check=True).stdout.strip(), "include")
    return areas.signatures(cuda, COMPILER)
