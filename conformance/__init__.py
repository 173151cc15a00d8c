"""The conformance suite: cases, references, golden vectors and the runner.

Only the modules `calls`, `natives` and `recording` are public.
"""
