"""Calls every function of a libcuda before cuInit, and again after a cuInit that fails.

As a program: before_init.py LIBRARY, with the calls as JSON on stdin. It prints their results.
"""

import ctypes
import json
import os
import re
import sys

BUFFER = "buffer"
CRASH = "crash"
RESERVED_FLAGS = ("cuStreamAddCallback", "cuMemPrefetchAsync", "cuMemGetHandleForAddressRange")
PADDING = [0] * 16  # for structs that are passed by value, and functions that no header declares


def plausible(parameter):
    """A program has no handles before cuInit, so those are null."""
    if parameter.pointee or re.search("Fn$|Callback$|B2DSize", parameter.type):
        return BUFFER
    return int(parameter.plain and parameter.type != "CUdevice")


def arguments_for(name, parameters):
    """All zero, all plausible, and plausible but for each one."""
    usual = [
        0 if p.name == "flags" and name.startswith(RESERVED_FLAGS) else plausible(p)
        for p in parameters
        if not p.type.startswith("CUipc") or p.pointee  # passed on the stack
    ]
    others = ([*usual[:at], 0, *usual[at + 1 :]] for at, word in enumerate(usual) if word)
    return [[0] * len(usual), usual, *others]


def results_of(library, calls):
    """In a forked child, and after each crash in a new one."""
    results = []
    while len(results) < len(calls):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            for name, words in calls[len(results) :]:
                arguments = [
                    ctypes.create_string_buffer(4096) if word == BUFFER else ctypes.c_uint64(word)
                    for word in [*words, *PADDING]
                ]
                os.write(writer, b"%d " % library[name](*arguments))
            os._exit(0)
        os.close(writer)
        with open(reader) as stream:
            results += map(int, stream.read().split())
        if os.waitpid(child, 0)[1] != 0:
            results.append(CRASH)
    return results


if __name__ == "__main__":
    driver, wanted = ctypes.CDLL(sys.argv[1]), json.load(sys.stdin)
    before = results_of(driver, wanted)
    start = driver.cuInit(0)
    json.dump({"before": before, "cuInit": start, "after": results_of(driver, wanted)}, sys.stdout)
