"""The import hook. Every Python program under `rgpu run` loads it, so it imports nothing new."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

# The module of cuda-bindings that embeds NVIDIA's runtime, under each name that it has had.
EMBEDDERS = ("cuda.bindings._bindings.cyruntime", "cuda.bindings._internal.runtime")


class Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in EMBEDDERS:
            return None
        from . import cuda_runtime

        return cuda_runtime.find_spec(name, path)


def install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
