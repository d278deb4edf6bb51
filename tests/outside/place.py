"""A suite's folder in build/outside: installing into it, and running programs on the device."""

import asyncio
import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

import rattler

ROOT = pathlib.Path(__file__).resolve().parents[2]
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"

# A process is ended when it has written nothing for this long.
PATIENCE_SECONDS = 900

Command = Sequence[str | os.PathLike[str]]
Results = dict[str, tuple[str, str]]  # for each test, its outcome, and the reason or how it passed


class Place:
    def __init__(self, name: str, native: bool, pattern: str) -> None:
        self.folder = ROOT / "build/outside" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.native = native
        self.pattern = pattern
        self.log = self.folder / "log.txt"
        self.log.write_text("")
        self.stats = self.folder / "stats.json"

    @contextlib.contextmanager
    def _step(self, name: str, wanted: Sequence[str]) -> Iterator[bool]:
        """Yields whether a step of the installation is still to be done."""
        stamp = self.folder / f"{name}.done"
        is_due = not stamp.exists() or stamp.read_text().split("\n") != list(wanted)
        if is_due:
            print(f"Installing {' '.join(wanted)}", flush=True)
        yield is_due
        stamp.write_text("\n".join(wanted))

    def call(self, command: Command, **environment: str) -> None:
        """Runs a command that needs no device. Its output goes to the log."""
        with self.log.open("a") as log:
            subprocess.run(
                command,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | environment,
                check=True,
            )

    def conda(self, name: str, *packages: str) -> pathlib.Path:
        """Installs packages from conda-forge into the subfolder `name`."""

        async def install() -> None:
            driver = rattler.VirtualPackageOverrides(cuda=rattler.Override.string("13.0"))
            records = await rattler.solve(
                ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect(driver)
            )
            await rattler.install(records, self.folder / name, show_progress=False)

        with self._step(name, packages) as is_due:
            if is_due:
                asyncio.run(install())
        return self.folder / name

    def pip(self, *arguments: str, python: pathlib.Path | None = None) -> pathlib.Path:
        """Installs packages from PyPI for `python`, by default a new one, and returns it."""
        own = self.folder / "venv/bin/python3"
        with self._step("pip", arguments) as is_due:
            if is_due and python is None:
                self.call([sys.executable, "-m", "venv", "--clear", "venv"])
            if is_due:
                self.call([python or own, "-m", "pip", "install", *arguments])
        return python or own

    def pip_on_top(self, name: str, python: pathlib.Path, *packages: str) -> pathlib.Path:
        """Returns a new Python in the subfolder `name`, with that one's packages and these."""
        own = self.folder / name / "bin/python3"
        with self._step(name, packages) as is_due:
            if is_due:
                self.call([python, "-m", "venv", "--clear", "--system-site-packages", name])
                self.call([own, "-m", "pip", "install", *packages])
        return own

    def on_device(
        self, command: Command, environment: Mapping[str, str], flags: Command = ()
    ) -> int:
        """Runs a command on two CPU devices, and returns its status. Its output goes to the log,
        and the figures of `rgpu run --stats` to `self.stats`."""
        settings = os.environ | dict(environment)
        if self.native:
            settings["LD_LIBRARY_PATH"] = str(ROOT / "build/lib/rgpu/cpu")
            settings["RGPU_CPU_DEVICES"] = "2"
        else:
            command = [
                ROOT / "build/bin/rgpu",
                "run",
                "--local",
                "--device",
                "cpu:2",
                "--stats",
                self.stats,
                *flags,
                "--",
                *command,
            ]
        with self.log.open("a") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=settings,
                start_new_session=True,
            )
        try:
            size = None
            while size != (size := self.log.stat().st_size):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(PATIENCE_SECONDS)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        return process.wait()

    def imports_are_served(self, folder: pathlib.Path, files: str) -> tuple[str, str]:
        """Whether rgpu serves all that these files under a folder take from NVIDIA's libraries."""
        listing = ["nm", "-D", "--undefined-only", "-j", *folder.rglob(files)]
        forwarded = r"^(\w+)@+libcu(?:blas|blasLt|dnn|fft|rand|sparse|solver)\.so"
        names = set(re.findall(forwarded, subprocess.check_output(listing, text=True), re.M))
        report = json.loads((ROOT / "build/lib/rgpu/coverage.json").read_text())
        served = {f["name"] for api in report["apis"] for f in api["functions"] if f["served"]}
        print(f"{files} imports {len(names)} functions, of which {len(names & served)} are served")
        return (PASSED, "") if names and names <= served else (FAILED, " ".join(names - served))

    def run_own_tests(self, arguments: Command, **environment: str) -> Results:
        """Runs pytest with the fixtures of rgpu's own tests, which start their own servers."""
        report = self.folder / "report.xml"
        report.unlink(missing_ok=True)
        options: Command = ["-c", ROOT / "pyproject.toml", f"--junitxml={report}"]
        try:
            self.call([sys.executable, "-m", "pytest", *options, *arguments], **environment)
        except subprocess.CalledProcessError as error:
            if error.returncode != 1:  # which says that tests failed
                raise
        results: Results = {}
        for case in ElementTree.parse(report).iter("testcase"):
            outcome = (PASSED, "")
            for note in case:
                reason = note.get("message", "").partition("\n")[0]
                outcome = (SKIPPED if note.tag == "skipped" else FAILED, reason)
            results[case.attrib["name"]] = outcome
        return results

    def run_pytest(
        self, python: pathlib.Path, arguments: Command, environment: Mapping[str, str]
    ) -> Results:
        options = ["-v", "-p", "recorder", "-p", "no:cacheprovider", "-c", os.devnull]
        options += ["--continue-on-collection-errors", f"--rootdir={self.folder}"]
        return self.run_recorder([python, "-m", "pytest", *options, *arguments], environment)

    def run_recorder(self, command: Command, environment: Mapping[str, str]) -> Results:
        """Runs a suite through recorder.py, in a new process after each failure.

        A fault sticks to its context, and would otherwise fail all the tests that follow.
        """
        record = self.folder / "record.jsonl"
        record.write_text("")
        settings = {
            "PYTHONPATH": str(ROOT / "tests/outside/inside"),
            "OUTSIDE_RECORD": str(record),
            "OUTSIDE_PATTERN": self.pattern,
            **environment,
        }
        results: Results = {}
        finished = -1
        while True:
            status = self.on_device(command, settings)
            events = [json.loads(line) for line in record.read_text().splitlines()]
            if not events:
                raise subprocess.SubprocessError(f"{command[0]} ran no test (status {status}).")
            results |= {test: (outcome, reason) for test, outcome, reason in events}
            before, finished = finished, sum(result[0] != "due" for result in results.values())
            if finished in (before, len(results)):
                break
        return {
            test: (FAILED, "it was never started") if result[0] == "due" else result
            for test, result in results.items()
        }
