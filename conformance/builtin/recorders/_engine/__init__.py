"""Runs TensorFlow's own embedding code, for the recorders."""
