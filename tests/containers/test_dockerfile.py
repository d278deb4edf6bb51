"""rgpu container --dockerfile. There is no engine to build with, so its steps are run by hand."""

import shutil

import pytest
from support.containers import inside
from support.tree import TOP, run

IMAGE = "registry.example:5000/nvidia/tensorrt:19.09-py3"


def build(dockerfile, context, root):
    for line in dockerfile.replace("\\\n", "").splitlines():
        step, _, rest = line.partition(" ")
        if step == "RUN":
            result = inside(root, "/bin/sh", "-c", rest)
            assert result.returncode == 0, result.stdout + result.stderr
        elif step == "COPY":
            source, target = rest.split()
            shutil.copytree(context / source, f"{root}{target}", symlinks=True)
        else:
            assert step in ("", "#", "FROM", "USER")


def test_its_steps_put_rdma_core_in_the_place_of_ofed(bundle, roots, tmp_path):
    def packages():
        listing = inside(root, "dpkg-query", "-W", "-f", "${Package} ${Version} ${Status}\n").stdout
        return [line for line in listing.splitlines() if line.endswith(" installed")]

    root = tmp_path / "root"
    run(["cp", "-a", roots / "ofed", root], check=True)
    before = packages()
    assert any("OFED" in line for line in before) and not list(root.rglob("*pvrdma*"))

    dockerfile = run([bundle / "bin/rgpu", "container", "--dockerfile", IMAGE], check=True).stdout
    assert f"\nFROM {IMAGE}\n" in dockerfile
    build(dockerfile, bundle, root)

    after = packages()
    assert not any("OFED" in line for line in after)
    assert {line.split()[0] for line in after} >= {line.split()[0] for line in before} | {
        "rdma-core"
    }
    assert list(root.glob("usr/lib/*/libibverbs/libvmw_pvrdma-rdmav*.so"))
    assert (root / "etc/libibverbs.d/vmw_pvrdma.driver").exists()
    assert not (root / "opt/mellanox/DEBS").exists()
    assert inside(root, "apt-get", "check").returncode == 0
    assert inside(root, "rgpu", "coverage").returncode == 0
    shutil.rmtree(root)


def test_it_passes_the_linter(tree):
    if not (hadolint := TOP / "build/venv/bin/hadolint").exists():
        pytest.skip("there is no hadolint; run deploy/setup --lint")
    dockerfile = run([tree.rgpu, "container", "--dockerfile", IMAGE], check=True).stdout
    result = run([hadolint, "-"], input=dockerfile)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("name", ["a\nRUN id", "a AS b", "a$HOME", "docker://a", "a\\"])
def test_a_name_that_would_be_more_than_one_value_is_refused(tree, name):
    result = run([tree.rgpu, "container", "--dockerfile", name])
    assert (result.returncode, result.stdout) == (125, "")
    assert "is not an image's name" in result.stderr and result.stderr.count("\n") == 1
