"""Keeps CuPy's sums, scans and histograms on kernels of its own.

By default it gives them to CUB, in a module that embeds NVIDIA's runtime from CuPy 13 on.
"""

from __future__ import annotations

import importlib
from importlib.machinery import ExtensionFileLoader
from types import ModuleType

FIRST_TO_EMBED = 13


class Loader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        version = importlib.import_module("cupy._version").__version__
        if int(version.split(".")[0]) < FIRST_TO_EMBED:
            return
        names = vars(module)
        for kind in ("elementwise", "reduction", "routine"):
            if choose := names.get(f"set_{kind}_accelerators"):
                chosen = names[f"get_{kind}_accelerators"]()
                choose([one for one in chosen if one != module.ACCELERATOR_CUB])
