"""Embedding engines as objects, and the stand-in for TensorFlow's `TPUEmbedding`. They call the bindings."""
