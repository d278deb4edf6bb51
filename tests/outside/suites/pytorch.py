"""Programs of our own on PyTorch as conda-forge and PyPI have it, and their cost on the wire."""

import json
import os
import pathlib
import re
import subprocess

from bench import trips
from place import FAILED, PASSED, ROOT, SKIPPED, Place, Results
from support.tree import Tree

MARK = 100

PROGRAMS = ROOT / "tests/outside/inside/pytorch_programs.py"
MODELS = ("transformers==5.27.1", "accelerate==1.16.0")
OWN_TESTS = {
    "test_pytorch_in_a_container": "tests/containers/with_pytorch.py",
    "test_losing_the_server_is_an_exception": "tests/e2e/with_pytorch.py",
}


def verdict(holds: bool, figure: str) -> tuple[str, str]:
    print(figure)
    return (PASSED, "") if holds else (FAILED, figure)


def stats_of(place: Place, *command: str | pathlib.Path) -> dict[str, int]:
    if status := place.on_device(command, {}):
        raise subprocess.CalledProcessError(status, str(command[0]))
    return json.loads(place.stats.read_text())


def steady_step(place: Place, python: pathlib.Path) -> tuple[str, str]:
    few, many = (stats_of(place, python, PROGRAMS, "steps", steps) for steps in ("3", "13"))
    trips = (many["round_trips"] - few["round_trips"]) / 10
    return verdict(trips <= 2, f"a training step that waits once takes {trips} round trips")


def second_start(place: Place, python: pathlib.Path) -> tuple[str, str]:
    sent = [stats_of(place, python, PROGRAMS, "start")["bytes_sent"] for _ in range(2)][1]
    return verdict(sent < 5e6, f"a second start sends {sent} bytes up to its first tensor")


def full_share(place: Place, python: pathlib.Path) -> tuple[str, str]:
    """The device charges for contexts, modules and cuBLAS, as a GPU does."""
    before = len(place.log.read_text())
    command = [python, ROOT / "tests/gpu/work/full_share.py"]
    status = place.on_device(command, {"RGPU_CPU_QUIRKS": "overheads"}, ["-m", "2048"])
    said = place.log.read_text()[before:]
    return verdict(status == 0 and "rgpu: the lease" not in said, said.strip())


def round_trips(place: Place, python: pathlib.Path, wanted: str) -> Results:
    """The rows of `tests/bench/run --only programs`, each as the test trips_NAME."""
    names = [row.name for program in trips.PROGRAMS for row in program.rows]
    names = [name for name in names if re.search(wanted, f"trips_{name}")]
    if place.native or not names:
        return {f"trips_{name}": (SKIPPED, "there is no wire") for name in names}
    os.environ["RGPU_TEST_PYTORCH"] = str(place.pip_on_top("models", python, *MODELS))
    results: Results = {}
    for count in trips.count_trips(Tree(ROOT / "build"), f"^({'|'.join(names)})$"):
        figure = f"{count.row.title}: {count.taken:.4g}, with a limit of {count.limit:.4g}"
        causes = [] if count.holds else count.causes[:5]
        results[f"trips_{count.row.name}"] = verdict(count.holds, "; ".join([figure, *causes]))
    return results


def run_package(place: Place, name: str, python: pathlib.Path, tests: str) -> Results:
    """A test's name is the package's, two colons and its own."""
    wanted = re.sub(rf"\^?{name}(::)?", "", place.pattern)
    results = round_trips(place, python, wanted) if name == "conda" else {}
    if re.match(r"\^?trips", wanted):
        return {f"{name}::{test}": result for test, result in results.items()}
    results |= place.run_recorder([python, "-m", "recorder", tests], {"OUTSIDE_PATTERN": wanted})
    for check in (steady_step, second_start, full_share) if name == "conda" else ():
        if re.search(wanted, check.__name__):
            unmeasured = (SKIPPED, "there is no wire")
            results[check.__name__] = unmeasured if place.native else check(place, python)
    for test, file in OWN_TESTS.items() if name == "conda" else ():
        if re.search(wanted, test):
            results |= place.run_own_tests([ROOT / file], RGPU_TEST_PYTORCH=str(python))
    if re.search(wanted, "imports"):
        results["imports"] = place.imports_are_served(python.parents[1], "libtorch*.so")
    return {f"{name}::{test}": result for test, result in results.items()}


def run(place: Place) -> Results:
    results: Results = {}
    if "pypi" not in place.pattern:
        python = place.conda("conda", "pytorch ==2.10.0 cuda129_mkl_py313*") / "bin/python3"
        results |= run_package(place, "conda", python, "pytorch_programs")
    if "conda" not in place.pattern:
        # Its kernels have no PTX, which is all that the CPU device runs.
        python = place.pip("torch==2.10.0", "numpy==2.2.6")
        results |= run_package(place, "pypi", python, "pytorch_programs.Copies")
    return results
