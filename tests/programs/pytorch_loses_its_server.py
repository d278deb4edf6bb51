"""Works until the server is gone, with objects whose destructors call CUDA."""

import torch


def work():
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    total = torch.zeros(8, device="cuda")
    with torch.cuda.graph(graph):
        total += 1
    for step in range(10**9):
        batch, done = torch.arange(8.0).pin_memory(), torch.cuda.Event()
        on_device = batch.cuda(non_blocking=True)
        on_device.record_stream(side)
        graph.replay()
        done.record()
        if step == 3:
            print("ready", flush=True)
            input()
        (on_device + total).cpu()


try:
    work()
except RuntimeError:
    print("caught")
