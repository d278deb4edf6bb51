"""Pretrained models through trt_infer.py. The double computes them, with ONNX Runtime."""

import json
import sys

import pytest
from support import models
from support.tensorrt import EXAMPLE


@pytest.mark.full
@pytest.mark.plain_only
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_pretrained_model_on_soft_roce(
    name, soft_roce, start_server, through, todays_bindings, double_for_models, tmp_path
):
    runs = models.pretrained_runs(name, tmp_path, batch=1)
    script = start_server("--library-path", double_for_models)
    script += through(sys.executable, EXAMPLE, *runs.flags).rstrip() + " --save-outputs $WORK"
    job = soft_roce.run(script, todays_bindings.env)
    assert json.loads(job.file("stats"))["transport"] == "rdma"
    runs.check(job.folder)
