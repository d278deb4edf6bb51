"""Programs that rgpu is not tuned to. They show whether its shortcuts carry over to other models
and habits, so a miss here calls for a general remedy, and then for a new program."""

import copy
from collections.abc import Iterable

import torch
import transformers
from torch import nn

from .language import WORDS, generate
from .steps import WARM_UP, Report
from .torch_steps import TorchSteps, assert_same, new_lengths, on_gpu


def translator() -> Report:
    """An encoder and a decoder with beam search. A step is one token."""
    config = transformers.T5Config(
        vocab_size=WORDS,
        d_model=20,
        d_kv=10,
        d_ff=28,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
    )
    reference = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    source, steps = torch.randint(3, WORDS, (1, 7)), TorchSteps(10, WARM_UP)
    options = {"num_beams": 3, "output_scores": True, "return_dict_in_generate": True}
    found = generate(on_gpu(reference), source.cuda(), len(steps) + 1, steps.mark, **options)
    expected = generate(reference, source, len(steps) + 1, **options)
    assert_same(found.sequences_scores, expected.sequences_scores)
    return steps.report()


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.norm, self.head = nn.GRUCell(6, 10), nn.LayerNorm(10), nn.Linear(10, 5)

    def forward(self, series: torch.Tensor) -> torch.Tensor:
        state = None
        for moment in series.unbind(1):
            state = self.cell(moment, state)
        return self.head(self.norm(state))


def classifier() -> Report:
    """A recurrent model's training, with clipping, a schedule, and metrics at every step."""
    untrained, steps = Tagger(), TorchSteps(10, 4)
    batches = [(torch.randn(6, 3, 6), torch.randint(5, (6,))) for _ in range(len(steps))]

    def train(device: str, numbers: Iterable[int]) -> list[list[float]]:
        model, log = copy.deepcopy(untrained).to(device), []
        optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, nesterov=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(steps))
        for number in numbers:
            series, labels = (part.to(device) for part in batches[number])
            scores = model(series)
            loss = nn.functional.cross_entropy(scores, labels)
            optimiser.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1)
            if norm.isfinite():
                optimiser.step()
            schedule.step()
            missed = labels[scores.argmax(1) != labels]
            log.append([loss.item(), float(norm), *map(float, missed.tolist())])
        return log

    assert_same(train("cuda", steps), train("cpu", range(len(steps))))
    return steps.report()


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.history, self.items = nn.EmbeddingBag(200, 14), nn.Embedding(200, 14)
        self.tower = nn.Sequential(nn.Linear(28, 18), nn.SiLU(), nn.Linear(18, 1))

    def forward(self, seen: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        items = self.items(candidates)
        pairs = torch.cat([self.history(seen).expand_as(items), items], 1)
        return self.tower(pairs).flatten().topk(3).values


@torch.inference_mode()
def recommender() -> Report:
    """Requests of any size come in on one side stream, and their answers leave on another."""
    reference, steps = Ranker(), TorchSteps(10, WARM_UP, needed=1)
    requests = [
        (torch.randint(200, (1, 1 + length // 2)), torch.randint(200, (length,)))
        for length in new_lengths(steps)
    ]
    model, answers = on_gpu(reference), []
    main, inward, outward = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
    for step in steps:
        with torch.cuda.stream(inward):
            request = [part.pin_memory().cuda(non_blocking=True) for part in requests[step]]
        main.wait_stream(inward)
        for part in request:
            part.record_stream(main)
        best = model(*request)
        outward.wait_stream(main)
        with torch.cuda.stream(outward):
            answer = best.to("cpu", non_blocking=True)
        outward.record_event().synchronize()
        answers.append(answer.clone())
    assert_same(answers, [reference(*request) for request in requests])
    return steps.report()
