"""NVIDIA's own TensorRT-RTX and lean runtime, which do part of their work without a GPU."""

import json
import sys
from dataclasses import dataclass

from support.tree import TOP, run

PROGRAMS = TOP / "tests/tensorrt/genuine"


@dataclass(frozen=True)
class Product:
    """The libraries and bindings that deploy/requirements/packages lists under this name."""

    name: str

    @property
    def folder(self):
        return TOP / "build/packages" / self.name

    @property
    def libraries(self):
        return next(self.folder.glob("*_libs"))

    @property
    def wheel(self):
        """That of the libraries."""
        return next((TOP / "build/wheels" / self.name).glob("*_libs-*.whl"))

    @property
    def absence(self):
        """Why a test cannot use it, or None."""
        if any(self.folder.glob("*_libs")):
            return None
        return f"{self.folder} is empty; run deploy/setup --tests --full"

    def run(self, words, program, *arguments, env=None):
        """Runs one of tests/tensorrt/genuine after these words. Gives its report and stderr."""
        command = [*words, sys.executable, PROGRAMS / program, *arguments]
        no_gpu = {} if words else {"CUDA_VISIBLE_DEVICES": ""}  # as the tests' servers have none
        result = run(command, {"PYTHONPATH": str(self.folder)} | no_gpu | (env or {}), timeout=300)
        if result.returncode != 0:
            raise RuntimeError(f"{program} ended with {result.returncode}:\n{result.stderr}")
        return json.loads(result.stdout), result.stderr


RTX = Product("tensorrt-rtx")
