"""Plain PyTorch: loaders, streams, events and allocators."""

import copy
import itertools
from collections.abc import Callable

import torch
from torch import nn

from .steps import Report
from .torch_steps import TorchSteps, assert_same

BATCH = 8


def trainer(untrained: nn.Module, device: str) -> Callable[[torch.Tensor, torch.Tensor], float]:
    model = copy.deepcopy(untrained).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2, foreach=True)

    def train(inputs: torch.Tensor, targets: torch.Tensor) -> float:
        inputs, targets = (part.to(device, non_blocking=True) for part in (inputs, targets))
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return train


def count_training(pins: bool) -> Report:
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 8))
    train, steps = trainer(model, "cuda"), TorchSteps(20, 8)
    rows = BATCH * len(steps)
    data = torch.utils.data.TensorDataset(torch.randn(rows, 16), torch.randn(rows, 8))
    batches = iter(torch.utils.data.DataLoader(data, BATCH, pin_memory=pins))
    losses = [train(*next(batches)) for _ in steps]
    expected = itertools.starmap(trainer(model, "cpu"), torch.utils.data.DataLoader(data, BATCH))
    assert_same(losses, list(expected))
    return steps.report()


def pinned_loader_step() -> Report:
    return count_training(pins=True)


def malloc_async_step() -> Report:
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    return count_training(pins=False)


def record_stream_step() -> Report:
    values = torch.randn(64).cuda()
    main, side, steps = torch.cuda.current_stream(), torch.cuda.Stream(), TorchSteps(20, 8)
    for _ in steps:
        with torch.cuda.stream(side):
            fetched = values.relu()
        main.wait_stream(side)
        fetched.record_stream(main)
        result = fetched.relu()
    assert_same(result, values.cpu().relu())
    return steps.report()


def to_cpu() -> Report:
    values, steps = torch.randn(1024), TorchSteps(20, 2)
    uploaded = values.cuda()
    assert_same([uploaded.relu().cpu() for _ in steps], [values.relu()] * len(steps))
    return steps.report()


def event_timings() -> Report:
    values, steps = torch.randn(64).cuda(), TorchSteps(20, 2, needed=1)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(11)]
    for _ in steps:
        for event in events:
            values.relu()
            event.record()
        torch.cuda.synchronize()
        assert all(start.elapsed_time(end) > 0 for start, end in itertools.pairwise(events))
    return steps.report()


def expandable_growth() -> Report:
    """An allocation must wait once, since it can fail."""
    torch.empty(30 << 20, dtype=torch.uint8, device="cuda")
    steps, values = TorchSteps(1, needed=1), torch.arange(8, dtype=torch.uint8)
    [large] = [torch.empty(1 << 30, dtype=torch.uint8, device="cuda") for _ in steps]
    assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    assert_same(large[-8:].copy_(values), values)
    return steps.report()
