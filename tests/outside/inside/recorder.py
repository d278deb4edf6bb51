"""Runs inside a suite's own Python, and records each test for place.py as it goes.

It is a pytest plugin (`-p recorder`), and a runner for unittest (`-m recorder MODULE`). Both skip
what an earlier process has started, and stop at the first failure.
"""

import json
import os
import re
import sys
import unittest
from collections.abc import Iterator
from typing import Any

RECORD = os.environ["OUTSIDE_RECORD"]
DIED = "its process died or hung"

not_passed: set[str] = set()


def record(test: str, outcome: str, reason: str = "") -> None:
    last_line = reason.strip().rsplit("\n", 1)[-1][:200]
    with open(RECORD, "a") as file:
        print(json.dumps([test, outcome, last_line]), file=file)


def still_due(tests: dict[str, Any]) -> list[Any]:
    with open(RECORD) as file:
        outcomes = {test: outcome for test, outcome, _ in map(json.loads, file)}
    wanted = [test for test in tests if re.search(os.environ["OUTSIDE_PATTERN"], test)]
    for test in wanted:
        if test not in outcomes:
            record(test, "due")
    return [tests[test] for test in wanted if outcomes.get(test, "due") == "due"]


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    config.option.maxfail = 1
    items[:] = still_due({item.nodeid: item for item in items})


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        record(report.nodeid, report.outcome, report.longreprtext)


def pytest_runtest_logstart(nodeid: str) -> None:
    record(nodeid, "failed", DIED)


def pytest_runtest_logreport(report: Any) -> None:
    # A test is reported as passed even after one of its subtests was not.
    if report.nodeid not in not_passed and (report.when == "call" or not report.passed):
        if not report.passed:
            not_passed.add(report.nodeid)
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = crash.message.split("\n")[0] if crash else report.longreprtext
        if isinstance(report.longrepr, tuple):
            reason = report.longrepr[2]
        record(report.nodeid, report.outcome, getattr(report, "wasxfail", reason))


class Result(unittest.TextTestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        record(test.id(), "failed", DIED)
        self.before = len(self.skipped), len(self.expectedFailures)
        super().startTest(test)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        skipped = self.skipped[self.before[0] :]
        if not self.wasSuccessful():
            reasons = [reason for _, reason in self.errors + self.failures]
            record(test.id(), "failed", reasons[0] if reasons else "it was expected to fail")
        elif skipped:
            record(test.id(), "skipped", skipped[0][1])
        elif self.expectedFailures[self.before[1] :]:
            record(test.id(), "skipped", "the suite expects it to fail")
        else:
            record(test.id(), "passed")


def cases_in(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for part in suite:
        yield from cases_in(part) if isinstance(part, unittest.TestSuite) else [part]


if __name__ == "__main__":
    everything = cases_in(unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]))
    due = still_due({case.id(): case for case in sorted(everything, key=lambda case: case.id())})
    runner = unittest.TextTestRunner(verbosity=2, failfast=True, resultclass=Result)
    runner.run(unittest.TestSuite(due))
