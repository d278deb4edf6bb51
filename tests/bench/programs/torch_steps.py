"""What the PyTorch programs share: steps whose waits PyTorch counts, and a check of results."""

import copy
import random
import warnings
from typing import Any, TypeVar

import torch

from .steps import Report, Steps

Model = TypeVar("Model", bound=torch.nn.Module)


class TorchSteps(Steps):
    """PyTorch reports each wait but those for an event or a whole device. `needed` is for those."""

    def __init__(self, counted: int, warm_up: int = 0, needed: float = 0) -> None:
        super().__init__(counted, warm_up, needed)
        self.catcher = warnings.catch_warnings(record=True, action="always")
        self.warnings: list[warnings.WarningMessage] = []

    def mark(self) -> None:
        if len(self.times) == self.warm_up:
            self.warnings = self.catcher.__enter__()
            torch.cuda.set_sync_debug_mode("warn")
        super().mark()
        if len(self.times) == len(self) + 1:
            torch.cuda.set_sync_debug_mode("default")
            self.catcher.__exit__(None, None, None)

    def report(self) -> Report:
        waits = sum("called a synchronizing" in str(one.message) for one in self.warnings)
        return super().report() | {"needed": self.needed + waits / self.counted}


def on_gpu(model: Model) -> Model:
    return copy.deepcopy(model).cuda()


def new_lengths(steps: Steps, least: int = 3) -> list[int]:
    """A different one for each step, in no order."""
    return random.Random(0).sample(range(least, least + len(steps)), len(steps))


def assert_same(from_gpu: Any, from_cpu: Any) -> None:
    torch.testing.assert_close(from_gpu, from_cpu, rtol=1e-3, atol=1e-3, check_device=False)


torch.manual_seed(0)
torch.set_num_threads(1)
