"""Stands for PyPI's `tensorrt`, which re-exports the bindings and needs NVIDIA's libraries."""

from tensorrt_bindings import *  # noqa: F403
from tensorrt_bindings import __version__  # noqa: F401
