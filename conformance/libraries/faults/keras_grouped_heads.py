"""On TensorFlow, `keras.ops.dot_product_attention` raises for the grouped heads that its manual offers."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

from keras import ops

query, key = ops.ones((1, 3, 4, 8)), ops.ones((1, 3, 2, 8))
ops.dot_product_attention(query, key, key)
