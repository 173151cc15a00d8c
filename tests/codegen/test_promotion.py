"""`result_type` promotes as JAX does, which gives a float its own width beside any integer."""

import itertools

import jax

from opspec._base import dtypes


def test_every_pair_of_dtypes_promotes_as_in_jax():
    with jax.enable_x64():
        for pair in itertools.product(dtypes.GROUPS["any"], repeat=2):
            assert dtypes.promoted(pair) == jax.numpy.result_type(*pair).name, pair
