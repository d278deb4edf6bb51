"""Which tests a run takes, and which of them share a process when they run in parallel."""

import pytest

from support.tree import TOP, tree_under_test

# What a sanitized run takes without --full: the tests that carry calls and bytes from end to end.
DATA_PATH = ("e2e/", "libraries/", "tensorrt/", "pool/test_resume.py")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def is_wanted(item, full, sanitizer):
    marked = item.get_closest_marker
    if marked("full") and not full:
        return False
    if not sanitizer:
        return True
    path = str(item.path.relative_to(TOP / "tests"))
    # A sanitized program takes many seconds to start on an emulated CPU.
    too_slow = "pvrdma" in item.name or (marked("guest") and not marked("sanitized_too"))
    needless = path.startswith("generator/") or marked("plain_only")
    if too_slow or needless or (sanitizer == "thread" and marked("one_thread")):
        return False
    return full or path.startswith(DATA_PATH)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    full, sanitizer = config.getoption("--full"), tree_under_test().sanitizer
    wanted = {item: is_wanted(item, full, sanitizer) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = filter(wanted.get, items)
