"""GPUDirect, against a driver and a libibverbs that record their calls. See tests/spies."""

import re

import pytest

SIZE = 2 << 20
EVERYTHING = "gpu-dma-buf gpu-peermem card-dma-buf card-peermem"


@pytest.fixture
def copy(tree, soft_roce, start_server, case, spied):
    """Returns the log's lines on GPUDirect, and what the worker did after its proofs."""

    def run(abilities, allocations=1, stderr="", **env):
        script = start_server(driver=tree.program("libspy_driver.so"))
        script += case("copies_to_idle_and_busy_streams", allocations)
        job = soft_roce.run(script, spied | env | {"SPY": abilities})
        assert job.stdout == "passed\n" and re.fullmatch(stderr, job.stderr, re.DOTALL), job.stderr
        events = job.events("rgpu-worker")
        frees = [place for place, event in enumerate(events) if event.name == "free"]
        start = frees[-allocations - 1] + 1 if len(frees) > allocations else 0
        return re.findall("GPUDirect .*", job.file("log")), events[start:]

    return run


def windows(events):
    return [e.details for e in events if e.name == "register" and e.details[0] != "host"]


def staged(events, way):
    """The copy of one word, by which the program checks, is left out."""
    return sum(e.details[0] for e in events if e.name == way and e.details[0] > 4)


@pytest.mark.parametrize(
    ("abilities", "means", "said"),
    [
        (EVERYTHING, "dma-buf", "uses dma-buf"),
        ("gpu-peermem card-dma-buf card-peermem", "peermem", "because the GPU offers no dma-buf"),
        ("gpu-dma-buf gpu-peermem card-peermem", "peermem", "because the RDMA device takes no dma"),
    ],
)
def test_the_best_means_is_used_and_logged(copy, abilities, means, said):
    [line], events = copy(abilities)
    assert said in line and means in line
    assert [window[0] for window in windows(events)] == [means, means]
    # Only the copies behind a running kernel are staged.
    assert staged(events, "upload") == staged(events, "download") == SIZE


@pytest.mark.parametrize(
    ("abilities", "env", "said"),
    [
        ("", {}, "the GPU offers no dma-buf; the GPU cannot be used through nvidia-peermem"),
        ("gpu-dma-buf gpu-peermem", {}, "takes no dma-buf.*needs the nvidia-peermem module"),
        (f"{EVERYTHING} gpu-cannot-flush", {}, "neither orders a card's writes nor can flush"),
        (EVERYTHING, {"RGPU_GPUDIRECT": 0}, "RGPU_GPUDIRECT is 0"),
    ],
)
def test_otherwise_copies_are_staged_and_the_log_says_why(copy, abilities, env, said):
    [line], events = copy(abilities, **env)
    assert re.search(f"staged through pinned memory: .*{said}", line)
    assert windows(events) == []
    assert staged(events, "upload") == staged(events, "download") == 3 * SIZE


@pytest.mark.parametrize(
    ("fault", "said"),
    [("reads-junk", "read wrong bytes from the GPU"), ("drops-writes", "did not reach the GPU")],
)
def test_a_card_that_fails_the_pattern_moves_nothing(copy, fault, said):
    [line], events = copy(f"{EVERYTHING} {fault}")
    assert re.search(f"staged .*: a test of dma-buf .*{said}.*of nvidia-peermem .*{said}", line)
    assert windows(events) == []


def test_the_other_means_is_tried_when_one_fails_the_pattern(copy):
    [line], events = copy(f"{EVERYTHING} drops-writes dma-buf-only")
    assert "uses nvidia-peermem, because a test of dma-buf failed" in line
    assert [window[0] for window in windows(events)] == ["peermem", "peermem"]


@pytest.mark.parametrize(
    ("fault", "mode"),
    [
        ("write-fails", "auto"),
        ("read-fails", "auto"),
        ("read-fails", "send"),
        ("flush-fails", "auto"),
    ],
)
def test_it_is_given_up_at_its_first_failure(copy, fault, mode):
    one_break = "" if fault == "flush-fails" else "[^\n]*\n[^\n]*\n"
    lines, events = copy(f"{EVERYTHING} {fault}", 2, one_break, RGPU_RDMA_MODE=mode)
    assert len(lines) == 2 and "is given up" in lines[1]
    assert len(windows(events)) <= 2  # none of the second allocation
    assert staged(events, "upload") >= 5 * SIZE


@pytest.mark.parametrize("mode", ["auto", "send"])
def test_writes_are_flushed_after_they_land_and_before_a_kernel_runs(copy, mode):
    _, events = copy(EVERYTHING, RGPU_RDMA_MODE=mode)
    base = windows(events)[0][-1]

    def letter(event):
        if event.name == "post" and 0 <= event.details[-1] - base < 34 << 20:
            return "i" if event.details[0] in ("read", "receive") else "o"
        if event.name == "poll":
            return "c" if event.details[0] else ""
        return {"sync-memops": "S", "flush": "F", "launch": "L"}.get(event.name, "")

    # In from the card, completed, flushed, launched, and out; twice, in two windows each.
    assert re.match(r"c*S(c*(ic+){2}Fc*Lc*(oc+){2}){2}", "".join(map(letter, events)))
    assert [event.details for event in events if event.name == "flush"] == 2 * [[0, 100]]


def test_a_device_that_orders_writes_is_not_flushed(copy):
    _, events = copy(f"{EVERYTHING} gpu-orders gpu-cannot-flush")
    assert len(windows(events)) == 2 and not any(event.name == "flush" for event in events)


@pytest.mark.sanitized_too
def test_windows_are_registered_once_and_given_up_before_the_free(copy):
    _, events = copy(EVERYTHING, allocations=2)
    starts = {window[-1] for window in windows(events)}
    life = [
        e.name
        for e in events
        if e.name == "free" or ("register" in e.name and e.details[-1] in starts)
    ]
    assert life == 2 * ["register", "register", "deregister", "deregister", "free"]


def test_what_does_not_fit_the_bar_is_staged(copy):
    lines, events = copy(f"{EVERYTHING} small-bar")
    assert len(windows(events)) == 1 and "no room" in lines[1]
    assert staged(events, "upload") == SIZE + 2 * SIZE // 2  # behind the kernel, and two halves


def test_staging_overlaps_with_the_transfer(tree, soft_roce, start_server, case, spied):
    script = start_server(driver=tree.program("libspy_driver.so")) + case("copies_mib", 12)
    events = soft_roce.run(script, spied).events("rgpu-worker")
    steps = [
        "R" if "read" in e.details and e.details[2] == 4 else "u" * (e.name == "upload")
        for e in events
    ]
    # Four blocks go to the device while the card reads the next four.
    assert "".join(steps).startswith("RRuuuuRuuuuuuuu")
