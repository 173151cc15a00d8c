import numpy as np

#: The attributes of each call of `echo`.
received = []


def mix(parts, bias):
    scaled = parts if bias is None else [part * bias for part in parts]
    return scaled, np.int64(len(parts)), parts[0]


def mix_backward(cotangent, parts, bias):
    scaled, _, first = cotangent
    by_parts = [each if bias is None else each * np.conj(bias) for each in scaled]
    by_parts[0] = by_parts[0] + first
    terms = np.concatenate(scaled).astype(complex) * np.concatenate(parts).astype(complex).conj()
    total = terms.sum() if first.dtype.kind == "c" else terms.sum().real
    return by_parts, None if bias is None else total.astype(bias.dtype)


def echo(x, size, flag, rate, word, kind, axis, axes, fill, *others):
    received.append((size, flag, rate, word, kind, axis, axes, fill, *others))
    return x, np.full(size if len(x) > 1 else max(size, 1), fill, kind)


def echo_backward(cotangent, x, *attributes):
    return cotangent[0]


def take(x, ids, not_negative):
    y, kept = np.zeros(len(ids), x.dtype), slice(None) if not_negative is None else not_negative
    y[kept] = x[ids[kept]]
    return y


def take_backward(cotangent, x, ids, not_negative):
    kept = slice(None) if not_negative is None else not_negative
    return np.bincount(ids[kept], cotangent[kept], len(x)).astype(x.dtype)


def above_zero(x):
    return x[x > 0]


def scale(x, factor):
    return x * factor


def scale_backward(cotangent, x, factor):
    return cotangent * factor


def bump(x):
    x += 1
    return x


def total(terms):
    return np.zeros(2, np.float32) if terms is None else sum(terms)


def total_backward(cotangent, terms):
    return [cotangent] * len(terms)
