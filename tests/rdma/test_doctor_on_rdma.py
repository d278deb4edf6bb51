"""rgpu doctor in guests that are broken one way after another."""

import pytest
from support.containers import AS_NOBODY, Report
from support.guest import Guest, why_no_guest, words

IN_ORDER = ["device", "nodes", "ofed", "provider", "port", "memlock"]
IN_ORDER += ["server", "token", "versions", "transfer"]


@pytest.fixture
def doctor(tree):
    def ask(guest, before="", prefix="", flags="--server 127.0.0.1:1", rgpu=tree.rgpu, env=None):
        script = f"{before}\n{prefix} {words(rgpu)} doctor --json {flags}"
        job = guest.run(script, env, check=False)
        report = Report(job.stdout or job.stderr)
        assert job.status == (report.status == "failure")
        return report

    return ask


def in_new_mounts(script):
    return words("unshare", "--mount", "sh", "-ec", script + '; exec "$@"', "-")


def test_sound_pvrdma(guests, doctor, start_server):
    report = doctor(guests("pvrdma"), start_server(), flags="--server $SERVER")
    assert [check["name"] for check in report.checks] == IN_ORDER, report
    assert report.has("ok", "device", "paired with the vmxnet3") and report.status != "failure"
    assert report.has("ok", "port", "RoCE v1"), report
    assert "by rdma" in report.checks[-1]["message"], report


def test_rdma_that_is_no_faster_than_tcp(soft_roce, doctor, start_server):
    report = doctor(soft_roce, start_server(), flags="--server $SERVER")
    assert report.names("warning") == ["transfer"] and report.status == "warning", report
    assert report.has("warning", "transfer", "RDMA is no faster than TCP", "--transport tcp")


def test_no_node(soft_roce, doctor):
    report = doctor(soft_roce, prefix=in_new_mounts("mount -t tmpfs - /dev/infiniband"))
    assert report.has("failure", "nodes", "has no node", "--device /dev/infiniband/uverbs"), report


def test_a_node_that_is_closed(soft_roce, doctor, bundle):
    before = "chmod 600 /dev/infiniband/uverbs*; trap 'chmod 666 /dev/infiniband/uverbs*' EXIT"
    report = doctor(soft_roce, before, words(*AS_NOBODY), rgpu=bundle / "bin/rgpu")
    assert report.has("failure", "nodes", "Permission denied", "chmod 666"), report


def test_no_provider(soft_roce, doctor):
    hide = in_new_mounts("mount -t tmpfs - /usr/lib/x86_64-linux-gnu/libibverbs")
    report = doctor(soft_roce, prefix=hide)
    assert report.has("failure", "provider", "no provider for the RDMA device", "bundle"), report


def test_a_port_that_is_down(soft_roce, doctor):
    report = doctor(soft_roce, "ip link set eth0 down; trap 'ip link set eth0 up' EXIT")
    assert report.has("failure", "port", "is down", "interface up"), report


def test_no_address(soft_roce, doctor):
    address = "192.0.2.1/24 dev eth0"
    before = f"ip address del {address}; trap 'ip address add {address}' EXIT"
    report = doctor(soft_roce, before)
    assert report.has("warning", "port", "only a link-local GID", "ip address add"), report


def test_a_small_mtu(soft_roce, doctor):
    report = doctor(soft_roce, "ip link set eth0 mtu 1000; trap 'ip link set eth0 mtu 4200' EXIT")
    assert report.has("warning", "port", "MTU 512", "ip link set eth0 mtu 4200"), report


@pytest.mark.parametrize(("kib", "status"), [(32, "failure"), (8192, "warning")])
def test_little_locked_memory(soft_roce, doctor, kib, status):
    prefix = f"setpriv --bounding-set -ipc_lock prlimit --memlock={kib << 10}"
    report = doctor(soft_roce, prefix=prefix)
    assert report.has(status, "memlock", f"{kib} KiB", "--ulimit memlock=-1"), report


def test_ofed(guests, doctor, tree, roots, bundle):
    """With the image's libibverbs, and then with the bundle's."""
    root = roots / "ofed"
    enter = f"mount --rbind /dev {root}/dev; mount --rbind /sys {root}/sys"
    enter += f"; mount --bind /proc {root}/proc; mount --bind '{{}}' {root}/mnt"

    def report(client):
        prefix = f"{in_new_mounts(enter.format(client))} chroot {root}"
        return doctor(guests("pvrdma"), prefix=prefix, rgpu="/mnt/bin/rgpu")

    cause = "has no provider for PVRDMA"
    assert (own := report(tree.root)).has("failure", "ofed", cause, "--dockerfile"), own
    assert own.has("failure", "provider", "vmw_pvrdma0")
    assert (bundled := report(bundle)).has("warning", "ofed", cause), bundled
    assert bundled.has("ok", "provider", "rg-ibverbs.so.1 serves vmw_pvrdma0")


def test_ofed_mixed_with_rdma_core(soft_roce, doctor, roots):
    mix = f"dpkg-deb -f {roots}/ofed/opt/mellanox/DEBS/libibverbs1_*.deb Version"
    before = f"""cp /var/lib/dpkg/status $WORK/../status
        sed -i "/^Package: libibverbs1$/,/^$/s/^Version: .*/Version: $({mix})/" $WORK/../status"""
    prefix = in_new_mounts("mount --bind /run/status /var/lib/dpkg/status")
    report = doctor(soft_roce, before, prefix)
    assert report.has("failure", "ofed", "is mixed with rdma-core", "--dockerfile"), report


@pytest.mark.guest
@pytest.mark.timeout(600)
def test_pvrdma_without_its_drivers(doctor):
    """In a guest of its own, since QEMU's device does not start a second time."""
    if reason := why_no_guest("pvrdma"):
        pytest.skip(reason)
    devices = "/sys/bus/pci/devices/0000:00:10"
    steps = [
        (f"echo 0000:00:10.1 >{devices}.1/driver/unbind", "has not taken", "dmesg"),
        ("rmmod vmw_pvrdma", "vmw_pvrdma is not loaded", "modprobe vmw_pvrdma"),
        ("rmmod vmxnet3", "which has no driver", "modprobe vmxnet3"),
        (f"echo 1 >{devices}.0/remove", "has no paired vmxnet3", "In vSphere"),
    ]
    with Guest("pvrdma") as guest:
        for step, cause, remedy in steps:
            assert (report := doctor(guest, step)).has("failure", "device", cause, remedy), report
        report = doctor(guest, f"echo 1 >{devices}.1/remove")
        assert report.has("warning", "device", "there is no RDMA device", "PVRDMA"), report
