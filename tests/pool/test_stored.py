"""Format 1 of what users have on disk. stored/ was written by the release that brought it."""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.one_thread

STORED = Path(__file__).parent / "stored"


def test_a_state_folder_its_tokens_and_a_clients_note_open(
    station, rgpu, tenant, devices, tmp_path
):
    shutil.copytree(STORED / "state", tmp_path / "state")
    server = station("--device", "cpu:2", state=tmp_path / "state")
    valid, revoked = ((STORED / f"{name}.token").read_text() for name in ("valid", "revoked"))
    tokens = json.loads(server.order("token", "list", "--json").stdout)["tokens"]
    assert {(each["tenant"], each["state"], each["quota_mib"]) for each in tokens} == {
        ("vision", "valid", 3000),
        ("gone", "revoked", None),
    }
    assert "is revoked" in rgpu("list", "--server", server.address, token=revoked).stderr
    assert [(each["state"], each["reserved_mib"]) for each in devices(server, valid)] == [
        ("ready", 700),
        ("drained", 0),
    ]

    [lease] = (STORED / "state/leases").iterdir()
    (notes := tmp_path / "home/.local/state/rgpu/leases").mkdir(parents=True)
    (notes / lease.name).write_text(f"rgpu lease 1\n{server.address}\nvision\n")
    assert tenant(None, verb="client", token=valid).ask("devices") == [0, 1, 700, 700, 0]
