"""The bundle is made from the plain build, so a sanitizer would have nothing to look at."""

import os
import tempfile
from pathlib import Path

import pytest
from support.containers import AS_NOBODY
from support.tree import run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "dist" in item.fixturenames or "roots" in item.fixturenames:
            item.add_marker(pytest.mark.plain_only)


@pytest.fixture
def home(open_folder, roots):
    """Of the user nobody."""
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    os.chown(folder, 65534, 65534)
    return folder


@pytest.fixture
def as_user(bundle, engines, home):
    """Runs the bundle's rgpu as an ordinary user, who has the engines."""
    if (denied := run([*AS_NOBODY, "unshare", "--map-root-user", "--mount", "true"])).returncode:
        pytest.skip(f"an ordinary user may not make namespaces here: {denied.stderr}")

    def start(*words, env=None, prefix=(), **options):
        env = engines | {"HOME": str(home)} | (env or {})
        return run([*AS_NOBODY, *prefix, bundle / "bin/rgpu", *words], env, cwd=home, **options)

    return start
