"""Marks a program's steps in time, so that the round trips of --trace can be sorted into them."""

import time
from collections.abc import Iterator
from typing import Any

Report = dict[str, Any]

# The most lengths that a program may meet before its steps count.
WARM_UP = 32


class Steps:
    """Iterate over it, or call mark() before each step and after the last.

    `needed` is the number of times that a step waits for the device.
    """

    def __init__(self, counted: int, warm_up: int = 0, needed: float = 0) -> None:
        self.counted, self.warm_up, self.needed = counted, warm_up, needed
        self.times: list[int] = []

    def __len__(self) -> int:
        return self.warm_up + self.counted

    def __iter__(self) -> Iterator[int]:
        for step in range(len(self)):
            self.mark()
            yield step
        self.mark()

    def mark(self) -> None:
        self.times.append(time.monotonic_ns())

    def report(self) -> Report:
        assert len(self.times) == len(self) + 1
        return {"needed": self.needed, "times": self.times[self.warm_up :]}
