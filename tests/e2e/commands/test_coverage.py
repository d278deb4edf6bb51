"""`rgpu coverage`, and the figures that the manual takes from it."""

import json

import pytest
from generator import areas
from support.tree import TOP, run


@pytest.fixture(scope="module")
def apis(tree):
    report = json.loads(run([tree.rgpu, "coverage", "--json"], check=True).stdout)
    return {api["name"]: api for api in report["apis"]}


@pytest.mark.parametrize("name", ["driver", "runtime-12", "runtime-13"])
def test_95_percent_of_each_header_is_served(apis, name):
    header = apis[name]["header"]
    counted = [function for function in apis[name]["functions"] if function["counted"]]
    refused = [function["name"] for function in counted if not function["served"]]
    assert (header["served"], header["total"]) == (len(counted) - len(refused), len(counted))
    assert header["total"] > 250 and header["served"] >= 0.95 * header["total"], refused


@pytest.mark.parametrize(
    "name", ["cublas", "cublaslt", "cudnn", "cufft", "curand", "cusparse", "cusolver"]
)
def test_90_percent_of_each_librarys_header_is_served(apis, name):
    header = apis[name]["header"]
    assert header["total"] > 25 and header["served"] >= 0.9 * header["total"]


def test_a_case_calls_every_function_that_the_driver_serves(tree):
    """The forms that the generator derives from another (`as`, per-thread streams) aside."""
    programs = [tree.program("portable_cases"), tree.program("remote_cases")]
    called = set(run(["nm", "-D", "--undefined-only", "-j", *programs], check=True).stdout.split())
    entries = [e for e in areas.entries().values() if e.exported and e.how != "refused"]
    called |= {entry.target for entry in entries if entry.name in called}
    assert [e.name for e in entries if e.how != "as" and e.name not in called] == []


def test_a_function_counts_once_and_interop_not_at_all(apis):
    counted = {function["name"] for function in apis["driver"]["functions"] if function["counted"]}
    assert {"cuInit", "cuMemAlloc_v2", "cuLaunchKernel"} <= counted
    assert not {"cuMemAlloc", "cuLaunchKernel_ptsz", "cuImportExternalMemory"} & counted


def test_the_names_are_those_that_the_libraries_export(tree, apis):
    for api in apis.values():
        files = list(tree.root.glob(f"lib/rgpu/[sr]*/{api['library']}"))
        files += tree.root.glob(f"lib/rgpu/libraries/{api['library']}.*")
        symbols = run(["nm", "-D", "--defined-only", "-j", *files], check=True).stdout.split()
        exported = {
            symbol.partition("@")[0] for symbol in symbols if ".so" not in symbol.partition("@")[0]
        }
        assert {function["name"] for function in api["functions"]} == exported
        assert api["served"] == sum(function["served"] for function in api["functions"])


def test_the_text_has_each_function_with_its_reason_and_ends_with_the_totals(tree, apis):
    text = run([tree.rgpu, "coverage"], check=True).stdout
    rows, (driver, *_) = (part.splitlines() for part in text.split("\n\n"))
    assert [row.split(None, 2) for row in rows] == [
        [name, "served", f["name"]]
        if f["served"]
        else [name, "refused", f"{f['name']}: {f['reason']}"]
        for name, api in apis.items()
        for f in api["functions"]
    ]
    assert driver.startswith(f"driver: {apis['driver']['served']} of the {apis['driver']['total']}")


def test_the_manuals_totals_are_the_commands(apis):
    if (version := apis["driver"]["header"]["version"]) != "13.0":
        pytest.skip(f"the manual counts the headers of CUDA 13.0, and this build has {version}'s")
    manual = (TOP / "docs/coverage.md").read_text()
    for api in apis.values():
        row = f"| `{api['library']}` | {api['served']} of {api['total']} |"
        if header := api["header"]:
            percent = 1000 * header["served"] // header["total"] / 10
            row += f" `{header['name']}` {header['version']} |"
            row += f" {header['served']} of {header['total']} ({percent}%) | {header['interop']} |"
        assert row in manual
