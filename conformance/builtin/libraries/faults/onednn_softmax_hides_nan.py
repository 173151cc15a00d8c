"""With oneDNN, which many x86 CPUs get by default, `tf.nn.softmax` gives 0 beside a NaN."""

import os

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import tensorflow as tf

y = tf.nn.softmax([1, float("nan")])
assert tf.math.is_nan(y[0]), y
