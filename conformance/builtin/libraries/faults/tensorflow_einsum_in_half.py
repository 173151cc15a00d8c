"""On a CPU without oneDNN, `tf.einsum` adds half precision in half precision, so attention over many keys is far off."""

import os

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import tensorflow as tf

ones = tf.ones([2, 3, 3000], tf.bfloat16)
y = tf.einsum("bik,bjk->bij", ones, ones)
assert abs(y[0, 0, 0] - 3000) <= 16, y[0, 0, 0]
