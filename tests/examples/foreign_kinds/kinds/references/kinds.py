import numpy as np


def mix(parts, bias):
    scaled = [part if bias is None else part * bias for part in parts]
    return scaled, np.array(len(parts)), parts[0]


def take(x, ids, not_negative):
    return np.array([x[i] if 0 <= i < len(x) else 0.0 for i in ids])


def positive(x):
    return x[x > 0]


def scale(x, factor):
    return x * factor
