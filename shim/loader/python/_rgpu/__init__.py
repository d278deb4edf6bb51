"""The import hook. Every Python program under `rgpu run` loads it, so it imports nothing new."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

# Which of our modules has the loader for each extension module. cuda-bindings embeds NVIDIA's
# runtime in one that has had two names.
LOADERS = {
    "cuda.bindings._bindings.cyruntime": "cuda_runtime",
    "cuda.bindings._internal.runtime": "cuda_runtime",
    "cupy._core._accelerator": "cupy",
}


class Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in LOADERS:
            return None
        from importlib import import_module
        from importlib.machinery import ExtensionFileLoader, PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
            return None
        spec.loader = import_module(f".{LOADERS[name]}", __name__).Loader(name, spec.loader.path)
        return spec


def install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
