"""Turns the model into Python bindings, and writes them."""
