"""An RDMA link that is lost while a program runs."""

import pytest

STARTED = "until grep -qs ready $WORK/said; do kill -0 $!; nap; done; sleep 2"
BACK = 'until grep -q "the client is back" $WORK/log; do kill -0 $!; nap; done; sleep 2'


@pytest.fixture
def interrupted(soft_roce, start_server, case, spied):
    def run(links, mode, trouble, driver=None, **env):
        script = f"""
            trap 'ip link set eth0 up' EXIT
            mkfifo $WORK/go; exec 3<>$WORK/go; rm $WORK/go
            {case("checks_itself", flags=["--transport", links]).strip()} <&3 >$WORK/said &
            {STARTED}
            {trouble}
            {BACK}
            cp $WORK/trace $WORK/earlier
            sleep 3
            echo >&3
            wait $!
        """
        env |= spied | {"RGPU_RDMA_MODE": mode}
        job = soft_roce.run(start_server(driver=driver) + script, env, 150)
        assert job.file("said") == "ready\npassed\n"
        return job

    return run


@pytest.mark.parametrize("mode", [pytest.param("auto", marks=pytest.mark.sanitized_too), "send"])
def test_it_goes_on_over_tcp_when_the_port_is_down(interrupted, mode):
    job = interrupted("rdma,tcp", mode, "ip link set eth0 down")
    start, end = job.stderr.splitlines()
    assert "broke" in start and end.endswith("by tcp")


def test_it_comes_back_with_its_regions_when_the_port_does(interrupted):
    job = interrupted("rdma", "auto", "ip link set eth0 down; sleep 12; ip link set eth0 up")
    start, end = job.stderr.splitlines()
    assert "broke" in start and end.endswith("by rdma")
    later = job.events()[len(job.file("earlier").splitlines()) :]
    assert any(event.name == "post" and event.details[0] == "read" for event in later)


def test_gpu_direct_gives_way_to_staging(tree, interrupted):
    spy = {"driver": tree.program("libspy_driver.so"), "SPY": "gpu-dma-buf card-dma-buf"}
    job = interrupted("rdma,tcp", "auto", "ip link set eth0 down", **spy)
    assert "GPUDirect uses dma-buf" in job.file("log")
    assert job.stderr.endswith("by tcp\n")
