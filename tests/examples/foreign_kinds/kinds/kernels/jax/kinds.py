import jax


def scale(x, factor):
    assert isinstance(x, jax.Array)
    return jax.device_put(x.__array__() * factor.__array__())
