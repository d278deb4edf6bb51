"""Runs a seeded sample of test-backend-ops's cases, each against llama.cpp's CPU back end.

llama_operations.py PROGRAM FOLDER_OF_LLAMA_CPP
"""

import csv
import os
import queue
import random
import subprocess
import sys
import threading

import recorder

SEED = 1
AT_LEAST = 500
PATIENCE_SECONDS = 30  # for one case

program, home = sys.argv[1:]
ENVIRONMENT = os.environ | {
    "LD_LIBRARY_PATH": f"{os.environ['LD_LIBRARY_PATH']}:{home}/lib",
    "GGML_NO_BACKTRACE": "1",
}


def start(mode, *flags):
    command = ["stdbuf", "-oL", program, mode, "-b", "CUDA0", "--output", "csv", *flags]
    return subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)


def name_of(row):
    return f"{row['op_name']}({row['op_params']})"


def sample():
    """Each operation's cases, in the program's order. Each gives as many as it takes."""
    supported = {}
    for row in csv.DictReader(start("support").communicate()[0].splitlines()):
        if row["supported"] == "1":
            supported.setdefault(row["op_name"], {})[name_of(row)] = None
    each = 3
    while each < 100 and sum(min(each, len(cases)) for cases in supported.values()) < AT_LEAST:
        each += 1
    chooser = random.Random(SEED)
    for cases in supported.values():
        chosen = chooser.sample(list(cases), min(each, len(cases)))
        yield [case for case in cases if case in chosen]


def run_some(cases):
    """Runs cases in one process until it ends or hangs, and returns those that it did not reach."""
    process = start("test", "-o", ",".join(cases))
    rows = queue.Queue()

    def read():
        for row in csv.DictReader(process.stdout):
            rows.put(row)
        rows.put(None)

    threading.Thread(target=read, daemon=True).start()
    left = list(cases)
    try:
        while left and (row := rows.get(timeout=PATIENCE_SECONDS)):
            if name_of(row) in left:
                left.remove(name_of(row))
                passed = row["supported"] == "1" and not row["error_message"]
                recorder.record(
                    name_of(row), "passed" if passed else "failed", row["error_message"]
                )
        reason = "its process died"
    except queue.Empty:
        reason = f"it took over {PATIENCE_SECONDS} s"
    process.kill()
    process.wait()
    if left:
        recorder.record(left.pop(0), "failed", reason)
    return left


for cases in sample():
    due = recorder.still_due({case: case for case in cases})
    while due:
        due = run_some(due)
