"""Installs rgpu's import hook, then steps aside for the sitecustomize that Python would have run.

`rgpu run` puts this folder first on PYTHONPATH, so this file must parse in every Python, even 2.
"""

import os
import sys

if sys.hexversion >= 0x03090000:
    import _rgpu

    _rgpu.install()

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)

# If there is no other, this raises the very error that `site` expects and passes over.
del sys.modules[__name__]
__import__("sitecustomize")
