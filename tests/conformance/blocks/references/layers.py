"""References with no error analysis of their own."""

import numpy as np
from scipy.special import erf, softmax

from opspec.testing import may_round

LARGEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344}


def layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def attention(query, key, value, dim):
    return may_round(softmax(query @ key.T / np.sqrt(dim), -1)) @ value


def quantize(x, to):
    scales = abs(x).max(-1, initial=0) / LARGEST[to]
    values = x / np.where(scales == 0, 1, scales)[:, None]
    return np.rint(values) if to == "int8" else values, scales


def row_sums(x):
    return x.sum(-1), x
