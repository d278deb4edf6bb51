"""What rgpu adds to a build by NVIDIA's own TensorRT-RTX, which needs no GPU for that."""

import tempfile

from support.products import RTX


def one_build(tree, model):
    """Seconds from the import of the bindings until the program has the plan."""

    def seconds(words):
        return RTX.run(words, "rtx.py", "from_file", model)[0]["seconds"]

    measured = {"direct": seconds([])}
    for link in ("tcp", "shm"):
        with tempfile.TemporaryDirectory() as cache:
            flags = ("--device", "cpu", "--library-path", RTX.folder, "--cache", cache)
            with tree.serve(*flags) as server:
                for name in (f"{link}_first", f"{link}_again"):
                    measured[name] = seconds(tree.through(server, "--transport", link))
    return measured
