"""main.py [NAME…] runs scenarios, by default all that also work without rgpu.

Each checks its own results, and prints what must be the same with and without rgpu between
"== NAME" and a verdict. They run in a new folder, which no server shares.
"""

import gc
import importlib
import os
import sys
import tempfile
import traceback

import common

AREAS = ("inference", "building", "callbacks", "bad_input")


def main(names):
    for area in AREAS:
        importlib.import_module(area)
    names = names or list(common.SCENARIOS)
    for area in ("remote", "mishaps", "plugins", "shapes"):
        importlib.import_module(area)
    sys.stdout.reconfigure(line_buffering=True)
    common.start_device()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for words in names:
            name, *arguments = words.split(":")
            print("==", words)
            try:
                common.SCENARIOS[name](*arguments)
                print("passed")
            except common.NotInRelease as error:
                print("skipped:", error)
            except Exception:
                print(traceback.format_exc(), "failed", sep="")
            gc.collect()


if __name__ == "__main__":
    main(sys.argv[1:])
