"""NVIDIA's Python bindings of TensorRT, and the test double laid out as one of its releases."""

import importlib.util
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from support.tree import TOP

EXAMPLE = TOP / "docs/examples/trt_infer.py"


def lay_out_double(tree, release, folder, plugins=True):
    """Fills a folder for `rgpud --library-path`. The double reads its release from its name."""
    major = release.partition(".")[0]
    built = tree.root / "programs/double"
    for inner, name in (("libraries", "libdouble_shift.so"), ("plugins", "libdouble_offset.so")):
        (folder / inner).mkdir(parents=True, exist_ok=True)
        if plugins:
            shutil.copy(built / f"{name}.{major}", folder / inner / name)
    for name in ("libnvinfer.so", "libnvinfer_plugin.so", "libnvonnxparser.so"):
        shutil.copy(built / f"{name}.{major}", folder / f"{name}.{release}")
        (folder / f"{name}.{major}").unlink(missing_ok=True)
        (folder / f"{name}.{major}").symlink_to(f"{name}.{release}")
    return folder


def add_onnx_runtime(folder):
    """Lets the double in this folder hand over the models that it cannot compute."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    [library] = package.glob("capi/libonnxruntime.so.*")
    shutil.copy(library, folder / "libonnxruntime.so")
    return folder


@dataclass(frozen=True)
class Bindings:
    """A folder into which pip has installed them."""

    folder: Path

    @staticmethod
    def chosen():
        return Bindings(Path(os.environ.get("RGPU_TEST_BINDINGS", TOP / "build/tensorrt")))

    @property
    def release(self):
        """Such as 10.16.0, or None if they are not there."""
        for record in self.folder.glob("tensorrt_*_bindings-*.dist-info"):
            return ".".join(record.name.partition("-")[2].split(".")[:3])
        return None

    @property
    def env(self):
        folders = (self.folder, TOP / "tests/tensorrt/package", EXAMPLE.parent)
        return {"PYTHONPATH": ":".join(map(str, folders))}
