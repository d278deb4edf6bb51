"""Installs and runs the outside suites, prints their counts last, and fails below a mark.

A suite is a module in suites/ with a MARK, in per cent, and `run(place: Place) -> Results`.
"""

import argparse
import collections
import importlib
import pathlib
import subprocess
import sys

from place import PASSED, ROOT, Place, Results
from rattler.exceptions import GatewayError, SolverError

HERE = pathlib.Path(__file__).resolve().parent
NAMES = sorted(path.stem.replace("_", "-") for path in HERE.glob("suites/*.py"))


def excused_in(suite: str) -> set[str]:
    lines = [line.split() for line in (HERE / "excused.txt").read_text().splitlines()]
    return {words[1] for words in lines if words[:1] == [suite]}


def judge(name: str, mark: int, results: Results) -> tuple[bool, str]:
    """Prints the tests that did not pass. Returns whether the mark is reached, and the counts."""
    excused = excused_in(name)
    counts: collections.Counter[str] = collections.Counter()
    for test, (outcome, reason) in results.items():
        if outcome != PASSED:
            outcome = "excused" if test in excused else outcome
            print(f"{name}: {outcome}: {test}: {reason}")
        counts[outcome] += 1
    passed = counts.pop(PASSED, 0)
    ways = collections.Counter(way for outcome, way in results.values() if outcome == PASSED)
    how = ", ".join(f"{count} {way}" for way, count in ways.most_common() if way)
    counted = len(results) - counts["excused"]
    others = "".join(f", {count} {outcome}" for outcome, count in sorted(counts.items()))
    reached = counted > 0 and passed * 100 >= mark * counted
    return reached, (
        f"{name}: {len(results)} collected, {passed} passed{how and f' ({how})'}{others}: "
        f"{passed * 100 / max(counted, 1):.1f}%, {'reaching' if reached else 'BELOW'} {mark}%"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/outside/run", description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(NAMES)}")
    parser.add_argument("--native", action="store_true", help="use the CPU device without rgpu")
    parser.add_argument("-k", dest="pattern", default="", help="only tests that match this regex")
    options = parser.parse_args()
    for name in set(options.names) - set(NAMES):
        parser.error(f"there is no suite {name}; choose from {', '.join(NAMES)}")
    if not (ROOT / "build/lib/rgpu/cpu/libcuda.so.1").exists():
        parser.error("rgpu is not built; run tests/build")

    sys.path.append(str(HERE.parent))  # for what suites share with the other tests
    verdicts = []
    for name in options.names or NAMES:
        suite = importlib.import_module(f"suites.{name.replace('-', '_')}")
        place = Place(name, options.native, options.pattern)
        try:
            verdicts.append(judge(name, suite.MARK, suite.run(place)))
        except (subprocess.SubprocessError, SolverError, GatewayError) as error:
            verdicts.append((False, f"{name}: not run: {error} See {place.log}"))
    for _, line in verdicts:
        print(line)
    return 0 if all(reached for reached, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
