"""What the tests of a recent numba-cuda need around them."""

import pytest
from cuda.bindings._internal import nvjitlink

# As on a machine without nvJitLink, whatever toolkit is installed here. Its cubins have no PTX.
nvjitlink._inspect_function_pointer = lambda name: 0


# The tests require it, and only numba-cuda's repository has it.
@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False
