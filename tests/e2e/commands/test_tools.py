"""The benchmark's count of round trips."""

import pytest
from bench.measure import ROUND_TRIPS, round_trips

pytestmark = pytest.mark.plain_only


def test_the_slope_under_delay_confirms_the_round_trips(tree, serve):
    """A busy machine can spoil one measurement."""
    server = serve("--driver", tree.null_driver)
    for _ in range(3):
        counts = {name: round(slope) for name, slope in round_trips(tree, server).items()}
        if counts == ROUND_TRIPS:
            break
    assert counts == ROUND_TRIPS
