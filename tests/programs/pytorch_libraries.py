"""Uses each forwarded library through PyTorch, and prints a digest of each result.

It needs NVIDIA's libraries and so a GPU. With the argument `cpu` it uses neither.
"""

import hashlib
import sys
import time

import torch
from torch import nn

DEVICE = sys.argv[1] if sys.argv[1:] else "cuda"
torch.backends.cudnn.deterministic = True
torch.manual_seed(0)


def random(*shape):
    return torch.randn(*shape).to(DEVICE)


def show(name, result):
    contents = result.detach().cpu().contiguous().numpy().tobytes()
    print(name, tuple(result.shape), hashlib.sha256(contents).hexdigest()[:16])


network = nn.Sequential(
    *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, stride=2)),
    *(nn.Flatten(), nn.Linear(32 * 14 * 14, 10)),
).to(DEVICE)
images, square = random(16, 3, 32, 32), random(64, 64)
network(images).square().sum().backward()
show("convolution", network(images))
show("its gradient", network[0].weight.grad)
show("LSTM", nn.LSTM(64, 16, 2).to(DEVICE)(square)[0])
show("attention", nn.functional.scaled_dot_product_attention(*random(3, 2, 4, 64, 32).half()))
show("batched product", random(4, 32, 64) @ random(4, 64, 8))
show("FFT", torch.fft.irfft2(torch.fft.rfft2(square)))
show("solve", torch.linalg.solve(square, random(64, 4)))
show("QR", torch.linalg.qr(square).R)
show("eigenvalues", torch.linalg.eigvalsh(square @ square.T))
# Whole numbers, since the order of a sparse product's sums may vary.
show("sparse product", square.round().to_sparse_csr() @ square.round())

optimiser = torch.optim.SGD(network.parameters(), lr=1e-4)
for steps in (5, 50):
    start = time.perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        loss = network(images).square().mean()
        loss.backward()
        optimiser.step()
        loss.item()
print(f"time per step: {1000 * (time.perf_counter() - start) / steps:.3f} ms")
