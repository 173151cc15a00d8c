import numpy as np

from opspec.conformance.recording import Recording, Source


def split_sign(bench):
    def call(x):
        (_,) = x.shape
        return np.abs(x), np.less(x, 0)

    source = Source("np.abs", lambda: "numpy 2", call)
    yield Recording("two values", source, {"x": np.int32([-1, 2])})
    yield Recording("a matrix", source, {"x": np.int32([[1]])})
