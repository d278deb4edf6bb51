"""Writes a GPT-2 model of Hugging Face as llama.cpp reads it: gpt2_to_gguf.py MODEL FILE."""

import json
import pathlib
import sys

import gguf
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

model, file = sys.argv[1:]


def text_of(name):
    return pathlib.Path(hf_hub_download(model, name)).read_text()


config = json.loads(text_of("config.json"))
writer = gguf.GGUFWriter(file, "gpt2")
writer.add_block_count(config["n_layer"])
writer.add_context_length(config["n_ctx"])
writer.add_embedding_length(config["n_embd"])
writer.add_feed_forward_length(4 * config["n_embd"])
writer.add_head_count(config["n_head"])
writer.add_layer_norm_eps(config["layer_norm_epsilon"])

numbers = json.loads(text_of("vocab.json"))
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("gpt-2")
writer.add_token_list(sorted(numbers, key=numbers.get))
writer.add_token_merges(text_of("merges.txt").splitlines()[1:])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
for name, values in load_file(hf_hub_download(model, "model.safetensors")).items():
    if name.endswith(".attn.bias"):  # the causal mask
        continue
    # GPT-2 keeps its layers' matrices transposed. Positions are added, and stay in float32.
    is_matrix = values.ndim == 2 and ".wpe." not in name
    ordered = numpy.ascontiguousarray(values.T if ".h." in name else values)
    kept = ordered.astype(numpy.float16) if is_matrix else ordered
    writer.add_tensor(names.get_name(name, (".weight", ".bias")), kept)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
