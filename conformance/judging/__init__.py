"""Compares what came back with what was expected, and gives each case its outcome."""
