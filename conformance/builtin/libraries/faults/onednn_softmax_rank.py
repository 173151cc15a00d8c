"""With oneDNN, which many x86 CPUs get by default, `tf.nn.softmax` raises for six dimensions."""

import os

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import tensorflow as tf

tf.nn.softmax(tf.zeros([1, 1, 1, 1, 1, 2]))
