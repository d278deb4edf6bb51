"""Ordinary PyTorch programs. Each compares its results on the GPU with those on the CPU.

`python pytorch_programs.py steps N` only trains, for whoever counts round trips, and
`python pytorch_programs.py start` only makes a first tensor.
"""

import copy
import io
import os
import sys
import tempfile
import unittest

import torch
from torch import nn

STEPS = 20


def mlp():
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh())
    return model.append(nn.Linear(32, 4)), lambda: (torch.randn(8, 16), torch.randint(4, (8,)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(32, 16)
        self.places = nn.Parameter(torch.randn(8, 16) / 10)
        layer = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 32)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(8, tokens.device)
        hidden = self.layers(self.words(tokens) + self.places, mask, is_causal=True)
        return self.head(hidden).flatten(0, 1)


def transformer():
    def batch():
        tokens = (torch.randint(32, (2, 1)) + torch.arange(9)) % 32
        return tokens[:, :-1], tokens[:, 1:].flatten()

    return Transformer(), batch


def convolutional():
    model = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)),
    )
    return model, lambda: (torch.randn(4, 1, 8, 8), torch.randint(3, (4,)))


def train(make, device, optimiser, steps=STEPS):
    """The program waits for the GPU once in a step, for its loss."""
    torch.manual_seed(1)
    model, batch = make()
    model.to(device)
    optimiser = optimiser(model.parameters())
    losses = []
    for _ in range(steps):
        inputs, targets = (part.to(device, non_blocking=True) for part in batch())
        loss = nn.functional.cross_entropy(model(inputs), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def sgd(parameters):
    return torch.optim.SGD(parameters, lr=0.05, momentum=0.9)


def adam(parameters):
    return torch.optim.AdamW(parameters, lr=0.003)


def halves_of_a_batch():
    torch.manual_seed(1)
    model, batch = mlp()
    return model, list(zip(*(part.chunk(2) for part in batch()), strict=True))


def run_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model, halves = halves_of_a_batch()
    shared = nn.parallel.DistributedDataParallel(model.cuda())
    optimiser = sgd(shared.parameters())
    inputs, targets = (part.cuda() for part in halves[rank])
    for _ in range(3):
        optimiser.zero_grad()
        nn.functional.cross_entropy(shared(inputs), targets).backward()
        optimiser.step()
    torch.save(model.state_dict(), f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def close(self, on_gpu, on_cpu, **tolerances):
        self.assertTrue(on_gpu.is_cuda)
        torch.testing.assert_close(on_gpu.cpu(), on_cpu, **tolerances)


class Copies(Case):
    """These need none of PyTorch's own kernels."""

    def test_device(self):
        self.assertTrue(torch.cuda.is_available())
        self.assertEqual(torch.cuda.get_device_name(), torch.cuda.get_device_properties(0).name)
        self.assertGreater(torch.cuda.mem_get_info()[1], 1 << 20)

    def test_both_ways(self):
        for values in torch.randn(1 << 20), torch.arange(7), torch.randn(300).pin_memory():
            self.close(values.cuda(), values, rtol=0, atol=0)

    def test_matrix_product(self):
        for kind in torch.float32, torch.float64, torch.complex64, torch.float16, torch.bfloat16:
            a, b = torch.randn(3, 9, 16).to(kind), torch.randn(3, 16, 5).to(kind)
            self.close(a[0].cuda() @ b[0].cuda(), a[0] @ b[0])
            self.close(torch.bmm(a.cuda(), b.cuda()), torch.bmm(a, b))

    def test_out_of_memory(self):
        kept = torch.arange(5).cuda()
        with self.assertRaises(torch.OutOfMemoryError):
            torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device="cuda")
        self.close(kept.clone(), torch.arange(5))


class Training(Case):
    def same_losses(self, make, optimiser):
        on_gpu, on_cpu = train(make, "cuda", optimiser), train(make, "cpu", optimiser)
        print(f"largest relative difference: {((on_gpu - on_cpu) / on_cpu).abs().max():.1e}")
        torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-4, atol=0)

    def test_mlp(self):
        self.same_losses(mlp, sgd)

    def test_transformer(self):
        self.same_losses(transformer, adam)

    def test_convolutional(self):
        with torch.backends.cudnn.flags(enabled=False):
            self.same_losses(convolutional, sgd)


class Features(Case):
    def test_data_loader(self):
        data = torch.utils.data.TensorDataset(torch.randn(24, 16))
        model = mlp()[0]
        on_gpu = copy.deepcopy(model).cuda()
        loader = torch.utils.data.DataLoader(data, 4, num_workers=2, pin_memory=True)
        outputs = []
        for (inputs,) in loader:
            self.assertTrue(inputs.is_pinned())
            outputs.append(on_gpu(inputs.cuda(non_blocking=True)))
        self.close(torch.cat(outputs), model(data.tensors[0]))

    def test_autocast(self):
        model, batch = mlp()
        inputs, targets = batch()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        for kind in torch.float16, torch.bfloat16:
            on_gpu = copy.deepcopy(model).cuda()
            optimiser, scaler = sgd(on_gpu.parameters()), torch.amp.GradScaler(init_scale=256)
            with torch.autocast("cuda", kind):
                outputs = on_gpu(inputs.cuda())
                loss = nn.functional.cross_entropy(outputs, targets.cuda())
            self.assertEqual(outputs.dtype, kind)
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            self.close(on_gpu[0].weight.grad, model[0].weight.grad, rtol=0.05, atol=0.002)

    def test_two_streams(self):
        a, b = torch.randn(16, 16), torch.randn(16, 16)
        first, second = torch.cuda.Stream(), torch.cuda.Stream()
        with torch.cuda.stream(first):
            left = a.pin_memory().cuda(non_blocking=True).relu() @ b.cuda()
        with torch.cuda.stream(second):
            right = b.cuda() @ b.cuda()
            second.wait_stream(first)
            both = left + right
        second.synchronize()
        self.close(both, a.relu() @ b + b @ b)

    @torch.no_grad()
    def test_graph(self):
        model = mlp()[0]
        on_gpu, inputs = copy.deepcopy(model).cuda(), torch.zeros(8, 16).cuda()
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            on_gpu(inputs)
        with torch.cuda.graph(graph):
            outputs = on_gpu(inputs)
        for _ in range(3):
            fresh = torch.randn(8, 16)
            inputs.copy_(fresh)
            graph.replay()
            self.close(outputs, model(fresh))

    def test_save_and_load(self):
        model, file = mlp()[0], io.BytesIO()
        torch.save(copy.deepcopy(model).cuda().state_dict(), file)
        loaded = torch.load(io.BytesIO(file.getvalue()))
        for name, weights in model.state_dict().items():
            self.close(loaded[name], weights, rtol=0, atol=0)

    def test_two_ranks_over_gloo(self):
        model, halves = halves_of_a_batch()
        optimiser = sgd(model.parameters())
        for _ in range(3):
            optimiser.zero_grad()
            (sum(nn.functional.cross_entropy(model(x), y) for x, y in halves) / 2).backward()
            optimiser.step()
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(run_rank, (folder,), 2)
            for rank in range(2):
                for name, weights in torch.load(f"{folder}/{rank}.pt").items():
                    self.close(weights, model.state_dict()[name])


if __name__ == "__main__":
    if sys.argv[1:2] == ["steps"]:
        train(transformer, "cuda", adam, int(sys.argv[2]))
    elif sys.argv[1:] == ["start"]:
        print(torch.arange(4).cuda().cpu())
    else:
        unittest.main()
