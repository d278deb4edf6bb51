"""conda-forge's CUDA build of llama.cpp: greedy text, and a sample of its `test-backend-ops`.

No package has that program. LLAMA_BACKEND_OPS names one of the same release.
"""

import os
import re
import sys

from place import FAILED, PASSED, ROOT, SKIPPED, Place, Results

MARK = 95

INSIDE = ROOT / "tests/outside/inside"
MODEL = "distilbert/distilgpt2"  # 82M parameters
CONVERTER = ("gguf==0.17.1", "huggingface_hub==2.8.0", "safetensors==0.8.0", "numpy==2.2.6")


def run(place: Place) -> Results:
    home = place.conda("conda", "llama.cpp ==7700 cuda130*")
    results: Results = {}
    if re.search(place.pattern, "imports"):
        results["imports"] = place.imports_are_served(home, "libggml-cuda.so")
    if re.search(place.pattern, "greedy"):
        model = place.folder / "model.gguf"
        if not model.exists():
            place.call([place.pip(*CONVERTER), INSIDE / "gpt2_to_gguf.py", MODEL, "partial.gguf"])
            (place.folder / "partial.gguf").rename(model)
        script = INSIDE / "llama_greedy.py"
        status = place.on_device([sys.executable, script, home / "bin", model], {})
        results["greedy"] = (PASSED, "") if status == 0 else (FAILED, f"its status is {status}")
    # These two must hold, whatever share of the sample does.
    if any(outcome != PASSED for outcome, _ in results.values()):
        return results
    if place.pattern in ("imports", "greedy"):
        return results
    if not (program := os.environ.get("LLAMA_BACKEND_OPS")):
        return results | {"test-backend-ops": (SKIPPED, "LLAMA_BACKEND_OPS is not set")}
    command = [sys.executable, INSIDE / "llama_operations.py", os.path.abspath(program), home]
    return results | place.run_recorder(command, {})
