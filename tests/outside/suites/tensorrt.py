"""rgpu's own tests of TensorRT, and Polygraphy, on other releases of NVIDIA's bindings.

The server has the test double in place of NVIDIA's libraries.
"""

import sys

from place import PASSED, ROOT, Place, Results

MARK = 100

# For each release, the scenarios of what it does not have.
BEFORE_10_16 = ("a_runtime_config", "gives_the_parser_its_weights", "a_stream_writer", "not_served")
RELEASES = {
    "10.8.0.43": (*BEFORE_10_16, "reads_into_device_memory"),
    "10.9.0.34": BEFORE_10_16,
    "11.1.0.106": ("a_stream_reader_gives", "the_calibrator"),
}
POLYGRAPHY = ("polygraphy==0.53.6", "numpy==2.4.6", "onnx==1.24.0", "onnxruntime==1.32.0")
TESTS = (
    *(
        f"tests/tensorrt/test_{name}.py"
        for name in ("example", "releases", "round_trips", "scenarios")
    ),
    "tests/outside/inside/polygraphy_commands.py",
    "tests/rdma/test_verbs_results.py::test_the_tensorrt_example",
)


def run_release(place: Place, release: str, polygraphy: str) -> Results:
    folder = place.folder / release
    if not folder.exists():
        package = f"tensorrt-cu12-bindings=={release}"
        place.call([sys.executable, "-m", "pip", "install", "--no-deps", "-t", folder, package])
    wanted = [f"not {name}" for name in RELEASES[release]] + [f"({place.pattern or 'test'})"]
    results = place.run_own_tests(
        ["-k", " and ".join(wanted), *(f"{ROOT}/{test}" for test in TESTS)],
        RGPU_TEST_BINDINGS=str(folder),
        POLYGRAPHY=polygraphy,
    )
    return {
        f"{release} {test}": (outcome, f"on {release}" if outcome == PASSED else reason)
        for test, (outcome, reason) in results.items()
    }


def run(place: Place) -> Results:
    polygraphy = str(place.pip(*POLYGRAPHY).with_name("polygraphy"))
    results: Results = {}
    for release in RELEASES:
        results |= run_release(place, release, polygraphy)
    return results
