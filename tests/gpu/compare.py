"""Runs the end-to-end programs natively, and through rgpu on TCP and on shared memory.

A program passes if it succeeds natively and prints the same results and error codes on each link,
with and without RGPU_SYNC=1. Then the overhead is printed. Exits 1 if a program fails.
"""

import argparse
import difflib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpu.shares import check_shares
from support.tree import TOP, Tree, figures, put_nvcc_on_path, run

LINKS = ("tcp", "shm")
MAJORS = (12, 13)
INSIDE = TOP / "tests/outside/inside"
STEP_TIME = re.compile(r"time per step: *([\d.]+).*\n")


@dataclass
class Program:
    name: str
    command: list
    modules: tuple = ()
    tools: tuple = ()
    runtime: int = 0  # the major version of the CUDA runtime that it needs
    variables: tuple = ()
    seconds: int = 60

    def missing(self):
        def lacks(module):
            try:
                spec = importlib.util.find_spec(module)
                return spec is None or spec.origin is None  # a mere folder, as tests/tensorrt is
            except ModuleNotFoundError:
                return True

        return [
            *filter(lacks, self.modules),
            *(tool for tool in self.tools if not shutil.which(tool)),
            *(f"${name}" for name in self.variables if name not in os.environ),
        ]


def llama_folder():
    return Path(shutil.which("llama-completion") or "").parent


def programs(tree):
    return [
        *(Program(case, [tree.program("portable_cases"), case]) for case in tree.portable_cases()),
        *(
            Program(
                f"{case}@{major}", [tree.program(f"runtime_cases_{major}"), case], runtime=major
            )
            for major in MAJORS
            for case in tree.runtime_cases()
        ),
        Program(
            "infer.py", [sys.executable, TOP / "docs/examples/infer.py"], ("numpy", "cuda.bindings")
        ),
        Program(
            "trt_infer.py",
            [sys.executable, TOP / "docs/examples/trt_infer.py", "--steps", "50"],
            ("numpy", "cuda.bindings", "tensorrt"),
        ),
        Program(
            "pycuda",
            [sys.executable, TOP / "tests/programs/pycuda_program.py"],
            ("numpy", "pycuda"),
            ("nvcc",),
        ),
        Program(
            "pytorch", [sys.executable, INSIDE / "pytorch_programs.py"], ("torch",), seconds=180
        ),
        Program(
            "pytorch_libraries",
            [sys.executable, TOP / "tests/programs/pytorch_libraries.py"],
            ("numpy", "torch"),
        ),
        Program(
            "llama",
            [sys.executable, INSIDE / "llama_greedy.py", llama_folder(), os.getenv("LLAMA_MODEL")],
            tools=("llama-completion",),
            variables=("LLAMA_MODEL",),
        ),
    ]


@dataclass
class Outcome:
    status: int | str
    stdout: str = ""
    stderr: str = ""

    @staticmethod
    def of(program, env, through=()):
        try:
            result = run([*through, *program.command], env, timeout=program.seconds)
        except subprocess.TimeoutExpired:
            return Outcome("hung")
        return Outcome(result.returncode, result.stdout, result.stderr)

    def transcript(self):
        return [*STEP_TIME.sub("", self.stdout).splitlines(), f"status {self.status}"]


def complaints(native, others):
    if native.status != 0:
        yield f"fails natively, so the test's expectation is wrong (status {native.status})"
        yield from re.findall(r"FAILED.*", native.stdout) + native.stderr.splitlines()[-5:]
    for way, outcome in others.items():
        if outcome.transcript() != native.transcript():
            yield from difflib.unified_diff(
                native.transcript(), outcome.transcript(), "native", way, n=0, lineterm=""
            )
            yield from outcome.stderr.splitlines()[-5:]


def native_runtime(tree, major, folder, own_driver):
    """Puts a runtime in the folder. NVIDIA's is taken where the host has it, on its own driver."""
    name = f"libcudart.so.{major}"
    places = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/usr/local/cuda/lib64"]
    found = [Path(place, name) for place in places if place]
    found += map(Path, re.findall(rf"{name} .*=> (.*)", run(["/sbin/ldconfig", "-p"]).stdout))
    chosen = next((path for path in found if own_driver and path.exists()), tree.runtime(major))
    Path(folder, name).symlink_to(chosen.resolve())
    return chosen


def tensorrt_flags():
    """Gives the server the TensorRT that a program gets natively: a wheel's, or the loader's."""
    wheel = importlib.util.find_spec("tensorrt_libs")
    places = [*(wheel.submodule_search_locations if wheel else ())]
    places += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return [
        f"--library-path={place}" for place in places if any(Path(place).glob("libnvinfer.so*"))
    ]


