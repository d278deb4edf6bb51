"""Fails unless llama.cpp writes the same 16 greedy tokens with all layers on the GPU as with none.

llama_greedy.py FOLDER_OF_ITS_PROGRAMS MODEL
"""

import re
import subprocess
import sys

programs, model = sys.argv[1:]
PROMPT = "The scientists wrote that"


def complete(*flags):
    command = [f"{programs}/llama-completion", "-m", model, "-p", PROMPT, "-n", "16", "-c", "256"]
    command += ["--temp", "0", "-t", "1", "-no-cnv", "--no-warmup", *flags]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    print(flags, repr(result.stdout), flush=True)
    # The first token comes with the prompt, and each later one from a run.
    assert result.returncode == 0 and re.search(r"/ +15 runs", result.stderr), result.stderr
    return result


on_cpu = complete("--device", "none", "-ngl", "0")
on_gpu = complete("--device", "CUDA0", "-ngl", "99")
assert re.search(r"offloaded (\d+)/\1 layers to GPU", on_gpu.stderr), on_gpu.stderr
assert on_gpu.stdout == on_cpu.stdout
