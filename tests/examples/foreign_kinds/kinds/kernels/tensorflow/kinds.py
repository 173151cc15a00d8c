import tensorflow as tf


def scale(x, factor):
    return tf.constant(x.numpy() * factor.numpy())
