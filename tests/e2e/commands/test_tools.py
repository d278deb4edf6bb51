"""The benchmark's counts of round trips, and its timing of calls."""

import pytest
from bench.calls import CALLS, call_costs
from bench.measure import ROUND_TRIPS, round_trips
from bench.trips import count_trips

pytestmark = pytest.mark.plain_only


def test_the_slope_under_delay_confirms_the_round_trips(tree, serve):
    """A busy machine can spoil one measurement."""
    server = serve("--driver", tree.null_driver)
    for _ in range(3):
        counts = {name: round(slope) for name, slope in round_trips(tree, server).items()}
        if counts == ROUND_TRIPS:
            break
    assert counts == ROUND_TRIPS


def test_a_row_counts_only_the_round_trips_of_its_steps(tree, monkeypatch):
    monkeypatch.setenv("RGPU_SYNC", "1")
    [count] = count_trips(tree, "^new_block_shape$")
    assert (count.needed, count.taken, count.holds) == (0, 1, False)
    assert count.causes == ["1 cuLaunchKernel: RGPU_SYNC is set, or CUDA_LAUNCH_BLOCKING"]


@pytest.mark.usefixtures("bindings")
def test_a_call_is_timed_through_each_interface(tree):
    for costs in call_costs(tree, rounds=1):
        assert costs.keys() == CALLS.keys() and min(costs.values()) > 0
