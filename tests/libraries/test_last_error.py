"""cudnnGetLastErrorString, after failures of rgpu's and of the library's."""

import threading

from . import api
from .spy import Spy, block

LAST_ERROR = "cudnnGetLastErrorString"


def fail_in_both_places():
    spy = Spy()

    def last_error(size=200):
        message = block(b"?" * 201)
        spy.call(LAST_ERROR, message=message, max_size=size, answers={"message": b"cuDNN's\0"})
        assert message.raw[size:] == b"?" * (201 - size)
        return message.value.decode()

    spy.call("cudnnMakeFusedOpsPlan")
    messages = [last_error(), last_error()]
    spy.call("cudnnSetStream", handle=0x1234)
    other = threading.Thread(target=lambda: messages.append(last_error()))
    other.start()
    other.join()
    messages.append(last_error(15))
    spy.call("cudnnSetStream", handle=0x1234)
    spy.call("cudnnBackendFinalize", gives=2000)
    return [*messages, last_error()]


def test_it_tells_of_the_threads_last_failure_once(spied):
    refusal = api.functions()["cudnnMakeFusedOpsPlan"]["refusal"]
    assert spied(fail_in_both_places).value == [
        f"rgpu: cudnnMakeFusedOpsPlan is not served: {refusal}",
        "cuDNN's",
        "cuDNN's",
        "rgpu: a handle",
        "cuDNN's",
    ]


def fail_to_start():
    message = block(b"?" * 200)
    status = api.call("cudnnCreate", api.words(0))
    api.call(LAST_ERROR, message, 200)
    return status, message.value.decode()


def test_it_is_written_without_a_server(inside):
    env = {"LD_LIBRARY_PATH": str(api.BUILD / "lib/rgpu/shim")}
    assert inside(None, fail_to_start, env=env).value == [
        api.constant("CUDNN_STATUS_NOT_INITIALIZED"),
        "rgpu: there is no connection to a server",
    ]
