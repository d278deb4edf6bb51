"""One boot of each guest serves all of its tests."""

import pytest
from support.guest import Guest, why_no_guest, words


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "guests" in item.fixturenames:
            item.add_marker(pytest.mark.guest)
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session")
def guests():
    booted = {}

    def get(device):
        if reason := why_no_guest(device):
            pytest.skip(reason)
        if device in booted and booted[device].stuck:
            booted.pop(device).__exit__()
        if device not in booted:
            booted[device] = Guest(device)
        return booted[device]

    yield get
    for guest in booted.values():
        guest.__exit__()


@pytest.fixture
def soft_roce(guests):
    return guests("soft-roce")


@pytest.fixture(params=["soft-roce/auto", "soft-roce/send", "pvrdma/send"])
def fabric(request, guests):
    """Each guest with each mode that its device has, as the guest and its environment."""
    device, mode = request.param.split("/")
    return guests(device), {"RGPU_RDMA_MODE": mode}


@pytest.fixture
def spied(tree):
    """The environment that puts the spy before libibverbs, at both ends."""
    return {"RGPU_VERBS_LIBRARY": tree.program("libspy_verbs.so"), "SPY_TRACE": "$WORK/trace"}


@pytest.fixture
def start_server(tree):
    """The line of a script that starts a server, by default on the CPU device."""

    def line(*flags, driver=None, prefix=""):
        device = ["--driver", driver] if driver else ["--device", "cpu"]
        return f"serve {prefix} {words(tree.rgpud, '--listen', '127.0.0.1:0', *device, *flags)}\n"

    return line


@pytest.fixture
def through(tree):
    """The line that runs a command through that server, and leaves its figures in $WORK."""

    def line(*command, flags=("--transport", "rdma"), stats="stats", client=tree):
        start = f"{words(client.rgpu)} run --server $SERVER --stats $WORK/{stats}"
        return f"{start} {words(*flags, '--', *command)}\n"

    return line


@pytest.fixture
def case(tree, through):
    return lambda *arguments, **how: through(tree.program("remote_cases"), *arguments, **how)
