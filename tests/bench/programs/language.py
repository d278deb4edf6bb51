"""Tiny language models of Hugging Face's transformers, used as services and trainers use them."""

import contextlib
import copy
import itertools
import os
import socket
import statistics
import struct
import tempfile
from collections.abc import Callable
from typing import Any

import torch
import transformers

from .steps import WARM_UP, Report
from .torch_steps import TorchSteps, assert_same, new_lengths, on_gpu

WORDS = 64
PROMPT = torch.tensor([[5, 17, 33, 9]])

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def llama(layers: int, width: int) -> Any:
    """Rows differ in their widths, so that none profits from the sizes that another has used."""
    config = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 8,
        pad_token_id=0,
        initializer_range=0.3,
    )
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def generate(
    model: Any,
    prompt: torch.Tensor,
    tokens: int,
    at_each_token: Callable[[], None] = lambda: None,
    **options: Any,
) -> torch.Tensor:
    def observe(_tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        at_each_token()
        return scores

    return model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        do_sample=False,
        logits_processor=[observe],
        **options,
    )


def count_tokens(model: Any, reference: Any, steps: TorchSteps) -> Report:
    text = generate(model, PROMPT.to(model.device), len(steps) + 1, steps.mark)
    assert_same(text, generate(reference, PROMPT, len(steps) + 1))
    return steps.report()


def llama_token() -> Report:
    model = llama(layers=2, width=32)
    return count_tokens(on_gpu(model), model, TorchSteps(20, WARM_UP))


def two_gpu_token() -> Report:
    model = llama(layers=8, width=16)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        spread = transformers.AutoModelForCausalLM.from_pretrained(
            folder, device_map="auto", use_kernels=False, attn_implementation="eager"
        )
    assert len({weights.device for weights in spread.parameters()}) == 2
    return count_tokens(spread, model, TorchSteps(10, WARM_UP))


def embedding_request() -> Report:
    config = transformers.BertConfig(
        vocab_size=WORDS,
        hidden_size=24,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    reference = transformers.AutoModel.from_config(config).eval()

    @torch.inference_mode()
    def embed(model: Any, request: dict[str, torch.Tensor]) -> torch.Tensor:
        request = {name: part.to(model.device) for name, part in request.items()}
        weights = request["attention_mask"][..., None].float()
        mean = (model(**request).last_hidden_state * weights).sum(1) / weights.sum(1)
        return torch.nn.functional.normalize(mean).cpu()

    def padded_request(length: int) -> dict[str, torch.Tensor]:
        mask = torch.ones(2, length, dtype=torch.long)
        mask[0, -2:] = 0
        words = torch.randint(3, WORDS, mask.shape)
        return {"input_ids": words, "attention_mask": mask, "token_type_ids": 0 * mask}

    model, steps = on_gpu(reference), TorchSteps(10, WARM_UP)
    requests = list(map(padded_request, new_lengths(steps)))
    vectors = [embed(model, requests[step]) for step in steps]
    assert_same(vectors, [embed(reference, request) for request in requests])
    return steps.report()


def fine_tuning_step() -> Report:
    dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_embd=12, n_layer=1, n_head=2, n_positions=64, **dropouts
    )
    untrained = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")

    def trainer(device: str) -> Callable[[torch.Tensor], float]:
        model = copy.deepcopy(untrained).to(device)
        optimiser = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)

        def train(batch: torch.Tensor) -> float:
            batch = batch.to(device)
            loss = model(batch, labels=batch).loss
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            return loss.item()

        return train

    train, steps = trainer("cuda"), TorchSteps(10, WARM_UP)
    batches = [torch.randint(3, WORDS, (2, length)) for length in new_lengths(steps)]
    assert_same([train(batches[step]) for step in steps], list(map(trainer("cpu"), batches)))
    return steps.report()


@torch.no_grad()
def graph_capture() -> Report:
    """torch.cuda.graph begins with a wait for the device. The warm-up fills the graph's memory
    pool, since each allocation is a wait that no shortcut can save."""
    reference, word = llama(layers=3, width=40), PROMPT[:, :1]
    model, stream, graph = on_gpu(reference), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    inputs = {"input_ids": word.cuda(), "attention_mask": torch.zeros(1, 1, 1, 1).cuda()}
    pool = torch.cuda.MemPool()
    with torch.cuda.stream(stream), torch.cuda.use_mem_pool(pool):
        model(**inputs, use_cache=False)
    earlier_graph, steps = torch.cuda.CUDAGraph(), TorchSteps(1, needed=1)
    with torch.cuda.graph(earlier_graph, pool.id, stream):  # PyTorch sets itself up at the first
        inputs["attention_mask"].zero_()
    for _ in steps:
        with torch.cuda.graph(graph, pool.id, stream):
            logits = model(**inputs, use_cache=False).logits
    graph.replay()
    assert_same(logits, reference(word).logits)
    return steps.report()


def first_generate() -> Report:
    reference = llama(layers=2, width=32)
    model, prompt, steps = on_gpu(reference), PROMPT.cuda(), TorchSteps(1)
    [text] = [generate(model, prompt, 6) for _ in steps]
    assert_same(text, generate(reference, PROMPT, 6))
    return steps.report()


def bytes_sent() -> int:
    """Through this process's TCP sockets, all of which are rgpu's."""
    acknowledged = struct.Struct("120xQ")  # of struct tcp_info
    torch.cuda.synchronize()
    total = 0
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{number}").startswith("socket:"):
                with socket.socket(fileno=os.dup(number)) as link:
                    facts = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, acknowledged.size)
                total += acknowledged.unpack(facts)[0]
    return total


def layer_bytes() -> Report:
    """The median leaves out the tokens for which a kernel's code is sent."""

    def for_a_token(layers: int) -> float:
        sent: list[int] = []
        generate(on_gpu(llama(layers, 48)), PROMPT.cuda(), 12, lambda: sent.append(bytes_sent()))
        return statistics.median(after - before for before, after in itertools.pairwise(sent))

    kilobytes = (for_a_token(3) - for_a_token(1)) / 2 / 1000
    assert kilobytes > 0
    return {"figure": kilobytes}
