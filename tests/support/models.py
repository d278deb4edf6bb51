"""Pretrained models as ONNX files. Each is fetched from Hugging Face once, and kept in build/."""

import fcntl
import os

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from support.tree import TOP

CACHE = TOP / "build/packages/models"

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")


def fetch(repository, name):
    import huggingface_hub  # which reads its settings as it is imported

    where = {"repo_id": repository, "filename": name, "cache_dir": CACHE}
    return huggingface_hub.try_to_load_from_cache(**where) or huggingface_hub.hf_hub_download(
        **where
    )


def kept(name, make):
    """The file of this name in the cache, which `make` writes if it is not there."""
    CACHE.mkdir(parents=True, exist_ok=True)
    path, draft = CACHE / name, CACHE / f"{name}.draft"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            make(draft)
            draft.rename(path)
    return path


def minilm():
    """From input_ids, attention_mask and token_type_ids, each of int64 [batch, length], to
    last_hidden_state, of [batch, length, 384]."""

    def link(draft):
        draft.unlink(missing_ok=True)
        draft.hardlink_to(os.path.realpath(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))

    return kept("minilm.onnx", link)


def resnet18():
    """From images, of [batch, 3, 224, 224], to logits, of ImageNet's [batch, 1000]."""

    def write(draft):
        weights = load_file(fetch("timm/resnet18.a1_in1k", "model.safetensors"))
        draft.write_bytes(resnet18_model(weights).SerializeToString())

    return kept("resnet18.onnx", write)


def resnet18_model(weights):
    """The network of He et al., with its weights named as in timm."""
    nodes = []

    def node(operator, inputs, output, **attributes):
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def convolve(x, conv, norm, stride):
        size = weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = node("Conv", [x, f"{conv}.weight"], conv, **window)
        parts = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return node("BatchNormalization", [x, *parts], norm)

    x = node("Relu", [convolve("images", "conv1", "bn1", 2)], "act1")
    x = node("MaxPool", [x], "maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1)
        y = convolve(node("Relu", [y], f"{block}.act1"), f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", [node("Add", [x, y], f"{block}.sum")], f"{block}.act2")
    x = node("Flatten", [node("GlobalAveragePool", [x], "pool")], "flat")
    node("Gemm", [x, "fc.weight", "fc.bias"], "logits", transB=1)

    floats = sorted(name for name, values in weights.items() if values.dtype == np.float32)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(weights[name], name) for name in floats],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def sentences(length, batch=1):
    """Inputs of MiniLM: tokens between [CLS] and [SEP], and padding in all rows but the first."""
    ids = np.random.default_rng(length).integers(2000, 30000, (batch, length))
    mask = np.ones_like(ids)
    ids[:, 0], ids[0, -1], ids[1:, length // 2] = 101, 102, 102
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def pictures(batch):
    """Inputs of ResNet-18."""
    return {"images": np.random.default_rng(1).normal(size=(batch, 3, 224, 224)).astype("f")}


class Runs:
    """Runs of a model by trt_infer.py, on inputs that are put in `folder`."""

    def __init__(self, model, samples, folder):
        self.model, self.samples = model, samples
        self.flags = ["--onnx", model, "--steps", "1"]
        for number, inputs in enumerate(samples):
            np.savez(folder / f"in{number}.npz", **inputs)
            self.flags += ["--inputs", folder / f"in{number}.npz"]

    def check(self, folder):
        """Compares the outputs that were saved there. Another CPU rounds differently."""
        import onnxruntime  # which also reads its settings as it is imported

        session = onnxruntime.InferenceSession(self.model)
        names = [output.name for output in session.get_outputs()]
        for number, inputs in enumerate(self.samples, 1):
            found = np.load(folder / f"run{number}.npz")
            assert list(found) == names
            for name, expected in zip(names, session.run(None, inputs), strict=True):
                np.testing.assert_allclose(found[name], expected, 1e-4, 1e-4, strict=True)


def pretrained_runs(name, folder, batch):
    if name == "resnet18":
        return Runs(resnet18(), [pictures(batch)], folder)
    return Runs(minilm(), [sentences(24, batch), sentences(7), sentences(128)], folder)
