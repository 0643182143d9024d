"""TF Serving's own way to load and run a SavedModel: the C++ loader and a session, with XLA off.

Run as a script, it never imports tensorflow, so only the ops of the core library exist. It reads a version's
path and some requests as JSON, and prints each request's outputs. Strings travel as Latin-1.
"""

import ctypes
import importlib.util
import json
import pathlib
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

FLOAT, STRING = 1, 7
STRING_SIZE = 24


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def library():
    return pathlib.Path(importlib.util.find_spec("tensorflow").origin).with_name("libtensorflow_cc.so.2")


class Session:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(library()), ctypes.RTLD_GLOBAL)
        self._library._ZN10tensorflow21DisableXlaCompilationEv()
        self._status, self._graph = self._call("NewStatus"), self._call("NewGraph")
        options, tags = self._call("NewSessionOptions"), (c_char_p * 1)(b"serve")
        self._session = self._checked(
            "LoadSessionFromSavedModel", options, None, path.encode(), tags, 1, self._graph, None
        )

    def run(self, feed, values, fetches):
        """`feed` and `fetches` are tensors' names."""
        count = len(fetches)
        given = (Port * 1)(self._port(feed)), (c_void_p * 1)(self._tensor(np.array(values, object))), 1
        wanted = (Port * count)(*map(self._port, fetches)), (results := (c_void_p * count)()), count
        self._checked("SessionRun", self._session, None, *given, *wanted, None, 0, None)
        return [self._values(c_void_p(result)) for result in results]

    def _call(self, name, *arguments, returns=c_void_p):
        function = getattr(self._library, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def _checked(self, name, *arguments):
        result = self._call(name, *arguments, self._status)
        if code := self._call("GetCode", self._status, returns=c_int):
            raise RuntimeError(
                f"Code {code}: {self._call('Message', self._status, returns=c_char_p).decode()}"
            )
        return result

    def _port(self, name):
        operation, index = name.split(":")
        return Port(self._call("GraphOperationByName", self._graph, operation.encode()), int(index))

    def _tensor(self, array):
        kind, size = (STRING, STRING_SIZE) if isinstance(array.flat[0], str) else (FLOAT, 4)
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self._call("AllocateTensor", kind, shape, array.ndim, c_size_t(size * array.size))
        start = self._call("TensorData", tensor).value
        if kind == FLOAT:
            ctypes.memmove(start, array.astype(np.float32).tobytes(), size * array.size)
            return tensor
        for position, text in enumerate(array):
            self._call("StringInit", place := c_void_p(start + size * position))
            self._call("StringCopy", place, text.encode("latin-1"), c_size_t(len(text)))
        return tensor

    def _values(self, tensor):
        rank = self._call("NumDims", tensor, returns=c_int)
        shape = [self._call("Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
        start = self._call("TensorData", tensor)
        if self._call("TensorType", tensor, returns=c_int) == FLOAT:
            return np.ctypeslib.as_array(ctypes.cast(start, POINTER(ctypes.c_float)), shape).tolist()
        texts = [self._text(c_void_p(start.value + STRING_SIZE * n)) for n in range(np.prod(shape))]
        return np.array(texts, object).reshape(shape).tolist()

    def _text(self, place):
        size = self._call("StringGetSize", place, returns=c_size_t)
        return ctypes.string_at(self._call("StringGetDataPointer", place), size).decode()


def answer(session, feed, values, fetches):
    try:
        return dict(zip(fetches, session.run(feed, values, list(fetches.values())), strict=True))
    except RuntimeError as error:
        return {"error": str(error)}


if __name__ == "__main__":
    path, requests = json.load(sys.stdin)
    session = Session(path)
    print(json.dumps([answer(session, *request) for request in requests]))
    assert "tensorflow" not in sys.modules
