"""`assert_accurate` on what XLA makes for a GPU."""

import functools

import jax
import jax.numpy as jnp
import pytest

from opspec.testing import assert_accurate


def normal(dtype, *shapes):
    keys = jax.random.split(jax.random.key(0), len(shapes))
    return [jax.random.normal(key, shape, dtype) for key, shape in zip(keys, shapes, strict=True)]


def test_the_default_precision_of_a_float32_product_is_named():
    arguments = normal(jnp.float32, (256, 1024), (1024, 256))
    assert arguments[0].device.platform == "gpu"
    with pytest.raises(AssertionError, match='It passes with arithmetic="tfloat32"'):
        assert_accurate(jax.jit(jnp.matmul), jnp.matmul, *arguments)
    exact = functools.partial(jnp.matmul, precision="highest")
    assert_accurate(jax.jit(exact), jnp.matmul, *arguments, gradients=True)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_cudnns_attention_passes_and_a_wrong_scale_fails(dtype):
    def reference(*tensors):
        wide = [x.astype(jnp.float32) for x in tensors]
        return jax.nn.dot_product_attention(*wide, is_causal=True).astype(dtype)

    fused = functools.partial(jax.nn.dot_product_attention, is_causal=True, implementation="cudnn")
    arguments = normal(dtype, *[(1, 256, 2, 64)] * 3)
    assert_accurate(fused, reference, *arguments, gradients=True)
    with pytest.raises(AssertionError) as caught:
        assert_accurate(functools.partial(fused, scale=0.13), reference, *arguments)
    assert caught.type is AssertionError
