"""The .deb files in a minimal Debian, and the .rpm files as far as rpm goes without its system."""

import shutil

import pytest
from support.containers import PACKAGES, inside
from support.pool import sum_of_work
from support.tree import TOP, run

# The job holds memory on the device while the package, and then the daemon, is replaced.
UPGRADE = """
    rgpud token create --config /etc/rgpu/rgpud.yaml --tenant vision >/tmp/token
    export RGPU_TOKEN=$(cat /tmp/token)
    start() {
        rm -f /tmp/ready
        rgpud --config /etc/rgpu/rgpud.yaml --device cpu --listen $1 --metrics 127.0.0.1:0 \\
            >/tmp/ready &
        daemon=$!
        until grep -qs listening /tmp/ready; do kill -0 $daemon; sleep 0.05; done
    }
    start 127.0.0.1:0
    export RGPU_SERVERS=$(sed -n '1s/listening on //p' /tmp/ready)
    coproc job { rgpu run --transport tcp -m 100 -- /tmp/tenant; }
    ask() { echo "$@" >&${job[1]}; read -r answer <&${job[0]}; echo "$answer"; }
    ask take plain 60
    ask work 5 0

    echo '# kept' >>/etc/rgpu/rgpud.yaml
    dpkg -i /tmp/newer.deb >&2
    ask work 6 0
    kill $daemon; wait $daemon
    start $RGPU_SERVERS
    ask work 7 0
    ask take plain 60
    ask take plain 20
    dpkg-query -W -f '${Version}\\n' rgpu-server
    tail -n 1 /etc/rgpu/rgpud.yaml
"""


@pytest.fixture
def root(roots, dist, tmp_path):
    root = tmp_path / "root"
    run(["cp", "-a", roots / "minimal", root], check=True)
    for package in dist.glob("*.deb"):
        shutil.copy(package, root / "tmp")
    yield root
    shutil.rmtree(root)


def shell(root, script):
    result = inside(root, "bash", "-ec", script)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_install_run_and_purge(root):
    def files():
        found = {str(path.relative_to(root)) for path in root.rglob("*")}
        return {name for name in found if not name.startswith(("tmp/", "var/lib/dpkg", "var/log"))}

    (root / "tmp/packages").mkdir()
    for pattern in "numpy*", "cuda*":
        run(["cp", "-a", *PACKAGES.glob(pattern), root / "tmp/packages"], check=True)
    shutil.copy(TOP / "docs/examples/infer.py", root / "tmp")
    shell(root, "python3 -c 'import argparse'")
    before = files()

    shell(root, "dpkg -i /tmp/*.deb; dpkg --verify rgpu-client rgpu-server")
    assert "ExecStart=/usr/bin/rgpud " in shell(root, "cat /usr/lib/systemd/system/rgpud.service")
    assert shell(root, "head -c 3 /usr/share/man/man1/rgpu.1") == ".TH"
    example = "export HOME=/tmp PYTHONPATH=/tmp/packages; rgpu run --local -- python3 /tmp/infer.py"
    assert "match NumPy" in shell(root, example)
    shell(root, "rgpud token create --config /etc/rgpu/rgpud.yaml --tenant vision")

    shell(root, "dpkg --remove rgpu-client rgpu-server")
    assert (root / "var/lib/rgpu/state/identity").exists()
    shell(root, "dpkg --purge rgpu-client rgpu-server")
    assert {name for name in files() ^ before if "python3" not in name} == set()


def test_a_running_job_survives_an_upgrade_of_the_server(root, plain):
    shutil.copy(plain.program("tenant"), root / "tmp")
    shutil.copy(plain.program("kernels.ptx"), root / "tmp")
    repack = """dpkg-deb -R rgpu-server_*.deb newer
        sed -i 's/^Version: .*/Version: 99/' newer/DEBIAN/control
        dpkg-deb -Znone -b newer newer.deb"""
    run(["sh", "-ec", repack], cwd=root / "tmp", check=True)
    shell(root, "dpkg -i /tmp/rgpu-*.deb")
    results = [f"0 {sum_of_work(seed)}" for seed in (5, 6, 7)]
    assert shell(root, UPGRADE).splitlines() == ["0", *results, "2", "0", "99", "# kept"]


def test_the_rpms_install_run_and_erase(dist, root):
    """The root has its glibc from Debian, which rpm cannot know."""

    def rpm(*words):
        return run(["rpm", "--root", root, "--dbpath", "/tmp/rpm", *words], check=True).stdout

    packages = sorted(dist.glob("*.rpm"))
    needs = {
        name for name in rpm("-qp", "--requires", *packages).split("\n") if "rpmlib" not in name
    }
    assert needs == {"", "/bin/sh", "libc.so.6(GLIBC_2.17)(64bit)"}
    assert "libcuda" not in rpm("-qp", "--provides", *packages)
    assert rpm("-qp", "--configfiles", packages[1]) == "/etc/rgpu/rgpud.yaml\n"
    rpm("--install", "--nodeps", *packages)
    assert "rgpu CPU device" in shell(root, "HOME=/tmp rgpu run --local -- nvidia-smi -L")
    rpm("--erase", "rgpu-client", "rgpu-server")
    assert not [*root.glob("opt/*"), *root.glob("usr/bin/rgpu*")]