def toolkit_flags():
    """Gives it cuBLAS and the rest likewise: the wheels', or a conda environment's."""
    wheels = importlib.util.find_spec("nvidia")
    places = [Path(place).parent for place in (wheels.submodule_search_locations if wheels else ())]
    prefixes = (Path(sys.prefix), llama_folder().parent)
    places += [prefix for prefix in prefixes if (prefix / "conda-meta").exists()]
    return [f"--library-path={place}" for place in places]


def compare(chosen, native_env, through):
    """Returns the counts, the native transcripts, and the step times: native, then by link."""
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    transcripts, times = {}, {}
    for program in chosen:
        if missing := program.missing():
            print(f"not run  {program.name}: this host lacks {', '.join(missing)}")
            counts["skipped"] += 1
            continue
        native = Outcome.of(program, native_env)
        others = {
            link + suffix: Outcome.of(program, {"RGPU_SYNC": sync}, through[link])
            for link in LINKS
            for suffix, sync in (("", "0"), (" with RGPU_SYNC=1", "1"))
        }
        found = list(complaints(native, others))
        print(f"{'FAILED' if found else 'same':9}{program.name}", *found, sep="\n    ", flush=True)
        counts["failed" if found else "passed"] += 1
        transcripts[program.name] = native.transcript()
        steps = [STEP_TIME.search(outcome.stdout) for outcome in (native, *map(others.get, LINKS))]
        if all(steps):
            times[f"{program.name} step"] = [1000 * float(step[1]) for step in steps]
    return counts, transcripts, times


def time_calls(tree, native_env, through):
    command = [tree.root / "bench/proxy_cost", "launch", "state", "alloc", "copy", "infer"]
    runs = [figures(command, native_env), *(figures([*through[link], *command]) for link in LINKS)]
    if not all(measured.pop("kernels_executed") for measured in runs):
        raise RuntimeError("the benchmark's kernels did not run")
    return {name: [measured[name] for measured in runs] for name in runs[0]}


def print_overhead(times):
    heads = "".join(f"{link:>10}{'time ratio':>12}" for link in LINKS)
    print(f"\n{'overhead on one host, one run':37}{'native':>10}{heads}")
    for name, (native, *remotes) in times.items():
        rate = name.endswith("iB")
        cells = (f"{one:10.4g}{native / one if rate else one / native:12.2f}" for one in remotes)
        print(f"{name:32}{'GB/s' if rate else 'us':5}{native:10.4g}", *cells, sep="")


def parse_options(tree):
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="PROGRAM", help="only these, without the benchmark"
    )
    parser.add_argument(
        "--driver",
        type=Path,
        metavar="PATH",
        help=f"take this library as the native driver, such as {tree.cpu_device.relative_to(TOP)}",
    )
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="write the native results and the times as JSON"
    )
    options = parser.parse_args()
    everything = programs(tree)
    if unknown := set(options.names) - {program.name for program in everything}:
        parser.error(f"no such program: {', '.join(unknown)}")
    return options, [p for p in everything if p.name in options.names or not options.names]


def main():
    put_nvcc_on_path()
    tree = Tree(TOP / "build")
    options, chosen = parse_options(tree)
    try:
        driver = ["--driver", options.driver] if options.driver else toolkit_flags()
        server = tree.serve(*driver, *tensorrt_flags())
    except RuntimeError as error:
        sys.exit(f"{error}To compare without a GPU, give this script --driver {tree.cpu_device}")

    with server, tempfile.TemporaryDirectory() as folder:
        path = filter(None, (folder, os.environ.get("LD_LIBRARY_PATH")))
        native_env = {"LD_LIBRARY_PATH": ":".join(path)}
        if options.driver:
            Path(folder, "libcuda.so.1").symlink_to(options.driver.resolve())
        devices = re.findall(r"serving (.*)", server.log())
        print("devices:", ", ".join(devices))
        for major in sorted({program.runtime for program in chosen} - {0}):
            print("native runtime:", native_runtime(tree, major, folder, not options.driver))
        through = {link: tree.through(server, "--transport", link) for link in LINKS}
        counts, transcripts, times = compare(chosen, native_env, through)
        counts["failed"] += 0 if options.names else check_shares(tree, server)
        try:
            times |= {} if options.names else time_calls(tree, native_env, through)
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"FAILED   proxy_cost\n    {error}")
            counts["failed"] += 1

    if times:
        print_overhead(times)
    if options.save:
        record = {
            "format": 1,
            "devices": devices,
            "native": transcripts,
            "links": LINKS,
            "times": times,
        }
        options.save.write_text(json.dumps(record, indent=1) + "\n")
    print("\n" + ", ".join(f"{count} {word}" for word, count in counts.items()))
    return counts["failed"] != 0


if __name__ == "__main__":
    sys.exit(main())
