"""Which tests a run takes, and which of them share a process when they run in parallel."""

import pytest

from support.tree import TOP, tree_under_test

# What a sanitized run takes without --full: the tests that carry calls and bytes from end to end.
DATA_PATH = ("e2e/", "libraries/", "tensorrt/", "pool/test_resume.py")

# Their tests share guests, roots or a cluster. They are the longest groups, and so start first.
FOLDER_GROUPS = ("rdma", "containers", "kubernetes")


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
    needless = path.startswith(("generator/", "source/")) or marked("plain_only")
    if too_slow or needless or (sanitizer == "thread" and marked("one_thread")):
        return False
    return full or path.startswith(DATA_PATH)


def group_of(item):
    """The tests of a group run one after another in one process. Mostly a group is a file."""
    path = item.path.relative_to(TOP / "tests")
    return path.parts[0] if path.parts[0] in FOLDER_GROUPS else str(path)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    yield  # to xdist, and to the folders' own hooks, which add marks
    full, sanitizer = config.getoption("--full"), tree_under_test().sanitizer
    wanted = {item: is_wanted(item, full, sanitizer) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = sorted(filter(wanted.get, items), key=lambda one: group_of(one) not in FOLDER_GROUPS)
